"""CAN logs: read by python-can, and decoded by cantools."""

import io
import logging
import sqlite3
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

import can
import cantools
from can.io.blf import BLFParseError
from cantools.database.can import Database
from cantools.database.namedsignalvalue import NamedSignalValue

from cabinsense_tools.files.bus import Update, signal_name
from cabinsense_tools.files.options import InputOptions
from cabinsense_tools.files.tables import TableError

FrameId = tuple[int, bool]  # the number, and whether it is an extended one

# python-can's readers let through whatever their parsing raised.
_PARSE_ERRORS = (
    ValueError,
    IndexError,
    EOFError,
    NotImplementedError,
    struct.error,
    zlib.error,
    BLFParseError,
    sqlite3.Error,
)


def _load_database(path: Path) -> Database:
    logging.getLogger("cantools").setLevel(logging.ERROR)  # it remarks on signals that nobody asked for
    try:
        database = cantools.database.load_file(path, strict=False)
    except OSError as error:
        raise TableError(f"{path}: {error.strerror}") from error
    except (cantools.Error, ValueError) as error:
        raise TableError(f"{path} cannot be read as a CAN database: {error}") from error
    if not isinstance(database, Database):
        raise TableError(f"{path} describes diagnostics, not CAN messages")
    return database


class CanLog:
    """A signal whose name occurs in several messages is called `message.signal`."""

    unit = "frame"

    def __init__(self, path: Path, options: InputOptions) -> None:
        self.path, self._channel = path, options.can_channel
        self.signals: set[str] = set()
        messages = [message for file in options.dbc for message in _load_database(file).messages]
        self._messages = {(message.frame_id, message.is_extended_frame): message for message in messages}
        uses = Counter(signal_name(signal.name) for message in self._messages.values() for signal in message.signals)
        self._names: dict[FrameId, dict[str, str]] = {}
        for frame_id, message in self._messages.items():
            self._names[frame_id] = names = {}
            for signal in message.signals:
                is_shared = uses[signal_name(signal.name)] > 1
                names[signal.name] = signal_name(f"{message.name}.{signal.name}" if is_shared else signal.name)
        self._button = signal_name((options.button or "").partition("=")[0])

    def updates(self, wanted: Collection[str]) -> Iterator[Update | TableError]:
        names = {
            frame_id: {own: name for own, name in of_message.items() if name in wanted}
            for frame_id, of_message in self._names.items()
        }

        @lru_cache(maxsize=1 << 12)  # most frames repeat an earlier one
        def decode(frame_id: FrameId, data: bytes) -> dict[str, str]:
            try:
                values = self._messages[frame_id].decode_simple(data, allow_truncated=True)
            except cantools.Error, ValueError:
                return {}  # such as a multiplexer's value that the database lacks
            return {name: self._text(name, values[own]) for own, name in names[frame_id].items() if own in values}

        channels: dict[FrameId, object] = {}
        number = 0
        try:
            for number, frame in enumerate(self._frames(), 1):
                frame_id = frame.arbitration_id, frame.is_extended_id
                if frame_id not in names or frame.is_error_frame or frame.is_remote_frame:
                    continue
                if self._channel is not None and str(frame.channel) != self._channel:
                    continue
                if frame_id not in channels:
                    channels[frame_id] = frame.channel
                    self.signals.update(self._names[frame_id].values())
                if names[frame_id] and frame.channel != channels[frame_id]:
                    both = f"{channels[frame_id]} and {frame.channel}"
                    name = self._messages[frame_id].name
                    raise TableError(f"{self.path}: {name} is on the channels {both}; choose one with --can-channel")
                if names[frame_id] and (values := decode(frame_id, bytes(frame.data))):
                    yield Update(frame.timestamp, number, values, {})
        except OSError as error:
            raise TableError(f"{self.path}: {error.strerror or error}") from error
        except _PARSE_ERRORS as error:
            if not number:
                raise TableError(f"{self.path} cannot be read as a CAN log: {error}") from error
            yield TableError(f"{self.path} cannot be read past frame {number}: {error}")

    def _frames(self) -> Iterator[can.Message]:
        with can.LogReader(self.path) as reader:
            if isinstance(file := getattr(reader, "file", None), io.TextIOWrapper):
                file.reconfigure(encoding="latin-1")  # only comments and dates go beyond ASCII
            previous = 0.0
            for frame in reader:
                if frame.timestamp < previous and getattr(reader, "timestamps_format", None) == "relative":
                    raise TableError(f"{self.path} counts each time from the line before; export absolute timestamps")
                previous = frame.timestamp
                yield frame

    def _text(self, name: str, value: object) -> str:
        if isinstance(value, NamedSignalValue):
            return f"{value.name}={value.value}" if name == self._button else value.name
        return f"{value:.10g}" if isinstance(value, float) else str(value)
