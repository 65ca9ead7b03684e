"""The folder of `--results`: a file for each replayed drive, so that a run can resume, and a summary."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Self

from pydantic import BaseModel, model_validator

from cabinsense.errors import CabinsenseError
from cabinsense_tools.files.drives import logs_beside
from cabinsense_tools.files.outputs import replacing
from cabinsense_tools.replay.drive import Job
from cabinsense_tools.replay.sliding import Replayed

SUMMARY = "summary.json"
_DRIVES = "drives"
_SUMMARY_KEYS_0_2 = {"drives", "seconds", "labelled", "faults", "statuses", "events", "differences", "rates"}


class DriveResults(BaseModel):
    windows: list[Replayed] = []
    faults: list[str] = []

    @model_validator(mode="after")
    def _fill_causes(self) -> Self:
        """Version 0.2 stored no causes: they were the detected events."""
        for _, result in self.windows:
            if "causes" not in result.model_fields_set:
                result.causes = result.detected
        return self

    def name_drive(self, drive: Path) -> None:
        """Call the drive what the user called it, and not by the absolute path that the workers got."""
        self.windows = [(replace(entry, path=str(drive)), result) for entry, result in self.windows]
        for entry, result in self.windows:
            result.id = entry.id


def stored_path(folder: Path, job: Job) -> Path:
    """Named for all that the results depend on, so that a changed drive, log or job is replayed anew."""
    logs = [job.log.windows] if job.log.windows else logs_beside(job.drive)
    files = [file for file in (job.drive, *logs, *job.log.dbc) if file.exists()]
    stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    identity = repr((job, stamps, version("cabinsense")))
    return folder / _DRIVES / f"{job.drive.stem[:40]}-{hashlib.sha256(identity.encode()).hexdigest()[:20]}.json"


def store(path: Path, results: DriveResults) -> None:
    with suppress(ValueError), replacing(path) as draft:  # JSON cannot hold a file name that is not UTF-8
        draft.write_text(results.model_dump_json(), encoding="utf-8")


def read_stored(path: Path) -> DriveResults:
    try:
        return DriveResults.model_validate_json(path.read_bytes())
    except ValueError as error:
        raise CabinsenseError(f"{path} is damaged; replay its drive again") from error


def newest_stored(folder: Path, model: str) -> dict[Path, Path]:
    """For each drive in `folder`, the file that holds its newest results by the bundle named `model`."""
    newest = {}
    models = set()
    for path in sorted((folder / _DRIVES).glob("*.json"), key=lambda path: path.stat().st_mtime_ns):
        for entry, result in read_stored(path).windows[:1]:
            models.add(result.model)
            if result.model == model:
                newest[entry.file.absolute()] = path
    if not newest:
        others = f"; it has those of {', '.join(sorted(models))} (see --model)" if models else ""
        raise CabinsenseError(f"{folder} holds no results of the bundle {model}{others}")
    return dict(sorted(newest.items()))


def is_summary_of_0_2(path: Path) -> bool:
    """That version kept no checksums, so its summary is known by its keys."""
    try:
        return bool(json.loads(path.read_bytes()).keys() == _SUMMARY_KEYS_0_2)
    except OSError, ValueError, AttributeError:
        return False
