"""The one reader of tables (keys, logs, source lists), as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

from cabinsense.errors import CabinsenseError

MAX_BYTES = 1 << 30
_TITLE_LINES = 50  # how far down a header is looked for
_SEPARATORS = "\t;,|"
_SYNONYMS = {"event": "events", "event_label": "events"}
_SYNONYMS |= {"onset": "start", "offset": "end", "filename": "path", "file": "path", "timestamp": "time"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"-?\d{1,3}([., '\u00a0\u202f])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_DECIMAL = re.compile(r"-?[\d:]+([.,])\d+")


class TableError(CabinsenseError):
    """A table, or one of its rows, that cannot be understood."""


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: list[Row]
    separator: str

    def error(self, row: Row, text: str) -> TableError:
        return TableError(f"{self.path} line {row.line}: {text}")

    def file(self, row: Row) -> Path:
        """The row's `path`, which counts from the table's folder."""
        return self.path.parent / row["path"].replace("\\", "/")

    def seconds(self, row: Row, column: str) -> float:
        """A time written as seconds, mm:ss or hh:mm:ss, with a decimal point or a decimal comma."""
        text = row[column].removesuffix("s").strip()
        if _MAYBE_THOUSANDS.fullmatch(text) and text[-4] not in self._decimal_marks:
            raise self.error(row, f'{column} "{text}" may be a decimal or thousands; write it without grouping')
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        try:
            parts = [float(part) for part in text.replace(",", ".").split(":")]
        except ValueError:
            parts = [math.nan]
        clock_is_valid = len(parts) <= 3 and all(0 <= part < 60 for part in parts[1:])
        if not (clock_is_valid and math.isfinite(parts[0])):
            raise self.error(row, f'{column} "{row[column]}" is not a time in seconds, mm:ss or hh:mm:ss')
        size = sum(abs(part) * 60.0**power for power, part in enumerate(reversed(parts)))
        return math.copysign(size, parts[0])

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """What this table's unmistakable times use; failing that, what its separator suggests."""
        times = (row[column] for row in self.rows for column in ("start", "end", "time"))
        clear = (text for text in times if not _MAYBE_THOUSANDS.fullmatch(text))
        marks = {match[1] for text in clear if (match := _DECIMAL.fullmatch(text))}
        return marks or ({".", ","} if self.separator == ";" else {"."})


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TableError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TableError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise TableError(f'{path} is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"') from error


def name_of(text: str) -> str:
    """The one spelling of a column's or an event's name."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def column_name(text: str) -> str:
    name = name_of(re.sub(r"[(\[](s|sec|seconds)[)\]]", "", text, flags=re.IGNORECASE))
    name = re.sub(r"^(start|end)_time$", r"\1", name)
    return _SYNONYMS.get(name, name)


def as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula. `read_table` undoes it."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def read_table(path: Path, *headers: Sequence[str], headless: Sequence[str] = ()) -> Table:
    """Read the table whose header has all columns of one of `headers`.

    With `headless`, a file of tab-separated rows that start with a number needs no header and gets those names.
    """
    text = read_text(path)
    try:
        separator, header_line, columns = _find_header(text, headers)
        if not columns and headless and re.match(r"\s*($|-?[\d.,:]+ *\t)", text):
            separator, columns = "\t", list(headless)
        if not columns:
            wanted = " or ".join(", ".join(header) for header in headers)
            raise TableError(f"{path} has no header row with the columns {wanted}")
        if twice := [name for name in columns if name and columns.count(name) > 1]:
            raise TableError(f'{path} line {header_line}: two columns mean "{twice[0]}"; rename one')
        table = Table(path, [name for name in columns if name], [], separator)
        for line, cells in _records(text, separator, quoted=header_line > 0):
            if line > header_line and any(cells):
                row = Row(line, dict(zip(columns, cells, strict=False)))
                if header_line and any(cells[len(columns) :]):
                    raise table.error(row, f'more cells than columns; quote any cell that holds "{separator}"')
                table.rows.append(row)
    except csv.Error as error:
        raise TableError(f"{path}: {error}") from error
    return table


def _find_header(text: str, headers: Sequence[Sequence[str]]) -> tuple[str, int, list[str]]:
    for line, content in enumerate(islice(io.StringIO(text[: 1 << 16]), _TITLE_LINES), 1):
        # The separator that gives the most columns, since a header may need only one.
        for separator in sorted(_SEPARATORS, key=content.count, reverse=True):
            cells = next(csv.reader([content], delimiter=separator, skipinitialspace=True), [])
            columns = [column_name(cell) for cell in cells]
            if any(set(header) <= set(columns) for header in headers):
                return separator, line, columns
    return "", 0, []


def _records(text: str, separator: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, quoting=quoting)
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        yield reader.line_num, [c[1:] if c[:1] == "'" and c[1:].startswith(_FORMULA_STARTS) else c for c in cells]
