"""The options that say how recordings and their logs are read, shared by the commands that read them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import click

from cabinsense_tools.files.times import parse_time

Command = Callable[..., None]

RAW_ENCODINGS = ("s16le", "s16be", "s24le", "s32le", "f32le", "u8", "alaw", "mulaw")
RAW_SUFFIXES = {".raw", ".pcm"}
_CONTAINERS = (
    "3gp aac ac3 aif aifc aiff amr au avi avr bwf caf flac flv ircam m2ts m4a m4v mka mkv mov mp2 mp3 mp4 mpg mts "
    "nist oga ogg opus paf pvf rf64 sph svx ts voc w64 wav wavex webm wma wmv wv"
)
CONTAINER_SUFFIXES = {f".{name}" for name in _CONTAINERS.split()}


@dataclass(frozen=True)
class RawFormat:
    """Samples without a header."""

    encoding: str
    rate: int
    channels: int = 1

    @classmethod
    def parse(cls, text: str) -> RawFormat:
        encoding, *numbers = text.lower().split(":")
        if encoding not in RAW_ENCODINGS or len(numbers) not in (1, 2) or not all(map(str.isdecimal, numbers)):
            raise ValueError(f"write it like s16le:48000:2; the encodings are {', '.join(RAW_ENCODINGS)}")
        return cls(encoding, *map(int, numbers))


@dataclass(frozen=True)
class InputOptions:
    windows: Path | None = None  # instead of the log beside the drive
    button: str | None = None
    clock_offset: float | Literal["auto"] | None = None  # the log's time at the recording's first sample
    dbc: tuple[Path, ...] = ()
    raw: RawFormat | None = None
    signals: tuple[str, ...] = ()  # of a bus log, to go with each window; all by default
    can_channel: str | None = None
    verdict: str | None = None  # the signal that says whether a command was recognised, if it has an unusual name

    def raw_format_of(self, path: Path) -> RawFormat | None:
        """A folder may hold both kinds, and a file with a header must not be read as bare samples."""
        return None if path.suffix.lower() in CONTAINER_SUFFIXES else self.raw


def _clock_offset(text: str) -> float | str:
    try:
        return text if text == "auto" else parse_time(text)
    except ValueError:
        raise ValueError("it must be seconds, hh:mm:ss, a time in ISO 8601, or auto") from None


raw_option = click.option(
    "--raw", type=RawFormat.parse, metavar="ENCODING:RATE[:CHANNELS]", help="The audio is bare PCM, as s16le:48000:2."
)
_OPTIONS = (
    click.option("--windows", type=Path, metavar="LOG", help="The log of presses, if it is not beside the drive."),
    click.option("--dbc", type=Path, multiple=True, metavar="FILE", help="The database that decodes a CAN log."),
    click.option("--can-channel", metavar="NAME", help="The bus to use, if a CAN log holds several."),
    click.option("--button", metavar="SIGNAL[=VALUE]", help="The button's signal in a bus log."),
    click.option("--signal", "signals", multiple=True, metavar="NAME", help="Keep only these of a bus log's signals."),
    click.option(
        "--clock-offset", type=_clock_offset, metavar="TIME", help="The log's time when the audio starts, or auto."
    ),
    raw_option,
)


def input_options(command: Command) -> Command:
    """Add the options to a command, which gets them as one argument, `reading: InputOptions`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        names = [field.name for field in fields(InputOptions) if field.name in arguments]
        reading = InputOptions(**{name: arguments.pop(name) for name in names})
        command(reading=reading, **arguments)

    return functools.reduce(lambda result, option: option(result), reversed(_OPTIONS), with_options)
