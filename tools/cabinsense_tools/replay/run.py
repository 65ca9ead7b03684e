"""The `replay` command's work: from its options to jobs, and from their results to every output."""

import signal
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import click

from cabinsense.cli.display import printable
from cabinsense.errors import CabinsenseError
from cabinsense.service.config import read_config
from cabinsense_tools.files.decoding import STDIN
from cabinsense_tools.files.drives import find_drives, logs_beside
from cabinsense_tools.files.faults import Faults
from cabinsense_tools.files.options import InputOptions
from cabinsense_tools.files.outputs import check_outputs, refuse_inputs, write_text, writing
from cabinsense_tools.replay import formats, stored
from cabinsense_tools.replay.causes import CauseCounter
from cabinsense_tools.replay.drive import Job, replay_drive
from cabinsense_tools.replay.labels import LabelFile
from cabinsense_tools.replay.sliding import Replayed
from cabinsense_tools.replay.tally import Tally

Outcomes = Generator[Replayed | CabinsenseError]


@dataclass(frozen=True)
class Request:
    paths: tuple[Path, ...]
    reading: InputOptions
    model: str | None
    channel: int | None
    reference_channel: int | None
    config_path: Path | None
    form: str
    out: Path | None
    report: Path | None
    with_audio: bool
    socket_path: Path | None
    real_time: bool
    results: Path | None
    by: tuple[str, ...]
    recognised: str | None
    compare: str | None
    jobs: int | None
    scheduler: str | None

    @property
    def needs_workers(self) -> bool:
        return bool(self.compare or self.results or self.scheduler)

    def check(self, drives: list[Path]) -> None:
        decides_locally = self.model or self.config_path or self.needs_workers
        rereads = self.report or self.needs_workers or len(drives) > 1
        for wrong, text in (
            (not self.paths and not self.results, "name drives or folders, or stored results with --results"),
            (not self.paths and (self.compare or self.scheduler), "--compare and --scheduler need drives"),
            (len(drives) > 1 and self.form == "audacity", "Audacity's labels are for one drive"),
            (
                STDIN in drives and rereads,
                "the standard input can be read only once, and by this process; save it first",
            ),
            (self.with_audio and not self.report, "--with-audio needs --report"),
            (self.real_time and not self.socket_path, "--real-time needs --socket"),
            (self.socket_path and decides_locally, "with --socket, the daemon's own model and configuration decide"),
            (
                self.out and self.report and self.out.resolve() == self.report.resolve(),
                "--out and --report name one file",
            ),
        ):
            if wrong:
                raise click.UsageError(text)


