"""A key that a person has worked on. A rerun into it keeps all that it holds, and adds the new windows."""

import re
import shutil
import stat
from collections import Counter, defaultdict, deque
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path

from cabinsense.errors import CabinsenseError
from cabinsense.result import Span
from cabinsense_tools.files.keys import Entry, parse_events, parse_span
from cabinsense_tools.files.tables import Row, read_table, read_text
from cabinsense_tools.replay.columns import Cells, given_cells, own_names

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


class LabelFile:
    def __init__(self, path: Path, targets: list[str]) -> None:
        if path.suffix.lower() not in _TEXT_SUFFIXES or not path.stat().st_mode & stat.S_IWUSR:
            raise CabinsenseError(f"{path} exists, and is not a CSV file that may be changed; choose another output")
        self.path = path
        self._content = path.read_bytes()
        self._table = table = read_table(path, ("path", "start", "end", "events"))
        self._new_names = own_names(table.columns, targets)
        self._resolve = cache(Path.resolve)
        self._unmatched = {row.line: row for row in table.rows}
        self._rows_at = defaultdict[tuple[Path, int, int], deque[Row]](deque)
        self.added = 0
        for row in table.rows:
            parse_events(row.cells, table.origin(row))
            if row["start"] or row["end"]:
                self._rows_at[self._place(table.file(row), parse_span(table, row))].append(row)

    def _place(self, file: Path, span: Span) -> tuple[Path, int, int]:
        """In milliseconds, since a spreadsheet may drop a time's last digits."""
        start, end = (round(round(seconds, 6) * 1000) for seconds in span)
        return self._resolve(file), start, end

    @property
    def columns(self) -> list[str]:
        """The person's own columns, which stay even while they are empty."""
        return list(given_cells(self._renamed(dict.fromkeys(self._table.columns, "-"))))

    def _renamed(self, cells: Cells) -> Cells:
        return {self._new_names.get(name, name): text for name, text in cells.items() if name and text}

    def labelled(self, entry: Entry) -> Entry:
        """The window with what the file says of it, which wins over what its log says."""
        assert entry.span
        rows = self._rows_at.get(self._place(entry.file, entry.span))
        if not rows:
            self.added += 1
            return entry
        row = self._unmatched.pop(rows.popleft().line)
        events = parse_events(row.cells, self._table.origin(row))
        cells = given_cells(entry.cells) | given_cells(self._renamed(row.cells))
        origin = f"{self.path} line {row.line}" if events else entry.origin
        return replace(entry, events=events or entry.events, cells=cells, origin=origin)

    def other_rows(self) -> list[Cells]:
        """The rows that `labelled` was not asked for, such as those of other drives."""
        rows = []
        for row in self._unmatched.values():
            cells = self._renamed(row.cells)
            if row["start"]:
                start, end = parse_span(self._table, row)
                cells |= {"start": f"{start:.6f}", "end": f"{end:.6f}"}
            rows.append(cells)
        return rows

    def prepare_to_replace(self) -> Path | None:
        """Text outside the named columns, such as a title, is not carried over, so such a file is copied first."""
        if self.path.read_bytes() != self._content:
            raise CabinsenseError(f"{self.path} was edited during the run, and is left as it is; run the command again")
        columns = self._table.columns
        cells = (row[column] for row in self._table.rows for column in columns)
        if _words(read_text(self.path)) <= _words(" ".join([*columns, *cells])):
            return None
        names = (self.path.with_name(f"{self.path.name}.{number}.bak") for number in count(1))
        return Path(shutil.copy2(self.path, next(name for name in names if not name.exists())))


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]+", text.lower()))
