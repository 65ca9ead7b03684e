"""Keys: which windows there are, and what is true of each."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cabinsense.result import NO_EVENT, Result, Span
from cabinsense_tools.files.options import InputOptions, RawFormat
from cabinsense_tools.files.tables import Row, Table, TableError, name_of, read_table

Truth = NDArray[np.bool_]  # (windows, targets)


@dataclass(frozen=True, slots=True)
class Entry:
    """One window: a whole file, or a span of a drive."""

    folder: Path
    path: str  # as written, counted from `folder`
    span: Span | None = None
    events: frozenset[str] = frozenset()  # empty means unlabelled, which is not `no_event`
    cells: dict[str, str] = field(default_factory=dict)
    origin: str = ""  # the file and line that it came from
    cut_short: bool = False  # by the daemon's limit on a window's length
    raw: RawFormat | None = None  # if the file has no header

    @property
    def file(self) -> Path:
        return self.folder / self.path.replace("\\", "/")

    @property
    def segment(self) -> str:
        """Its name in trials and results."""
        return f"{self.path}@{self.span[0]:.3f}-{self.span[1]:.3f}" if self.span else self.path

    @property
    def id(self) -> str:
        """JSON cannot carry the bytes of a file name that is not UTF-8, so those are spelt out."""
        return (self.cells.get("id") or self.segment).encode(errors="backslashreplace").decode()

    def placed(self, result: Result) -> Result:
        result.start, result.end = self.span or (None, None)
        if self.cut_short and "timed_out" not in result.flags:
            result.flags.append("timed_out")
        return result

    @property
    def speaker(self) -> str:
        """What must stay on one side of a split: the speaker, or failing that the recording."""
        return self.cells.get("speaker") or self.path


def parse_events(cells: dict[str, str], origin: str) -> frozenset[str]:
    events = frozenset(name_of(part) for part in re.split("[+,;]", cells.get("events", "")) if part.strip())
    if NO_EVENT in events and len(events) > 1:
        raise TableError(f"{origin}: {NO_EVENT} cannot be joined with an event")
    return events


def says_no_event(table: Table, row: Row) -> bool:
    """DCASE lists a file without events by its name alone. Anywhere else, a blank means unlabelled."""
    return table.is_dcase and bool(row["path"]) and not (row["start"] or row["end"] or row["events"])


def parse_span(table: Table, row: Row) -> Span:
    start, end = table.seconds(row, "start"), table.seconds(row, "end")
    if end <= start:
        raise table.error(row, f"the window ends at {end:g} s, which is not after its start at {start:g} s")
    return start, end


def read_key(path: Path, blind: bool = False, options: InputOptions | None = None) -> list[Entry]:
    """A table with `path` and, unless `blind`, `events`. With `start` and `end`, windows are parts of files."""
    table = read_table(path, ("path",) if blind else ("path", "events"))
    options = options or InputOptions()
    entries: dict[str, Entry] = {}
    folder, labels = path.parent, dict[str, frozenset[str]]()
    for row in table.rows:
        if not row["path"]:
            raise table.error(row, "the path is blank")
        span = parse_span(table, row) if row["start"] or row["end"] else None
        if "start" in table.columns and says_no_event(table, row):
            row.cells["events"] = NO_EVENT
        if row["events"] not in labels:
            labels[row["events"]] = parse_events(row.cells, table.origin(row))
        raw = options.raw and options.raw_format_of(table.file(row))
        entry = Entry(folder, row["path"], span, labels[row["events"]], row.cells, table.origin(row), raw=raw)
        if (first := entries.setdefault(entry.segment, entry)) is not entry:
            raise table.error(row, f"{entry.segment} was already listed, in {first.origin}")
    if not entries:
        raise TableError(f"{path} lists no windows")
    return list(entries.values())


def truth_of(labels: list[frozenset[str]], targets: list[str]) -> Truth:
    rows = [[target in events for target in targets] for events in labels]
    return np.array(rows, bool).reshape(len(labels), len(targets))
