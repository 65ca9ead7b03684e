"""The one reader of tables (keys, logs, source lists): it finds the header, and gives rows by their columns' names."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from python_calamine import CalamineSheet

from cabinsense_tools.files.sheets import SEPARATORS, Record, TextSheet, check_size, open_sheets, sheet_records
from cabinsense_tools.files.sheets import TableError as TableError
from cabinsense_tools.files.sheets import read_text as read_text
from cabinsense_tools.files.times import parse_time

_TITLE_LINES = 50  # how far down a header is looked for
_FIRST_ROWS = 1000  # of a table that is read as a stream; they show which decimal mark it uses
_SYNONYMS = {"event": "events", "event_label": "events"}
_SYNONYMS |= {"onset": "start", "offset": "end", "filename": "path", "file": "path"}
_SYNONYMS |= dict.fromkeys(["timestamp", "timestamps", "time_stamp"], "time")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"-?\d{1,3}([., '])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_DECIMAL = re.compile(r"-?[\d:]+([.,])\d+")
_HEADLESS_ROW = re.compile(r'\s*($|"?-?[\d.,:]+(E[+-]\d+)?"? *\t)')
_UNIT_OF_TIME = re.compile(r"[(\[]?(s|sec|seconds)[)\]]?")
_UNIT = re.compile(r"-?|[(\[].*[)\]]|\D*[/%°]\D*|[kmc]?[msgVAW]|rpm|mph|dB|Hz|bar")
_FOOTER = re.compile(r"(grand )?totals?:?|```", re.IGNORECASE)  # of a spreadsheet, or of a table pasted from a chat

Headers = Sequence[Sequence[str]]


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
    separator: str  # empty for a workbook
    is_dcase: bool = False  # its header has `event_label`, as the DCASE challenges' annotations do

    def origin(self, row: Row) -> str:
        return f"{self.path} line {row.line}"

    def error(self, row: Row, text: str) -> TableError:
        return TableError(f"{self.origin(row)}: {text}")

    def file(self, row: Row) -> Path:
        """The row's `path`, which counts from the table's folder."""
        return self.path.parent / row["path"].replace("\\", "/")

    def seconds(self, row: Row, column: str) -> float:
        text = unicodedata.normalize("NFKC", row[column]).removesuffix("s").strip()
        if _MAYBE_THOUSANDS.fullmatch(text) and text[-4] not in self._decimal_marks:
            raise self.error(row, f'{column} "{text}" may be a decimal or thousands; write it without grouping')
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        try:
            return parse_time(text)
        except ValueError:
            forms = "seconds, mm:ss, hh:mm:ss or ISO 8601"
            raise self.error(row, f'{column} "{row[column]}" is not a time in {forms}') from None

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """What this table's unmistakable times use; failing that, what its separator suggests."""
        times = (row[column] for row in self.rows for column in ("start", "end", "time"))
        unmistakable = (text for text in times if not _MAYBE_THOUSANDS.fullmatch(text))
        marks = {match[1] for text in unmistakable if (match := _DECIMAL.fullmatch(text))}
        if not self.separator:
            marks.add(".")  # as a workbook's numbers are spelt here
        return marks or ({".", ","} if self.separator == ";" else {"."})


@dataclass(frozen=True)
class _Header:
    line: int  # 0 if the file has none
    cells: list[str]
    separator: str
    records: Callable[[], Iterator[Record]]  # those below it


def name_of(text: str) -> str:
    """The one spelling of a column's or an event's name."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", text).strip().lower().removesuffix("."))


def column_name(text: str) -> str:
    name = name_of(re.sub(r"[(\[](s|sec|seconds)[)\]]", "", text, flags=re.IGNORECASE))
    name = re.sub(r"^(start|end)_time$", r"\1", name)
    return _SYNONYMS.get(name, name)


def finite_number(text: str) -> float | None:
    """With a decimal point or comma. None for anything else, infinity and NaN included."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula. `read_table` undoes it."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def read_table(path: Path, *headers: Sequence[str], headless: Sequence[str] = ()) -> Table:
    """The whole table whose header has all columns of one of `headers`.

    With `headless`, a file of tab-separated rows that start with a number needs no header and gets those names.
    """
    with open_table(path, *headers, headless=headless) as (table, rows):
        check_size(path, path.stat().st_size)
        table.rows[:] = rows()
        return table


