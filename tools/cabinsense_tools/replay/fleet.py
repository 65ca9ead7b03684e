"""Many drives: on all cores or on a Dask cluster, with each drive's results kept so that a run can resume."""

import os
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from cabinsense.bundle.reading import checksum, find_bundle
from cabinsense.detector import Detector
from cabinsense.errors import BundleError, CabinsenseError
from cabinsense.service.config import Config
from cabinsense_tools.progress import progress
from cabinsense_tools.replay.drive import Job, replay_drive
from cabinsense_tools.replay.stored import DriveResults, read_stored, store, stored_path
from cabinsense_tools.replay.workers import cluster_workers, local_workers


@dataclass(frozen=True)
class _WorkerJob(Job):
    """A job that means the same in any process: its paths are absolute, and its bundle is known by its content."""

    bundle_checksum: str = ""

    @property
    def detector(self) -> Detector:
        return _load_detector(self.config.model_dump_json(), self.bundle_checksum)


@lru_cache(maxsize=4)
def _load_detector(config_json: str, bundle_checksum: str) -> Detector:
    """A cluster's workers outlive a run, and the bundle in a folder may be replaced between two runs."""
    config = Config.model_validate_json(config_json)
    detector = Detector.load(config.model, config)
    if _bundle_checksum(detector) != bundle_checksum:
        raise BundleError(f"a worker found another bundle at {config.model or detector.name} than this run began with")
    return detector


def _bundle_checksum(detector: Detector) -> str:
    """The manifest holds the checksums of the bundle's other files."""
    return checksum(detector.bundle.manifest.model_dump_json().encode())


def _for_workers(job: Job, bundle_checksum: str) -> _WorkerJob:
    model = job.config.model
    if model and find_bundle(model) == Path(model):  # a folder, and not a shipped bundle's name
        model = str(Path(model).absolute())
    windows = job.log.windows and job.log.windows.absolute()
    return replace(
        _WorkerJob(**vars(job), bundle_checksum=bundle_checksum),
        drive=job.drive.absolute(),
        log=replace(job.log, windows=windows, dbc=tuple(path.absolute() for path in job.log.dbc)),
        config=job.config.overridden(model=model),
    )


def _replay(job: Job) -> DriveResults:
    results = DriveResults()
    for item in replay_drive(job):
        if isinstance(item, CabinsenseError):
            results.faults.append(str(item))
        else:
            results.windows.append(item)
    return results


def run_jobs(
    jobs: list[Job], folder: Path | None, scheduler: str | None, processes: int | None
) -> Generator[DriveResults]:
    """In the jobs' order. A drive that had faults is tried again by the next run. Closing this ends the workers."""
    configs = {job.config.model: job.config for job in jobs}
    checksums = {model: _bundle_checksum(Detector.load(model, config)) for model, config in configs.items()}
    sent = [_for_workers(job, checksums[job.config.model]) for job in jobs]
    paths = [folder and stored_path(folder, job) for job in sent]
    pending = [number for number, path in enumerate(paths) if not (path and path.exists())]
    processes = min(processes or os.process_cpu_count() or 1, len(pending)) or 1
    with cluster_workers(scheduler) if scheduler else local_workers(processes) as workers:
        futures = {number: workers.executor.submit(_replay, sent[number]) for number in pending}
        for number, path in enumerate(progress(paths, "drives")):
            results = _read_if_whole(path) if path and number not in futures else None
            if results is None:
                future = futures.pop(number, None) or workers.executor.submit(_replay, sent[number])
                results = workers.result(future)
                if path and not results.faults:
                    store(path, results)
            results.name_drive(jobs[number].drive)
            yield results


def _read_if_whole(path: Path) -> DriveResults | None:
    try:
        return read_stored(path)
    except CabinsenseError:
        return None
