"""Replaying one drive. The same function runs at the desk, in a pool of processes, and on a cluster."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from cabinsense.detector import Detector
from cabinsense.errors import AudioError, CabinsenseError
from cabinsense.pipeline.channels import highest_channel
from cabinsense.protocol.client import Client
from cabinsense.result import Result
from cabinsense.service.config import Config
from cabinsense.settings import WindowOptions
from cabinsense_tools.files.audio import to_pcm
from cabinsense_tools.files.decoding import Block
from cabinsense_tools.files.drives import find_log
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.files.logs import read_log
from cabinsense_tools.files.options import InputOptions
from cabinsense_tools.files.segments import (
    Cuts,
    OpenSink,
    OutsideError,
    Sink,
    cut_entries,
    score_cuts,
    window_opener,
)
from cabinsense_tools.replay.sliding import Replayed, merged, sliding_cuts

_REAL_TIME_CHUNK_SECONDS = 0.02


@dataclass(frozen=True)
class Job:
    drive: Path
    log: InputOptions
    config: Config  # its model, decisions and channels apply
    car_timing: bool = False  # and with this, its pre-roll and window limit too
    merge: bool = True
    socket: Path | None = None
    real_time: bool = False

    @property
    def channel(self) -> int | None:
        return self.config.microphone.channel

    @property
    def reference_channel(self) -> int | None:
        return self.config.microphone.reference_channel

    @property
    def highest_channel(self) -> int:
        return highest_channel(self.channel, self.reference_channel)

    @property
    def detector(self) -> Detector:
        return _detector(self.config.model_dump_json())

    @property
    def targets(self) -> list[str]:
        if not self.socket:
            return [target.name for target in self.detector.targets]
        with Client(self.socket) as client:
            return client.describe().targets


@cache
def _detector(config_json: str) -> Detector:
    config = Config.model_validate_json(config_json)
    return Detector.load(config.model, config)


def replay_drive(job: Job) -> Iterator[Replayed | CabinsenseError]:
    try:
        if not (log := find_log(job.drive, job.log)):
            results = _results(job, None)
            yield from merged(results) if job.merge else results
            return
        entries = []
        for entry in read_log(job.drive, log, job.log, job.targets, job.channel):
            if isinstance(entry, CabinsenseError):
                yield entry
            else:
                entries.append(_as_the_car_hears(entry, job.config) if job.car_timing else entry)
        if not entries:
            raise CabinsenseError(f"{log} gives no windows; without a log, all of {job.drive.name} is searched")
        outside = 0
        for item in _results(job, entries):
            outside += isinstance(item, OutsideError)
            yield item
        if 2 * outside > len(entries) and job.log.clock_offset != "auto":
            raise CabinsenseError(f"most windows of {log} lie outside {job.drive.name}; try --clock-offset auto")
    except CabinsenseError as error:
        yield error


def _as_the_car_hears(entry: Entry, config: Config) -> Entry:
    assert entry.span
    start, end = entry.span
    early = start if start < 0 else max(0, round(start - config.microphone.pre_roll, 6))
    return replace(entry, span=(early, min(end, start + config.max_window)), cut_short=end > start + config.max_window)


def _results(job: Job, entries: list[Entry] | None) -> Iterator[Replayed | CabinsenseError]:
    """Without `entries`, windows slide over the whole drive."""
    options: WindowOptions = {"has_command": False} if entries is None else {}

    def cuts[SomeSink: Sink](open_sink: OpenSink[SomeSink]) -> Cuts[SomeSink]:
        if entries is not None:
            return cut_entries(entries, job.highest_channel, open_sink)
        drive = Entry(Path(), str(job.drive), raw=job.log.raw_format_of(job.drive))
        return sliding_cuts(drive, job.highest_channel, open_sink)

    try:
        if not job.socket:
            for scored in score_cuts(cuts(window_opener(job.detector, job.channel, job.reference_channel, **options))):
                yield scored if isinstance(scored, AudioError) else (scored.entry, scored.result)
            return
        for cut in cuts(lambda entry, rate: _Upload(job, entry, rate, options)):
            yield cut if isinstance(cut, AudioError) else (cut[0], cut[0].placed(cut[1].finish()))
    except AudioError as error:
        yield error  # as an item, so that the findings before it are still merged and shown


class _Upload:
    """One window on a connection of its own, since windows may overlap."""

    def __init__(self, job: Job, entry: Entry, rate: int, options: WindowOptions) -> None:
        self._job, self._id, self._rate, self._options = job, entry.id, rate, options
        self._client = Client(job.socket)
        self._due: float | None = None

    def _begin(self, channels: int) -> float:
        if self._due is None:
            job = self._job
            self._client.start_audio(
                self._rate,
                channels,
                id=self._id,
                channel=job.channel,
                reference_channel=job.reference_channel,
                **self._options,
            )
            self._due = time.monotonic()
        return self._due

    def push(self, chunk: Block) -> None:
        self._due, pcm = self._begin(chunk.shape[1]), to_pcm(chunk)
        step = round(_REAL_TIME_CHUNK_SECONDS * self._rate) if self._job.real_time else len(pcm)
        for start in range(0, len(pcm), step):
            part = pcm[start : start + step]
            self._due += len(part) / self._rate * self._job.real_time
            time.sleep(max(0, self._due - time.monotonic()))
            self._client.send(part)

    def finish(self) -> Result:
        with self._client:
            self._begin(self._job.highest_channel + 1)
            return self._client.stop()
