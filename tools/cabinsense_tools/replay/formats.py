"""Replayed windows as lines: a table, JSON, CSV to be labelled, or labels for Audacity."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cabinsense.cli.display import ResultTable, printable
from cabinsense_tools.files.logs import GUESS_PREFIX, NOTE_SEPARATOR
from cabinsense_tools.files.tables import as_text
from cabinsense_tools.replay.columns import (
    KEY_COLUMNS,
    Cells,
    answer_cells,
    answer_columns,
    decision,
    given_cells,
    key_cells,
)
from cabinsense_tools.replay.sliding import Replayed

_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def json_lines(windows: Iterable[Replayed]) -> Iterator[str]:
    for entry, result in windows:
        fields = result.model_dump(mode="json") | {"path": entry.path, "log": given_cells(entry.cells)}
        yield json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace").decode()


def audacity_lines(windows: Iterable[Replayed]) -> Iterator[str]:
    """A label starts with its events, so that it becomes the truth once a person takes the prefix away."""
    for entry, result in windows:
        label = printable(decision(result) + _log_text(entry.cells))
        yield f"{result.start:.6f}\t{result.end:.6f}\t{GUESS_PREFIX}{label}"


def table_lines(windows: Iterable[Replayed], targets: list[str], drives: list[Path]) -> Iterator[str]:
    width = max(len(str(drive)) for drive in drives) + 1 if len(drives) > 1 else 0
    table = ResultTable(targets, width + 19)
    yield table.header()
    for entry, result in windows:
        name = f"{entry.path if width else '':{width}}{result.start:8.2f} – {result.end:.2f}"
        yield table.row(name, result) + printable(_log_text(entry.cells))


def _log_text(cells: Cells) -> str:
    pairs = ", ".join(f"{name}={text}" for name, text in given_cells(cells).items())
    return NOTE_SEPARATOR + pairs if pairs else ""


def csv_rows(windows: Iterable[Replayed], folder: Path | None) -> list[Cells]:
    """`events` holds only the log's truth. Paths count from `folder`, where the file is going, if that is known."""
    rows = []
    for entry, result in windows:
        path = os.path.relpath(entry.file.resolve(), folder.resolve()) if folder else str(entry.file.absolute())
        rows.append(key_cells(entry, path) | answer_cells(result))
    return rows


def csv_lines(rows: list[Cells], targets: list[str], more_columns: Iterable[str] = ()) -> Iterator[str]:
    used = (column for row in rows for column in row)
    columns = list(dict.fromkeys([*KEY_COLUMNS, *answer_columns(targets), *more_columns, *used]))
    yield _csv_line(columns)
    for row in rows:
        yield _csv_line([row.get(column, "") for column in columns])


def _csv_line(cells: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cell if _NEGATIVE_NUMBER.fullmatch(cell) else as_text(cell) for cell in cells)
    return line.getvalue().removesuffix("\r\n")
