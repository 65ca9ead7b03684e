"""Many drives: on all cores or on a Dask cluster, with each drive's results kept so that a run can resume."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

from pydantic import BaseModel

from cabinsense.errors import CabinsenseError
from cabinsense_tools.files.logs import logs_beside
from cabinsense_tools.files.outputs import replacing
from cabinsense_tools.progress import progress
from cabinsense_tools.replay.drive import Job, replay_drive
from cabinsense_tools.replay.sliding import Replayed


class Outcome(BaseModel):
    windows: list[Replayed] = []
    faults: list[str] = []

    def items(self) -> list[Replayed | CabinsenseError]:
        return [*map(CabinsenseError, self.faults), *self.windows]


def _run(job: Job) -> Outcome:
    outcome = Outcome()
    for item in replay_drive(job):
        if isinstance(item, CabinsenseError):
            outcome.faults.append(str(item))
        else:
            outcome.windows.append(item)
    return outcome


def _stored_at(folder: Path, job: Job) -> Path:
    """Named for all that the results depend on, so that a changed drive, log or bundle is replayed anew."""
    files = [job.drive, *([job.log.windows] if job.log.windows else logs_beside(job.drive))]
    stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
    causes = repr((job, stamps, job.detector.bundle.manifest, version("cabinsense")))
    return folder / "drives" / f"{job.drive.stem[:40]}-{hashlib.sha256(causes.encode()).hexdigest()[:20]}.json"


@contextmanager
def _executor(scheduler: str | None, workers: int) -> Iterator[Executor]:
    if scheduler:
        from distributed import Client

        with Client(scheduler) as cluster:
            yield cluster.get_executor(pure=False)
        return
    pool = ProcessPoolExecutor(workers, get_context("spawn"))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def run_jobs(jobs: list[Job], folder: Path | None, scheduler: str | None, workers: int | None) -> Iterator[Outcome]:
    """In the jobs' order. A drive that had faults is tried again by the next run."""
    paths = [folder and _stored_at(folder, job) for job in jobs]
    pending = [number for number, path in enumerate(paths) if not (path and path.exists())]
    with _executor(scheduler, max(1, min(workers or len(os.sched_getaffinity(0)), len(pending)))) as executor:
        futures = {number: executor.submit(_run, jobs[number]) for number in pending}
        for number, path in enumerate(progress(paths, "drives")):
            outcome = None
            if number in futures:
                outcome = futures.pop(number).result()
            elif path:
                with suppress(ValueError):  # damaged since
                    yield Outcome.model_validate_json(path.read_bytes())
                    continue
            outcome = outcome or _run(jobs[number])
            if path and not outcome.faults:
                with suppress(ValueError), replacing(path) as draft:  # a file name that JSON cannot hold
                    draft.write_text(outcome.model_dump_json(), encoding="utf-8")
            yield outcome
