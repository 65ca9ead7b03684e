"""The capture process: the only process that touches PortAudio, whose calls can hang for good.

It takes one-byte commands on stdin and writes packets to stdout. The daemon kills it when a packet is overdue.
"""

import ctypes
import errno
import json
import os
import re
import select
import sys
import time
from typing import Any

OPEN, CLOSE, FLUSH = b"o", b"c", b"f"

READ_SECONDS = 0.04
BUFFER_SECONDS = 0.16
_READS_IN_A_PACKET = 8  # since each packet wakes the daemon; after FLUSH, every read is sent at once
_READS_AFTER_FLUSH = 6
_DEVICE_DELAY = 0.02  # from the air to the buffer; erring late keeps the last sound before a release
_PREFERRED_RATE = 16_000
_ANY_CHANNELS = 32  # ALSA's plugins claim at least this many, and mix to what is asked
_DEVICE_UNAVAILABLE = -9985  # PortAudio's code for a busy device
_BUSY_RETRIES = 5  # 10 ms apart; with PortAudio's own 100, a busy card would look like a hung one
# PortAudio's own default is the first input that it could open, which is another card whenever this one is away.
_DEFAULT_DEVICE = "default"


class DeviceBusy(Exception):
    """Another program holds the device."""


def _send(kind: str, data: object = None, payload: bytes = b"") -> None:
    # Not `framing.encode`: importing its JSON library would cost this process 6 MB.
    header = {"type": kind, "data": data or {}, "payload_length": len(payload)}
    sys.stdout.buffer.write(json.dumps(header).encode() + b"\n" + payload)
    sys.stdout.buffer.flush()


def input_devices(sd: Any) -> list[dict[str, Any]]:
    devices = [device for device in sd.query_devices() if device["max_input_channels"] > 0]
    return [device | {"default": device["name"] == _DEFAULT_DEVICE} for device in devices]


def _without_card_number(name: str) -> str:
    """A card may get another number when it is plugged in again."""
    return re.sub(r"\(hw:\d+", "(hw:", name)


def _find_device(sd: Any, name: str | None, in_use: str | None) -> dict[str, Any]:
    devices = input_devices(sd)
    if name is None:
        matches = [device for device in devices if device["default"]]
    else:
        matches = [device for device in devices if name.lower() == device["name"].lower()]
        matches = matches or [device for device in devices if name.lower() in device["name"].lower()]
    if in_use:
        matches = [device for device in matches if _without_card_number(device["name"]) == _without_card_number(in_use)]
    if len(matches) == 1:
        return matches[0]
    found = ", ".join(f'"{device["name"]}"' for device in matches or devices) or "none"
    problem = "several input devices match" if matches else "no input device matches"
    raise LookupError(f'{problem} "{in_use or name or _DEFAULT_DEVICE}"; found {found} (see `cabinsense devices`)')


def _is_busy(name: str) -> bool:
    """Ask ALSA itself, because PortAudio leaves a busy device out of its list as if it were absent."""
    hardware = re.search(r"hw:\d+,\d+", name)
    alsa, pcm = ctypes.CDLL("libasound.so.2"), ctypes.c_void_p()
    capture = nonblocking = 1
    code: int = alsa.snd_pcm_open(ctypes.byref(pcm), (hardware[0] if hardware else name).encode(), capture, nonblocking)
    if code == 0:
        alsa.snd_pcm_close(pcm)
    return code == -errno.EBUSY


def _open(sd: Any, settings: dict[str, Any]) -> Any:
    device = _find_device(sd, settings["device"], settings["in_use"])
    channel = max(settings["channel"], settings["reference_channel"] or 0)
    channels = settings["channels"] or device["max_input_channels"]
    if channels >= _ANY_CHANNELS and not settings["channels"]:
        channels = max(2, channel + 1)  # asked for one channel, a plugin would average a stereo card's two
    if channel >= channels:
        raise LookupError(f'"{device["name"]}" has no channel {channel}: it has {channels}, counted from 0')

    def start(rate: int) -> Any:
        try:
            frames = round(rate * READ_SECONDS)
            stream = sd.RawInputStream(rate, frames, device["index"], channels, "int16", BUFFER_SECONDS)
        except sd.PortAudioError as error:
            if _DEVICE_UNAVAILABLE in error.args:
                raise DeviceBusy(device["name"]) from error
            raise
        stream.start()
        settings["in_use"] = device["name"]
        return stream

    try:
        return start(settings["rate"] or _PREFERRED_RATE)
    except sd.PortAudioError:
        if settings["rate"]:
            raise
        return start(round(device["default_samplerate"]))


def _open_or_rescan(sd: Any, settings: dict[str, Any]) -> Any:
    try:
        return _open(sd, settings)
    except LookupError, sd.PortAudioError:
        if _is_busy(name := settings["in_use"] or settings["device"] or _DEFAULT_DEVICE):
            raise DeviceBusy(name) from None
        # PortAudio lists devices only when it starts, and a card may have come since.
        sd._terminate()
        sd._initialize()
        return _open(sd, settings)


def _stream_until_closed(stream: Any) -> None:
    layout = {"rate": round(stream.samplerate), "channels": stream.channels}
    reads: list[Any] = []
    lost = False
    urgent_reads = 0
    while True:
        samples, overflowed = stream.read(stream.blocksize)
        reads.append(samples)
        lost |= overflowed
        if select.select([0], [], [], 0)[0]:
            if os.read(0, 1) != FLUSH:
                return
            urgent_reads = _READS_AFTER_FLUSH
        if urgent_reads or len(reads) >= _READS_IN_A_PACKET:
            end = time.monotonic() - stream.read_available / stream.samplerate - _DEVICE_DELAY
            _send("audio", layout | {"end": end, "lost": lost}, b"".join(reads))
            reads, lost = [], False
            urgent_reads = max(0, urgent_reads - 1)


def main(settings: dict[str, Any] | None) -> None:
    """Without settings, it only lists the devices."""
    try:
        import sounddevice as sd
    except Exception as error:  # no library, or one that finds no sound system
        hint = "; Debian's package is libportaudio2" if isinstance(error, OSError) else ""
        _send("unusable", {"text": f"{error}{hint}"})
        return
    ctypes.CDLL(sd._libname).PaAlsa_SetRetriesBusy(_BUSY_RETRIES)
    _send("ready", {"devices": input_devices(sd)})
    while settings and (command := os.read(0, 1)):
        if command != OPEN:
            continue
        try:
            stream = _open_or_rescan(sd, settings)
            _send("opened", {"device": settings["in_use"]})
            _stream_until_closed(stream)
            stream.close()
        except DeviceBusy as busy:
            _send("failed", {"text": f'another program holds the input device "{busy}"', "busy": True})
        except LookupError as error:
            _send("failed", {"text": str(error), "busy": False})
        except sd.PortAudioError as error:
            # The library's state is now unknown, so a new process takes over.
            _send("failed", {"text": str(error.args[0]), "busy": False})
            return
        else:
            _send("closed")


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]))
    finally:
        os._exit(0)  # sounddevice's exit handler would call PortAudio once more
