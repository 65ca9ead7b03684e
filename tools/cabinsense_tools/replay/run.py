"""The `replay` command's work: from its options to jobs, and from their results to every output."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import click

from cabinsense.errors import CabinsenseError
from cabinsense.service.config import read_config
from cabinsense_tools.files.faults import Faults
from cabinsense_tools.files.logs import find_drives, logs_beside
from cabinsense_tools.files.options import InputOptions
from cabinsense_tools.files.outputs import check_outputs, write_text, writing
from cabinsense_tools.replay import formats
from cabinsense_tools.replay.drive import Job, replay_drive
from cabinsense_tools.replay.sliding import Replayed
from cabinsense_tools.replay.tally import Tally


@dataclass(frozen=True)
class Request:
    paths: tuple[Path, ...]
    reading: InputOptions
    model: str | None
    channel: int | None
    config_path: Path | None
    form: str
    out: Path | None
    report: Path | None
    with_audio: bool
    socket_path: Path | None
    real_time: bool
    results: Path | None
    compare: str | None
    jobs: int | None
    scheduler: str | None

    def check(self, drives: list[Path]) -> None:
        local = self.model or self.config_path or self.compare or self.results or self.scheduler
        for wrong, text in (
            (len(drives) > 1 and self.report, "--report takes one drive"),
            (len(drives) > 1 and self.form == "audacity", "Audacity's labels are for one drive"),
            (self.with_audio and not self.report, "--with-audio needs --report"),
            (self.real_time and not self.socket_path, "--real-time needs --socket"),
            (self.socket_path and local, "with --socket, the daemon's own model and configuration decide"),
            (self.out and self.out == self.report, "--out and --report name one file"),
        ):
            if wrong:
                raise click.UsageError(text)


def run(request: Request) -> None:
    drives = find_drives(request.paths)
    request.check(drives)
    logs = [log for drive in drives for log in logs_beside(drive)]
    summary_path = request.results and request.results / "summary.json"
    check_outputs(
        [request.out, request.report, summary_path], [*drives, *logs, request.reading.windows, request.config_path]
    )
    if request.report:
        from cabinsense_tools.replay.report import write_report  # a missing extra should show before the work

    config = read_config(request.config_path).overridden(model=request.model, channel=request.channel)
    log = request.reading
    template = Job(
        drives[0], log, config, bool(request.config_path), not request.compare, request.socket_path, request.real_time
    )
    targets, tally, kept = template.targets, Tally(drives=len(drives)), list[Replayed]()

    with Faults() as faults:

        def counted() -> Iterator[Replayed]:
            for window in faults.report_errors(
                _replay(request, [replace(template, drive=drive) for drive in drives], tally)
            ):
                tally.add(*window)
                kept.extend([window] if request.report else [])
                yield window

        _emit(_lines(request, counted(), targets, drives), request.out, faults)
        tally.faults = faults.count
        if len(drives) > 1 or request.compare or request.results:
            click.echo(f"\n{tally.text()}", err=request.form != "table" and not request.out)
        if summary_path:
            write_text(summary_path, tally.model_dump_json(indent=1) + "\n", failed=lambda: faults.count)
        if request.report and (kept or not faults.count):
            write_report(request.report, drives[0], kept, tally, template.channel, request.with_audio)


def _replay(request: Request, jobs: list[Job], tally: Tally) -> Iterator[Replayed | CabinsenseError]:
    in_pool = len(jobs) > 1 and request.jobs != 1 and not request.socket_path
    if not (in_pool or request.results or request.scheduler or request.compare):
        for job in jobs:
            yield from replay_drive(job)
        return
    from cabinsense_tools.replay.fleet import run_jobs

    if request.compare:
        other = jobs[0].config.overridden(model=request.compare)
        replace(jobs[0], config=other).detector  # noqa: B018 (a bad bundle is one error, not one for each drive)
        jobs = [twin for job in jobs for twin in (job, replace(job, config=other))]
    outcomes = run_jobs(jobs, request.results, request.scheduler, request.jobs)
    for outcome in outcomes:
        yield from outcome.items()
        if request.compare:
            others = {entry.span: result for entry, result in next(outcomes).windows}
            for entry, result in outcome.windows:
                if entry.span in others:
                    tally.compare(entry, result, others[entry.span])


def _lines(request: Request, windows: Iterable[Replayed], targets: list[str], drives: list[Path]) -> Iterator[str]:
    if request.form == "table":
        return formats.table_lines(windows, targets, drives)
    if request.form == "csv":
        return formats.csv_lines(windows, targets, request.out and request.out.parent)
    return formats.json_lines(windows) if request.form == "json" else formats.audacity_lines(windows)


def _emit(lines: Iterable[str], out: Path | None, faults: Faults) -> None:
    if not out:
        for line in lines:
            click.echo(line)
        return
    with writing(out, failed=lambda: faults.count) as file:
        file.writelines(f"{line}\n" for line in lines)
