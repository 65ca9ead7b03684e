"""A drive's windows, from Audacity's labels, a table of starts and ends, or a bus log."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path, PureWindowsPath

import click

from cabinsense.cli.display import printable
from cabinsense.errors import CabinsenseError
from cabinsense.result import NO_EVENT
from cabinsense_tools.files.alignment import find_clock_offset
from cabinsense_tools.files.audio import duration
from cabinsense_tools.files.bus import BusTable, Press, read_presses
from cabinsense_tools.files.decoding import STDIN
from cabinsense_tools.files.drives import CAN_SUFFIXES
from cabinsense_tools.files.keys import Entry, parse_events, parse_span, says_no_event
from cabinsense_tools.files.options import InputOptions
from cabinsense_tools.files.sheets import check_size
from cabinsense_tools.files.tables import Row, Table, TableError, name_of, open_table

GUESS_PREFIX = "detected: "  # marks a label that the detector wrote, so that it is never taken for the truth
NOTE_SEPARATOR = " | "  # between a label's events and the log's other columns

_HEADERS = (("start", "end"), ("time", "signal", "value"), ("time",))
_AUDACITY_COLUMNS = ("start", "end", "label")
_PYTHON_CAN_COLUMNS = {"arbitration_id", "dlc", "data"}
_CANDUMP_LINE = re.compile(rb"\s*\([\d.]+\) ")

Rows = Callable[[], Iterator[Row]]


def read_log(
    drive: Path, log: Path, options: InputOptions, targets: Collection[str], channel: int | None = None
) -> Iterator[Entry | CabinsenseError]:
    """Each window, with the log's other columns and signals as its cells. `channel` is for finding the clock offset."""
    presses = []
    for press in _logged_presses(drive, log, options):
        if isinstance(press, TableError):
            yield press
        else:
            presses.append(press)
    offset = options.clock_offset or 0.0
    raw = options.raw_format_of(drive)
    if offset == "auto":
        spans = [(press.start, press.end) for press in presses]
        offset, length = find_clock_offset(drive, raw, channel, spans)
        presses = [press for press in presses if press.start >= offset and press.end <= offset + length]
        found = f"{drive}: --clock-offset {offset:.2f} puts {len(presses)} of the log's {len(spans)} presses on speech"
        click.echo(printable(found), err=True)
    for press in presses:
        cells = _with_label_resolved(press.cells, targets)
        span = round(press.start - offset, 6), round(press.end - offset, 6)
        try:
            yield Entry(Path(), str(drive), span, parse_events(cells, press.origin), cells, press.origin, raw=raw)
        except TableError as error:
            yield error


def _with_label_resolved(cells: dict[str, str], targets: Collection[str]) -> dict[str, str]:
    """A `label` that names only `targets` gives the window's true events; any other label is its id."""
    cells = {name: text for name, text in cells.items() if name and text}
    label = cells.get("label", "")
    if label.startswith(GUESS_PREFIX):
        del cells["label"]
        label = ""
    events = label.partition(NOTE_SEPARATOR)[0]
    names = {name_of(part) for part in re.split("[+,;]", events)}
    return ({"events": events} if names <= set(targets) else {"id": label}) | cells


def _is_can_log(log: Path, options: InputOptions) -> bool:
    name = log.name.lower()
    if name.endswith(".log") and not options.dbc and log.is_file():  # other text logs end so too
        with log.open("rb") as file:
            return bool(_CANDUMP_LINE.match(file.read(100)))
    return name.endswith((*CAN_SUFFIXES, ".db"))


def _logged_presses(drive: Path, log: Path, options: InputOptions) -> Iterator[Press | TableError]:
    if not _is_can_log(log, options):
        with open_table(log, *_HEADERS, headless=_AUDACITY_COLUMNS) as (table, rows):
            if not set(table.columns) >= _PYTHON_CAN_COLUMNS:
                yield from _table_presses(drive, table, _rows_of_drive(table, rows, drive), options)
                return
    if not options.dbc:
        raise TableError(f"{log} is a CAN log; give the database that decodes it with --dbc")
    from cabinsense_tools.files.can_logs import CanLog  # its libraries take long to import

    yield from read_presses(CanLog(log, options), options)


def _table_presses(drive: Path, table: Table, rows: Rows, options: InputOptions) -> Iterator[Press | TableError]:
    if not {"start", "end"} <= set(table.columns):
        yield from read_presses(BusTable(table, rows), options)
        return
    check_size(table.path, table.path.stat().st_size)
    for row in rows():
        try:
            if says_no_event(table, row):
                length = duration(drive, options.raw_format_of(drive))
                yield Press(0, length, table.origin(row), row.cells | {"events": NO_EVENT})
            elif _is_window(table, row):
                yield Press(*parse_span(table, row), table.origin(row), row.cells)
        except TableError as error:
            yield error


def _is_window(table: Table, row: Row) -> bool:
    """False for Audacity's point labels, which are markers, and its lines for a label's frequency range."""
    is_point = "label" in table.columns and row["start"] != "" and row["start"] == row["end"]
    return not (is_point or row["start"] == "\\")


def _rows_of_drive(table: Table, rows: Rows, drive: Path) -> Rows:
    """A log says in `path` which drive a row belongs to."""
    paths = {row["path"] for row in rows()} if "path" in table.columns else set()
    named = paths - {""}
    if not named or (drive == STDIN and len(named) == 1):
        return rows
    if "" in paths and len(named) > 1:
        blank = next(row for row in rows() if not row["path"])
        raise table.error(blank, "the path is blank, and the log lists several drives")
    own = _spellings_of(drive, table, named)
    if not own:
        examples = ", ".join(sorted(named)[:3]) + (", ..." if len(named) > 3 else "")
        raise TableError(f"{table.path} has no rows for {drive}; its column `path` names {examples}")
    return lambda: (row for row in rows() if row["path"] in own or not row["path"])


def _spellings_of(drive: Path, table: Table, paths: Iterable[str]) -> set[str]:
    """The paths that lead to the drive. Failing that, one that leads nowhere but has its name: files get moved."""
    drive_file = drive.resolve()
    files = {path: table.file(Row(0, {"path": path})).resolve() for path in paths}
    if exact := {path for path, file in files.items() if file == drive_file}:
        return exact
    if converted := {
        path for path, file in files.items() if (file.parent, file.stem) == (drive_file.parent, drive.stem)
    }:
        return converted
    moved = {path: PureWindowsPath(path) for path, file in files.items() if not file.exists()}
    alike = {path: old for path, old in moved.items() if drive.stem.lower() in (old.stem.lower(), old.name.lower())}
    folder = drive.absolute().parent
    own = {path for path, old in alike.items() if old.parent.name == folder.name} or {
        path
        for path, old in alike.items()
        if not (old.parent.name and (folder.parent / old.parent.name / drive.name).exists())  # a neighbour's
    }
    if len(own) > 1:
        raise TableError(f"{table.path} lists several drives, and more than one may be {drive}")
    return own
