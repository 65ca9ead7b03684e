"""The capture child: the only process that touches PortAudio, whose calls can hang for good.

It takes one-byte orders on stdin and writes packets to stdout. The daemon kills it when a packet is overdue.
"""

import json
import os
import select
import sys
import time
from typing import Any

from cabinsense.protocol.framing import encode

OPEN, CLOSE, HURRY = b"o", b"c", b"h"

READ_SECONDS = 0.04
BUFFER_SECONDS = 0.16
_READS_IN_A_PACKET = 8  # since each packet wakes the daemon; after HURRY, every read is sent at once
_HURRIED_READS = 6
_DEVICE_DELAY = 0.02  # from the air to the buffer; erring late keeps the last sound before a release
_PREFERRED_RATE = 16_000
_ANY_CHANNELS = 32  # ALSA's plugins claim at least this many, and mix to what is asked
_DEVICE_UNAVAILABLE = -9985


def _send(kind: str, data: object = None, payload: bytes = b"") -> None:
    sys.stdout.buffer.write(encode(kind, data, payload))
    sys.stdout.buffer.flush()


def input_devices(sd: Any) -> list[dict[str, Any]]:
    devices = [device for device in sd.query_devices() if device["max_input_channels"] > 0]
    return [device | {"default": device["index"] == sd.default.device[0]} for device in devices]


def _find_device(sd: Any, name: str | None) -> dict[str, Any]:
    devices = input_devices(sd)
    if name is None:
        matches = [device for device in devices if device["default"]]
    else:
        matches = [device for device in devices if name.lower() == device["name"].lower()]
        matches = matches or [device for device in devices if name.lower() in device["name"].lower()]
    if len(matches) == 1:
        return matches[0]
    found = ", ".join(f'"{device["name"]}"' for device in matches or devices) or "none"
    problem = "several input devices match" if matches else "no input device matches"
    raise LookupError(f'{problem} "{name or "default"}"; found {found} (see `cabinsense devices`)')


def _open(sd: Any, settings: dict[str, Any]) -> Any:
    device, channel = _find_device(sd, settings["device"]), settings["channel"]
    channels = settings["channels"] or device["max_input_channels"]
    if channels >= _ANY_CHANNELS and not settings["channels"]:
        channels = 1 if channel is None else max(2, channel + 1)
    if channel is None and channels > 2:
        raise LookupError(f'"{device["name"]}" has {channels} channels; choose one with microphone.channel')
    if channel is not None and channel >= channels:
        raise LookupError(f'"{device["name"]}" has no channel {channel}: it has {channels}, counted from 0')

    def start(rate: int) -> Any:
        stream = sd.RawInputStream(rate, round(rate * READ_SECONDS), device["index"], channels, "int16", BUFFER_SECONDS)
        stream.start()
        return stream

    try:
        return start(settings["rate"] or _PREFERRED_RATE)
    except sd.PortAudioError:
        if settings["rate"]:
            raise
        return start(round(device["default_samplerate"]))


def _open_afresh(sd: Any, settings: dict[str, Any]) -> Any:
    try:
        return _open(sd, settings)
    except (LookupError, sd.PortAudioError):
        # PortAudio lists devices only when it starts, and a card may have come since.
        sd._terminate()
        sd._initialize()
        return _open(sd, settings)


def _stream_until_closed(stream: Any) -> None:
    layout = {"rate": round(stream.samplerate), "channels": stream.channels}
    _send("opened")
    gathered, lost, hurried = list[Any](), False, 0
    while True:
        samples, overflowed = stream.read(stream.blocksize)
        gathered.append(samples)
        lost |= overflowed
        if select.select([0], [], [], 0)[0]:
            if os.read(0, 1) != HURRY:
                return
            hurried = _HURRIED_READS
        if hurried or len(gathered) >= _READS_IN_A_PACKET:
            end = time.monotonic() - stream.read_available / stream.samplerate - _DEVICE_DELAY
            _send("audio", layout | {"end": end, "lost": lost}, b"".join(gathered))
            gathered, lost, hurried = [], False, max(0, hurried - 1)


def main(settings: dict[str, Any] | None) -> None:
    """Without settings, it only lists the devices."""
    try:
        import sounddevice as sd
    except Exception as error:  # no library, or one that finds no sound system
        missing = isinstance(error, OSError)
        _send("unusable", {"text": f"{error}" + "; Debian's package is libportaudio2" * missing})
        return
    _send("ready", {"devices": input_devices(sd)})
    while settings and (order := os.read(0, 1)):
        if order != OPEN:
            continue
        try:
            stream = _open_afresh(sd, settings)
            _stream_until_closed(stream)
            stream.close()
        except LookupError as error:
            _send("failed", {"text": str(error), "busy": False})
        except sd.PortAudioError as error:
            # The library's state is now unknown, so a new process takes over.
            _send("failed", {"text": str(error.args[0]), "busy": _DEVICE_UNAVAILABLE in error.args})
            return
        else:
            _send("closed")


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]))
    finally:
        os._exit(0)  # sounddevice's exit handler would call PortAudio once more
