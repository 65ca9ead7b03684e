"""Fuzz the frame reader and the requests' validation with atheris.

usage: pip install atheris && python scripts/fuzz_framing.py -max_total_time=120
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
from pydantic import ValidationError

with atheris.instrument_imports(include=["cabinsense"]):
    from cabinsense.errors import describe
    from cabinsense.protocol.framing import FramingError, PacketReader, encode
    from cabinsense.protocol.messages import REQUESTS

SEEDS = [
    encode("audio-start", {"rate": 16000, "width": 2, "channels": 1, "id": 1, "events": {"music": {"prior": 0.2}}}),
    encode("audio-chunk", None, b"\0\n\0\0") * 2 + encode("audio-stop", {"speech": [0.5, 2]}),
    b'{"type": "window-start", "data_length": 15, "payload_length": 2}\n{"early": true}ab\r\n',
]


def read(stream: bytes, step: int) -> list[object]:
    reader, seen = PacketReader(), list[object]()
    try:
        for start in range(0, len(stream), step):
            reader.buffer += stream[start : start + step]
            while packet := reader.next():
                seen.append(packet)
                with suppress(KeyError):
                    try:
                        encode(packet.type, REQUESTS[packet.type].model_validate(packet.data))
                    except ValidationError as error:
                        encode("error", {"text": describe(error), "id": packet.data.get("id")})
    except FramingError as error:
        seen.append(encode("error", {"text": str(error)}))
    return seen


def check(stream: bytes) -> None:
    """Nothing but a FramingError comes out, and how the bytes were cut makes no difference."""
    assert read(stream, len(stream) + 1) == read(stream, 1 + len(stream) % 7)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], check)
        atheris.Fuzz()