def run(request: Request) -> None:
    drives = find_drives(request.paths)
    request.check(drives)
    if request.report:
        from cabinsense_tools.replay.report import write_report  # a missing extra should show before the work

    config = read_config(request.config_path).overridden(
        model=request.model, channel=request.channel, reference_channel=request.reference_channel
    )
    job = Job(
        drive=Path(),
        log=replace(request.reading, verdict=request.recognised),
        config=config,
        car_timing=bool(request.config_path),
        merge=not request.compare,
        socket=request.socket_path,
        real_time=request.real_time,
    )
    targets = job.targets
    tally = Tally()
    if request.results and not drives:
        files = stored.newest_stored(request.results, job.detector.name)
        drives = list(files)
        request.check(drives)
        outcomes = _read_stored(files.values())
    else:
        outcomes = _replay(request, [replace(job, drive=drive) for drive in drives], tally)
    summary_path = request.results / stored.SUMMARY if request.results and request.paths else None
    labels = _check_outputs(request, drives, summary_path, targets)
    causes = CauseCounter(request.by, request.recognised)
    reported: list[Replayed] = []

    def counted(windows: Iterable[Replayed]) -> Iterator[Replayed]:
        for entry, result in windows:
            entry = labels.labelled(entry) if labels else entry
            tally.add(entry, result)
            causes.add(entry, result)
            if request.report:
                reported.append((entry, result))
            yield entry, result

    with _exit_on_sigterm(), Faults() as faults, closing(outcomes):
        lines = _lines(request, counted(faults.report_errors(outcomes)), targets, drives, labels)
        _write_lines(lines, request.out, faults, labels)
        tally.drives, tally.faults = len(drives), faults.count
        tally.causes, tally.splits = causes.overall(), causes.splits()
        for warning in tally.warnings():
            click.echo(f"warning: {printable(warning)}", err=True)
        for error in causes.errors():
            faults.report(error)
        if len(drives) > 1 or request.compare or request.results or request.by or request.recognised:
            click.echo(f"\n{tally.text()}", err=request.form != "table" and not request.out)
        if summary_path:
            _write_summary(summary_path, tally)
        if request.report and (reported or not tally.faults):
            write_report(request.report, job, reported, tally, causes.failed, labels, request.with_audio)


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Leave through the `with` blocks, which remove drafts and end workers."""
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _check_outputs(
    request: Request, drives: list[Path], summary_path: Path | None, targets: list[str]
) -> LabelFile | None:
    """Returns the file of `--out` if it is a key that a person has worked on."""
    logs = [log for drive in drives for log in logs_beside(drive)]
    inputs = [*drives, *logs, request.reading.windows, *request.reading.dbc, request.config_path]
    refuse_inputs([request.out, request.report, summary_path], inputs)
    check_outputs([request.report])
    if summary_path and not stored.is_summary_of_0_2(summary_path):
        check_outputs([summary_path])
    try:
        check_outputs([request.out])
    except CabinsenseError as refusal:
        if not (request.form == "csv" and request.out and request.out.is_file()):
            raise
        try:
            return LabelFile(request.out, targets)
        except CabinsenseError as error:
            raise CabinsenseError(f"cannot add to {request.out}, which is left as it is: {error}") from refusal
    return None


def _read_stored(files: Iterable[Path]) -> Outcomes:
    for file in files:
        yield from stored.read_stored(file).windows


def _replay(request: Request, jobs: list[Job], tally: Tally) -> Outcomes:
    in_parallel = len(jobs) > 1 and request.jobs != 1 and not request.socket_path
    if not (in_parallel or request.needs_workers):
        for job in jobs:
            yield from replay_drive(job)
        return
    from cabinsense_tools.replay.fleet import run_jobs

    if request.compare:
        other = jobs[0].config.overridden(model=request.compare)
        jobs = [twin for job in jobs for twin in (job, replace(job, config=other))]
    with closing(run_jobs(jobs, request.results, request.scheduler, request.jobs)) as drives:
        for drive in drives:
            yield from map(CabinsenseError, drive.faults)
            yield from drive.windows
            if request.compare:
                compared = next(drives)
                yield from (CabinsenseError(fault) for fault in compared.faults if fault not in drive.faults)
                others = {entry.span: result for entry, result in compared.windows}
                for entry, result in drive.windows:
                    if entry.span in others:
                        tally.compare(entry, result, others[entry.span])


def _lines(
    request: Request, windows: Iterable[Replayed], targets: list[str], drives: list[Path], labels: LabelFile | None
) -> Iterator[str]:
    if request.form == "table":
        return formats.table_lines(windows, targets, drives)
    if request.form == "json":
        return formats.json_lines(windows)
    if request.form == "audacity":
        return formats.audacity_lines(windows)
    rows = formats.csv_rows(windows, request.out and request.out.parent)
    if labels:
        return formats.csv_lines(rows + labels.other_rows(), targets, labels.columns)
    return formats.csv_lines(rows, targets)


def _write_lines(lines: Iterable[str], out: Path | None, faults: Faults, labels: LabelFile | None) -> None:
    if not out:
        for line in lines:
            click.echo(line)
        return
    # A key keeps all its rows, so it loses nothing if some drives failed.
    with writing(out, merged=bool(labels), failed=lambda: faults.count and not labels) as file:
        file.writelines(f"{line}\n" for line in lines)
        if labels and (copy := labels.prepare_to_replace()):
            click.echo(printable(f"{out} had text outside its columns, which is kept in {copy}"), err=True)
    if labels:
        click.echo(printable(f"{out} keeps its labels, and has {labels.added} new windows"), err=True)


def _write_summary(path: Path, tally: Tally) -> None:
    if stored.is_summary_of_0_2(path) and not tally.faults:
        path.write_bytes(b"")  # an empty file may be replaced
    write_text(path, tally.model_dump_json(indent=1) + "\n", failed=lambda: tally.faults)