@contextmanager
def open_table(
    path: Path, *headers: Sequence[str], headless: Sequence[str] = ()
) -> Iterator[tuple[Table, Callable[[], Iterator[Row]]]]:
    """As `read_table`, for any size: a table with only its first rows, and a function that streams them all."""
    with open_sheets(path) as sheets:
        if isinstance(sheets, TextSheet):
            header = _text_header(sheets, headers, headless)
        else:
            header = _workbook_header(path, sheets, headers)
        if not header:
            wanted = " or ".join(", ".join(columns) for columns in headers)
            raise TableError(f"{path} has no header row with the columns {wanted}")
        columns = [column_name(cell) for cell in header.cells]
        if twice := [name for name, count in Counter(columns).items() if name and count > 1]:
            raise TableError(f'{path} line {header.line}: two columns mean "{twice[0]}"; rename one')
        is_dcase = "event_label" in map(name_of, header.cells)
        table = Table(path, [name for name in columns if name], [], header.separator, is_dcase)
        rows = partial(_rows, table, header, columns)
        table.rows.extend(islice(rows(), _FIRST_ROWS))
        yield table, rows


def _rows(table: Table, header: _Header, columns: list[str]) -> Iterator[Row]:
    for line, cells in header.records():
        cells = [_cell_value(cell.strip()) for cell in cells]
        # Joined files repeat their header.
        if any(cells) and cells != header.cells and not _FOOTER.fullmatch(cells[0]):
            row = Row(line, dict(zip(columns, cells, strict=False)))
            if header.line and any(cells[len(columns) :]):
                raise table.error(row, f'more cells than columns; quote any cell that holds "{header.separator}"')
            if not (line == header.line + 1 and _gives_units(row)):
                yield row


def _gives_units(row: Row) -> bool:
    if _UNIT_OF_TIME.fullmatch(row["time"] or row["start"]):
        return True
    return row["path"] in ("", "-") and all(_UNIT.fullmatch(cell) for cell in row.cells.values())


def _cell_value(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


def _best_header(candidates: Iterable[_Header], headers: Headers) -> _Header | None:
    """The first with the columns of `headers[0]`; failing that, of the next. A title may hold one such word."""
    named = [(candidate, set(map(column_name, candidate.cells))) for candidate in candidates]
    return next((candidate for wanted in headers for candidate, columns in named if set(wanted) <= columns), None)


def _text_header(sheet: TextSheet, headers: Headers, headless: Sequence[str]) -> _Header | None:
    lines = list(islice(sheet.lines(), _TITLE_LINES))
    candidates = []
    for line, text in enumerate(lines, 1):
        # The separator that gives the most columns comes first, since a header may need only one.
        for separator in sorted(SEPARATORS, key=text.count, reverse=True):
            with suppress(csv.Error):
                cells = [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
                candidates.append(_Header(line, cells, separator, partial(sheet.records, separator, line, quoted=True)))
    header = _best_header(candidates, headers)
    if headless and _HEADLESS_ROW.match("".join(lines)) and (not header or _HEADLESS_ROW.match(lines[header.line - 1])):
        is_quoted = "".join(lines[:1]).startswith('"')  # to Audacity, a quote is part of the label
        return _Header(0, list(headless), "\t", partial(sheet.records, "\t", 0, quoted=is_quoted))
    return header


def _workbook_header(path: Path, sheets: list[CalamineSheet], headers: Headers) -> _Header | None:
    found = {}
    for sheet in sheets:
        records = islice(sheet_records(sheet), _TITLE_LINES)
        candidates = (_Header(line, cells, "", partial(sheet_records, sheet, line)) for line, cells in records)
        if header := _best_header(candidates, headers):
            found[sheet.name] = header
    best = _best_header(found.values(), headers)
    if best:
        wanted = next(columns for columns in headers if _best_header([best], [columns]))
        if len(alike := [name for name, header in found.items() if _best_header([header], [wanted])]) > 1:
            raise TableError(f"{path} has such a table on the sheets {' and '.join(alike)}; hide all but one")
    return best
