"""Wyoming's framing: a line of JSON, then `data_length` bytes of more data and `payload_length` bytes of PCM."""

from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from cabinsense.errors import Refusal

MAX_LINE_BYTES = 64 * 1024  # for the line, and again for the data that may follow it
MAX_PAYLOAD_BYTES = 2 * 1024 * 1024
_LINE_KEYS = {"type", "data", "data_length", "payload_length", "version"}


class FramingError(Refusal):
    """After this, nobody can tell where the next message starts."""


class Packet(NamedTuple):
    type: str
    data: dict[str, Any]
    payload: bytes | bytearray


class _Header(NamedTuple):
    type: str
    data: dict[str, Any]
    data_start: int  # in bytes from the start of the line
    payload_start: int
    end: int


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
    # A key that is misplaced on the line is passed on under a name that no message has, for the receiver to refuse.
    misplaced = {f"{key} (outside data)": value for key, value in fields.items() if key not in _LINE_KEYS}
    payload_start = len(line) + _length(fields, "data_length", MAX_LINE_BYTES)
    end = payload_start + _length(fields, "payload_length", MAX_PAYLOAD_BYTES)
    return _Header(kind, (data or {}) | misplaced, len(line), payload_start, end)


class PacketReader:
    """Takes bytes as they come, and gives whole packets. Sizes are refused as soon as they are announced."""

    def __init__(self) -> None:
        self.buffer = bytearray()  # append to it; it always starts with the next packet
        self._searched = 0  # this much of the buffer is known to hold no newline
        self._header: _Header | None = None  # of a packet that is not yet complete

    def next(self) -> Packet | None:
        self._header = self._header or self._read_header()
        if not self._header:
            return None
        kind, data, data_start, payload_start, end = self._header
        if len(self.buffer) < end:
            return None
        if payload_start > data_start:
            data = data | _parse_object(self.buffer[data_start:payload_start], "the data")
        payload = self.buffer[payload_start:end]
        del self.buffer[:end]
        self._header = None
        return Packet(kind, data, payload)

    def _read_header(self) -> _Header | None:
        while end := self.buffer.find(b"\n", self._searched, MAX_LINE_BYTES) + 1:
            self._searched = 0
            if not self.buffer[:end].isspace():
                return _parse_header(self.buffer[:end])
            del self.buffer[:end]
        self._searched = len(self.buffer)
        if len(self.buffer) >= MAX_LINE_BYTES:
            raise FramingError("too_large", f"a line is over the limit of {MAX_LINE_BYTES} bytes")
        return None
