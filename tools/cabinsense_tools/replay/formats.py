"""Replayed windows as lines: a table, JSON, CSV to be labelled, or labels for Audacity."""

import csv
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from cabinsense.cli.display import ResultTable, printable
from cabinsense.result import NO_EVENT, Result
from cabinsense_tools.files.logs import GUESS_PREFIX
from cabinsense_tools.files.tables import as_text
from cabinsense_tools.replay.sliding import Replayed


def _decision(result: Result) -> str:
    return ("+".join(result.detected) or NO_EVENT) if result.status == "ok" else result.status


def json_lines(windows: Iterable[Replayed]) -> Iterator[str]:
    return (result.model_dump_json() for _, result in windows)


def audacity_lines(windows: Iterable[Replayed]) -> Iterator[str]:
    return (
        f"{result.start:.6f}\t{result.end:.6f}\t{GUESS_PREFIX}{printable(_decision(result))}" for _, result in windows
    )


def table_lines(windows: Iterable[Replayed], targets: list[str], drives: list[Path]) -> Iterator[str]:
    width = max(len(str(drive)) for drive in drives) + 1 if len(drives) > 1 else 0
    table = ResultTable(targets, width + 19)
    yield table.header()
    for entry, result in windows:
        yield table.row(f"{entry.path if width else '':{width}}{result.start:8.2f} – {result.end:.2f}", result)


def csv_lines(windows: Iterable[Replayed], targets: list[str], folder: Path | None) -> Iterator[str]:
    """`events` holds only the log's truth. Paths count from `folder`, where the file is going, if that is known."""
    copied = ["speaker", "id"]
    header = ["path", "start", "end", "events", *copied, "detected", "explanation", "flags"]
    yield _csv_line([*header, *(f"score_{target}" for target in targets)])
    for entry, result in windows:
        file = entry.file.absolute()
        path = os.path.relpath(file.resolve(), folder.resolve()) if folder else str(file)
        texts = ["+".join(sorted(entry.events)), *(entry.cells.get(column, "") for column in copied)]
        texts += [_decision(result), result.explanation or "", "+".join(result.flags)]
        scores = [f"{result.events[target].score:.4f}" if result.events else "" for target in targets]
        yield _csv_line([as_text(path), f"{result.start:.6f}", f"{result.end:.6f}", *map(as_text, texts), *scores])


def _csv_line(cells: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
