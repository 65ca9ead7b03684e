"""Parts of a list of sources, for experiments that hold people or clips out."""

import csv
import zlib
from collections.abc import Iterable
from pathlib import Path

from cabinsense_tools.files.tables import Row, Table


def is_held_out(row: Row, one_in: int) -> bool:
    """The same for all clips of a group, in every run."""
    return zlib.crc32(row["group"].encode()) % one_in == 0


def write_rows(path: Path, table: Table, rows: Iterable[Row]) -> Path:
    """With absolute paths, so that the new table may lie anywhere."""
    cells = [row.cells | {"path": str(table.file(row).resolve())} for row in rows]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(cells[0]))
        writer.writeheader()
        writer.writerows(cells)
    return path
