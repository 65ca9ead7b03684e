"""A drive's windows, from Audacity's labels, a table of starts and ends, or a decoded bus log."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath

from cabinsense.errors import CabinsenseError
from cabinsense.result import Span
from cabinsense_tools.files.keys import Entry, parse_events, parse_span
from cabinsense_tools.files.options import CONTAINER_SUFFIXES, RAW_SUFFIXES, InputOptions
from cabinsense_tools.files.tables import Row, Table, TableError, name_of, read_table

LOG_SUFFIXES = (".txt", ".csv", ".tsv")

GUESS_PREFIX = "detected: "  # marks a label that the detector wrote, so that it is never taken for the truth

_BUS_COLUMNS = ("time", "signal", "value")
_STATES = dict.fromkeys(["pressed", "on", "true", "down", "active", "yes"], True)
_STATES |= dict.fromkeys(["released", "not_pressed", "off", "false", "up", "inactive", "no"], False)


def find_drives(paths: Collection[Path]) -> list[Path]:
    drives = []
    for path in paths:
        found = [path]
        if path.is_dir():
            files = (file for file in path.rglob("[!.]*") if file.suffix.lower() in CONTAINER_SUFFIXES | RAW_SUFFIXES)
            if not (found := sorted(file for file in files if file.is_file())):
                raise CabinsenseError(f"{path} holds no audio files")
        drives += found
    return list(dict.fromkeys(drives))


def logs_beside(drive: Path) -> list[Path]:
    suffixes = [*LOG_SUFFIXES, *map(str.upper, LOG_SUFFIXES)]
    found = [log for suffix in suffixes if (log := drive.with_suffix(suffix)).is_file()]
    return list({log.stat().st_ino: log for log in found}.values())  # on FAT, both spellings find one file


def find_log(drive: Path, options: InputOptions) -> Path | None:
    logs = [options.windows] if options.windows else logs_beside(drive)
    if len(logs) > 1:
        raise TableError(f"{drive} has several logs, {' and '.join(map(str, logs))}; choose one with --windows")
    return logs[0] if logs else None


def read_log(drive: Path, log: Path, options: InputOptions, targets: Collection[str]) -> Iterator[Entry | TableError]:
    """A `label` that names only `targets` gives the window's true events; any other label is its id."""
    table = read_table(log, ("start", "end"), _BUS_COLUMNS, headless=("start", "end", "label"))

    def entry(row: Row, span: Span, cells: dict[str, str]) -> Entry:
        row = Row(row.line, cells)
        if row["label"].startswith(GUESS_PREFIX):
            cells = cells | {"label": ""}
            row = Row(row.line, cells)
        names = {name_of(part) for part in re.split("[+,;]", row["label"])}
        labelled = {"events": row["label"]} if names <= set(targets) else {"id": row["label"]}
        cells = labelled | {name: text for name, text in cells.items() if text}
        start, end = (round(time - (options.clock_offset or 0), 6) for time in span)
        events = parse_events(table, Row(row.line, cells))
        return Entry(
            Path(), str(drive), (start, end), events, cells, f"{log} line {row.line}", raw=options.raw_format_of(drive)
        )

    if "start" not in table.columns:
        for press in _presses(table, options.button):
            yield press if isinstance(press, TableError) else entry(*press, {})
        return
    for row in _rows_of_drive(table, drive):
        try:
            if row["start"] != "\\":  # Audacity's line for a label's frequency range
                yield entry(row, parse_span(table, row), row.cells)
        except TableError as error:
            yield error


def _rows_of_drive(table: Table, drive: Path) -> list[Row]:
    """A log of several drives says in `path` which one a row belongs to."""
    paths = {row["path"]: table.file(row) for row in table.rows}
    if len(paths) < 2:
        return table.rows
    own = {path for path, file in paths.items() if file.resolve() == drive.resolve()}
    own = own or {path for path in paths if PureWindowsPath(path).name == drive.name}
    if len(own) != 1:
        raise TableError(f"{table.path} lists several drives, and {'more than one' if own else 'none'} is {drive}")
    return [row for row in table.rows if row["path"] in own]


def _is_pressed(table: Table, row: Row) -> bool:
    text = row["value"].lower()
    if (state := _STATES.get(name_of(text))) is not None:
        return state
    if re.fullmatch(r"0x[0-9a-f]+|\d+([.,]\d*)?", text):
        return bool(re.search("[1-9a-f]", text))
    raise table.error(row, f'"{row["value"]}" is neither a number nor one of {", ".join(_STATES)}')


def _presses(table: Table, button: str | None) -> Iterator[tuple[Row, Span] | TableError]:
    signals = sorted({row["signal"].lower() for row in table.rows})
    button = signals[0] if button is None and len(signals) == 1 else button
    if button is None or button.lower() not in signals:
        raise TableError(f"{table.path}: name the button's signal with --button; the log has {', '.join(signals[:20])}")
    changes = []
    for row in table.rows:
        try:
            if row["signal"].lower() == button.lower():
                changes.append((table.seconds(row, "time"), row, _is_pressed(table, row)))
        except TableError as error:
            yield error
    press: tuple[float, Row] | None = None
    for time, row, pressed in sorted(changes, key=lambda change: change[0]):
        if pressed and not press:
            press = time, row
        elif press and not pressed:
            yield press[1], (press[0], time)
            press = None
    if press:
        yield table.error(press[1], "the button is pressed and never released")
