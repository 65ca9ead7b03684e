"""Train the recipe `age-gender` on the speech in a list of sources, and score it on held-out speakers.

usage: python experiments/age_gender.py SOURCES.csv WORK_FOLDER
"""

import sys
from pathlib import Path

from splits import is_held_out, write_rows

from cabinsense_tools.cli import main
from cabinsense_tools.files.tables import Row
from cabinsense_tools.mixing.sources import read_sources

OLDEST_CHILD, YOUNGEST_ADULT = 13, 18


def label(row: Row) -> str | None:
    """None for teenagers, and where the sex is unknown. A speaker with no age counts as an adult."""
    age = int(row["age"]) if row["age"].isdigit() else 15 if row["age"] == "teens" else YOUNGEST_ADULT
    if age <= OLDEST_CHILD:
        return "child"
    return {"f": "woman", "m": "man"}.get(row["sex"]) if age >= YOUNGEST_ADULT else None


def run(sources: Path, work: Path) -> None:
    table = read_sources(sources)
    speech = [(row, label(row)) for row in table.rows if row["kind"] == "speech"]
    rows = [Row(row.line, row.cells | {"events": events, "speaker": row["group"]}) for row, events in speech if events]
    work.mkdir(parents=True)
    train = write_rows(work / "train.csv", table, (row for row in rows if not is_held_out(row, 4)))
    test = write_rows(work / "test.csv", table, (row for row in rows if is_held_out(row, 4)))
    main(["train", "age-gender", str(train), "--out", str(work / "bundle")], standalone_mode=False)
    main(["evaluate", str(test), "--model", str(work / "bundle"), "--by", "source"])


if __name__ == "__main__":
    run(*map(Path, sys.argv[1:]))
