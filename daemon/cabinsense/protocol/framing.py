"""Wyoming's framing: a line of JSON, then `data_length` bytes of more data and `payload_length` bytes of PCM."""

import math
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from cabinsense.errors import Refusal

MAX_LINE_BYTES = 64 * 1024  # for the line, and again for the data that may follow it
MAX_PAYLOAD_BYTES = 2 * 1024 * 1024


class FramingError(Refusal):
    """After this, nobody can tell where the next message starts."""


class Packet(NamedTuple):
    type: str
    data: dict[str, Any]
    payload: bytes | bytearray


class _Header(NamedTuple):
    type: str
    data: dict[str, Any]
    data_length: int
    payload_length: int


def encode(type: str, data: object = None, payload: bytes | memoryview = b"") -> bytes:
    header = {"type": type, "data": data or {}}
    if payload:
        header["payload_length"] = len(payload)
    return b"".join((to_json(header), b"\n", payload))


def _parse_object(text: bytes | bytearray, what: str) -> dict[str, Any]:
    try:
        parsed = from_json(text, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise FramingError("bad_frame", f"{what} is not JSON: {error}") from error
    if not isinstance(parsed, dict):
        raise FramingError("bad_frame", f"{what} must be a JSON object")
    return parsed


def _length(fields: dict[str, Any], key: str, limit: int) -> int:
    length = fields.get(key)
    if length is None:
        return 0
    if type(length) is not int or length < 0:
        raise FramingError("bad_frame", f"{key} must be a whole number of bytes")
    if length > limit:
        raise FramingError("too_large", f"{key} is over the limit of {limit} bytes")
    return length


def _parse_header(line: bytearray) -> _Header:
    fields = _parse_object(line, "the line")
    kind, data = fields.get("type"), fields.get("data")
    if not isinstance(kind, str) or not isinstance(data, dict | None):
        raise FramingError("bad_frame", "a message needs a string as its type, and an object as its data")
    lengths = _length(fields, "data_length", MAX_LINE_BYTES), _length(fields, "payload_length", MAX_PAYLOAD_BYTES)
    return _Header(kind, data or {}, *lengths)


class PacketReader:
    """Takes bytes as they come, and gives whole packets. Sizes are refused as soon as they are announced."""

    def __init__(self) -> None:
        self.buffer = bytearray()  # append to it; it always starts with the next packet
        self._searched = 0
        # Audio comes under the same line again and again, so the last one is not parsed twice.
        self.line = b""
        self.size = 0  # of the last packet, with its line
        self._header: _Header | None = None

    def next(self) -> Packet | None:
        buffer = self.buffer
        if not (self._header and buffer.startswith(self.line)) and not self._read_header():
            return None
        assert self._header
        kind, data, data_length, payload_length = self._header
        payload_start = len(self.line) + data_length
        end = payload_start + payload_length
        if len(buffer) < end:
            return None
        if data_length:
            data = data | _parse_object(buffer[len(self.line) : payload_start], "the data")
        payload = buffer[payload_start:end]
        del buffer[:end]
        self._searched, self.size = 0, end
        return Packet(kind, data, payload)

    def packets_holding(self, wanted: int) -> int:
        """How many packets like the last hold `wanted` bytes of payload; 0 if it had none."""
        length = self._header.payload_length if self._header else 0
        return length and math.ceil(wanted / length)

    def repeated_payloads(self, wanted: int) -> bytes:
        """Take the packets that differ from the last only in their payloads, until these hold `wanted` bytes."""
        buffer, line, size, payloads = self.buffer, self.line, self.size, []
        if self._header and not self._header.data_length:
            for start in range(0, len(buffer) - size + 1, size)[: self.packets_holding(wanted)]:
                if not buffer.startswith(line, start):
                    break
                payloads.append(buffer[start + len(line) : start + size])
        del buffer[: len(payloads) * size]
        return b"".join(payloads)

    def _read_header(self) -> bool:
        buffer = self.buffer
        while (end := buffer.find(b"\n", self._searched, MAX_LINE_BYTES) + 1) and buffer[:end].isspace():
            del buffer[:end]
            self._searched = 0
        self._searched = 0 if end else len(buffer)
        if end:
            self._header, self.line = _parse_header(buffer[:end]), bytes(buffer[:end])
        elif len(buffer) >= MAX_LINE_BYTES:
            raise FramingError("too_large", f"a line is over the limit of {MAX_LINE_BYTES} bytes")
        return bool(end)
