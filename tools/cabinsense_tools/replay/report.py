"""Replayed drives as one page, in which the windows can be looked at, heard and labelled."""

from collections.abc import Callable, Iterator
from pathlib import Path

from cabinsense.result import NO_EVENT, Result
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.files.segments import recordings
from cabinsense_tools.pages import COLOURS, write_page
from cabinsense_tools.progress import progress
from cabinsense_tools.replay.causes import causes_of
from cabinsense_tools.replay.columns import Cells, given_cells
from cabinsense_tools.replay.drive import Job
from cabinsense_tools.replay.labels import LabelFile
from cabinsense_tools.replay.media import sound_url, spectrogram_url
from cabinsense_tools.replay.sliding import Replayed
from cabinsense_tools.replay.tally import Tally


def write_report(
    path: Path,
    job: Job,
    windows: list[Replayed],
    tally: Tally,
    failed: Callable[[Entry], bool | None],
    labels: LabelFile | None,
    with_audio: bool,
) -> None:
    """`failed` says whether the recogniser failed on a window. templates/replay.js reads what is put together here."""
    files = {entry.path: entry.file for entry, _ in windows}
    drive_numbers = {name: number for number, name in enumerate(files)}
    targets = [] if job.socket else job.detector.targets
    thresholds = {target.name: target.threshold for target in targets}
    data = {
        "events": list(tally.events) or [name for name in job.targets if name != NO_EVENT],
        "colours": COLOURS,
        "drives": [
            {"name": name, "path": str(file.resolve()), "size": file.stat().st_size} for name, file in files.items()
        ],
        "windows": [
            _window(entry, result, thresholds) | {"drive": drive_numbers[entry.path], "failed": failed(entry)}
            for entry, result in windows
        ],
        "otherRows": [list(_placed(row, labels.path.parent).items()) for row in labels.other_rows()] if labels else [],
    }
    write_page(
        path,
        "replay.html",
        bool(tally.faults),
        title=next(iter(files.values())).name if len(files) == 1 else f"{len(files)} drives",
        model=windows[0][1].model if windows else "",
        tally=tally,
        with_audio=with_audio,
        data=data,
        media=_media(windows, job, with_audio),
    )


def _window(entry: Entry, result: Result, thresholds: dict[str, float]) -> dict[str, object]:
    events = {name: event for name, event in result.events.items() if name != NO_EVENT}
    margins = [abs(event.score - thresholds.get(name, 0)) for name, event in events.items()]
    return {
        "start": result.start,
        "end": result.end,
        "status": result.status,
        "flags": result.flags,
        "explanation": result.explanation,
        "causes": causes_of(result),
        "command": result.command and result.command.model_dump(),
        "detected": [[name, events[name].level_db, events[name].spans] for name in result.detected],
        "scores": [round(event.score, 2) for event in events.values()],
        "margin": round(min(margins), 3) if margins else None,
        "cells": list((given_cells(entry.cells) | {"events": "+".join(sorted(entry.events))}).items()),
    }


def _placed(row: Cells, folder: Path) -> Cells:
    """The browser saves the key wherever it likes, so its paths are absolute."""
    file = folder / row.get("path", "").replace("\\", "/")
    return {"path": str(file.resolve()), "start": row.get("start", ""), "end": row.get("end", "")} | given_cells(row)


def _media(windows: list[Replayed], job: Job, with_audio: bool) -> Iterator[tuple[int, str, str]]:
    """Each window's number, spectrogram and sound. They are made as the page is written, and are not kept."""
    numbers = {id(entry): number for number, (entry, _) in enumerate(windows)}
    audio = recordings([entry for entry, _ in windows], job.channel)
    for entry, samples in progress(audio, "spectrograms", len(windows)):
        yield numbers[id(entry)], spectrogram_url(samples), sound_url(samples) if with_audio else ""
