"""The cells of a file as text, line by line: from separated text in any of Excel's encodings, or from a workbook."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO

import charset_normalizer
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from cabinsense.errors import CabinsenseError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_BYTES = 1 << 30  # of what is held in memory whole
MAX_WORKBOOK_BYTES = 1 << 28  # unzipped
MAX_LINE_LENGTH = 1 << 20
SEPARATORS = "\t;,|"

_ENCODINGS = ["utf_16", "utf_8", "cp1252"]  # the strictest first, since any text at all can pass for the last
_SAMPLE_BYTES = 1 << 23
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Record = tuple[int, list[str]]  # a line's number and its cells


class TableError(CabinsenseError):
    """A table, or one of its rows, that cannot be understood."""


@dataclass(frozen=True)
class TextSheet:
    path: Path
    file: TextIO

    def lines(self) -> Iterator[str]:
        """From the start, each time."""
        self.file.seek(0)
        for number, line in enumerate(iter(partial(self.file.readline, MAX_LINE_LENGTH), ""), 1):
            if len(line) == MAX_LINE_LENGTH:
                raise TableError(f"{self.path} line {number} is longer than the limit of {MAX_LINE_LENGTH} characters")
            yield line.removeprefix("\ufeff") if number == 1 else line

    def records(self, separator: str, after_line: int, quoted: bool) -> Iterator[Record]:
        of_record: list[str] = []

        def remembered_lines() -> Iterator[str]:
            for number, line in enumerate(self.lines(), 1):
                if number > after_line:
                    of_record.append(line)
                    yield line

        quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        reader: Callable[..., Iterator[list[str]]] = partial(csv.reader, delimiter=separator, skipinitialspace=True)
        line = after_line + 1
        try:
            for cells in reader(remembered_lines(), quoting=quoting):
                if len(of_record) > 1:  # a cell with line breaks, or a stray quote that has swallowed rows
                    next(reader(of_record, strict=True))
                yield line, cells
                line += len(of_record)
                of_record.clear()
        except csv.Error as error:
            cause = "a quote is opened and not closed" if len(of_record) > 1 else error
            raise TableError(f"{self.path} line {line}: {cause}") from error


@contextmanager
def open_sheets(path: Path) -> Iterator[TextSheet | list[CalamineSheet]]:
    """A text file, or the visible sheets of a workbook. Errors in reading come out as TableError."""
    try:
        with path.open("rb") as opened:
            file = opened if opened.seekable() else io.BytesIO(opened.read(MAX_BYTES + 1))  # a pipe
            if isinstance(file, io.BytesIO):
                check_size(path, len(file.getbuffer()))
            sample = file.read(_SAMPLE_BYTES)
            file.seek(0)
            if sample.startswith(_WORKBOOK_STARTS):
                yield _visible_sheets(path, file)
                return
            with io.TextIOWrapper(file, _encoding(path, sample)) as text:
                yield TextSheet(path, text)
    except OSError as error:
        raise TableError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise TableError(f'{path} changes its encoding part of the way through; save it as "CSV UTF-8"') from error
    except (CalamineError, zipfile.BadZipFile) as error:
        raise TableError(f"{path} cannot be read as a workbook: {error}") from error


def check_size(path: Path, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise TableError(f"{path} is larger than the limit of {limit >> 20} MiB")


def _encoding(path: Path, sample: bytes) -> str:
    if len(sample) == _SAMPLE_BYTES:
        sample = sample.rpartition(b"\n")[0]  # not within a character
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    possible = [name for match in matches for name in match.could_be_from_charset]
    if not possible:
        raise TableError(f"{path} is neither a workbook nor text in UTF-8, UTF-16 or Windows-1252")
    return min(possible, key=_ENCODINGS.index)


def _visible_sheets(path: Path, file: BinaryIO) -> list[CalamineSheet]:
    if zipfile.is_zipfile(file):
        check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()), MAX_WORKBOOK_BYTES)
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    return [
        book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def sheet_records(sheet: CalamineSheet, after_line: int = 0) -> Iterator[Record]:
    for line, cells in enumerate(sheet.iter_rows() if sheet.height else [], 1):
        if line > after_line:
            yield line, [_cell_text(cell) for cell in cells]


def _cell_text(cell: object) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def read_text(path: Path) -> str:
    with open_sheets(path) as sheet:
        check_size(path, path.stat().st_size)
        if not isinstance(sheet, TextSheet):
            raise TableError(f"{path} is a workbook, not text")
        return sheet.file.read().removeprefix("\ufeff")
