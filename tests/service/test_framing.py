import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FORMAT, ROOT, RawClient

from cabinsense.protocol.framing import FramingError, PacketReader, encode
from cabinsense.protocol.messages import REPLIES, json_schema

packets = st.tuples(
    st.sampled_from("ab"), st.dictionaries(st.text(max_size=2), st.integers(0, 1)), st.binary(max_size=3)
)


def read_all(stream, step):
    reader, seen = PacketReader(), []
    for start in range(0, len(stream), step):
        reader.buffer += stream[start : start + step]
        seen += iter(reader.next, None)
    return seen


@given(st.lists(packets), st.integers(1, 200))
def test_packets_survive_any_cutting(sent, step):
    assert read_all(b"".join(encode(*packet) * 2 for packet in sent), step) == [p for p in sent for _ in range(2)]


def test_data_may_follow_the_line_and_blank_lines_are_skipped():
    line = b'{"type": "a", "data": {"x": 1, "y": 1}, "data_length": 8, "payload_length": 1}\r\n'
    stream = line + b'{"y": 2}!\n\n' + line + b'{"z": 3}?'
    assert read_all(stream, 5) == [("a", {"x": 1, "y": 2}, b"!"), ("a", {"x": 1, "y": 1, "z": 3}, b"?")]


@pytest.mark.parametrize(
    "line",
    [
        b"\xff\xfe",
        b"[]",
        b'{"type": 1}',
        b'{"type": "a", "data": []}',
        b'{"type": "a", "payload_length": -1}',
        b'{"type": "a", "payload_length": true}',
        b'{"type": "a", "data_length": 1}',
        b'{"type": "\\ud800"}',
        b'{"type": "a", "data": {"x": NaN}}',
        b"[" * 50_000,
    ],
    ids=lambda line: repr(line[:40]),
)
def test_malformed_lines_raise_only_a_framing_error(line):
    with pytest.raises(FramingError):
        read_all(line + b"\n0", 1000)


def test_the_published_schema_is_current_and_every_reply_fits_it(daemon, phone):
    schema = json.loads((ROOT / "docs" / "protocol.schema.json").read_text())
    assert schema == json_schema(), "run `make schema`"
    with RawClient(daemon.socket) as client:
        client.say("audio-start", early=True, events={"phone": {"prior": 0.9}}, **FORMAT)
        client.say("audio-chunk", phone.tobytes())
        for kind in ("audio-stop", "describe", "get-status", "ping", "nonsense"):
            client.say(kind)
        replies = [json.loads(client.lines.readline()) for _ in REPLIES]
    assert {reply["type"] for reply in replies} == set(REPLIES)
    for reply in replies:
        jsonschema.validate(reply, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"type": "audio-start", "data": {"rate": 16000}}, schema)
