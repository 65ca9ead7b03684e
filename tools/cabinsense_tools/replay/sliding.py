"""For a drive without a log: windows slid over all of it, and their findings merged."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cabinsense.errors import CabinsenseError
from cabinsense.result import NO_EVENT, EventResult, Result, Span
from cabinsense_tools.files.audio import open_audio
from cabinsense_tools.files.keys import Entry

WINDOW_SECONDS, HOP_SECONDS = 6.0, 5.5

Replayed = tuple[Entry, Result]


def sliding_entries(drive: Path, channel: int | None) -> list[Entry]:
    with open_audio(drive, channel) as audio:
        length = audio.frames / audio.samplerate
    if not length:
        raise CabinsenseError(f"{drive}: the file holds no samples")
    last = max(0.0, length - WINDOW_SECONDS)
    starts = [*np.arange(0, last, HOP_SECONDS).tolist(), last]
    return [Entry(Path(), str(drive), (start, min(start + WINDOW_SECONDS, length))) for start in starts]


def merged(windows: Iterable[Replayed | CabinsenseError]) -> Iterator[Replayed | CabinsenseError]:
    """One result for each run of overlapping windows that found the same events, or had no answer."""
    run: list[Replayed] = []
    for window in windows:
        if isinstance(window, CabinsenseError):
            yield window
            continue
        result = window[1]
        if run and not _continues(run[-1][1], result):
            yield _join(run)
            run = []
        if result.detected or result.status != "ok":
            run.append(window)
    if run:
        yield _join(run)


def _continues(earlier: Result, later: Result) -> bool:
    alike = earlier.status == later.status and set(earlier.detected) == set(later.detected)
    return alike and (later.start or 0) <= (earlier.end or 0)


def _union(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            earlier = joined.pop()
            start, end = earlier[0], max(earlier[1], end)
        joined.append((round(start, 2), round(end, 2)))
    return joined


def _join(run: list[Replayed]) -> Replayed:
    results = [result for _, result in run]
    start, end = results[0].start or 0, results[-1].end or 0
    events = {}
    for name, first in results[0].events.items():
        shifts = (((result.start or 0) - start, result.events[name].spans) for result in results)
        events[name] = EventResult(
            detected=first.detected,
            score=(min if name == NO_EVENT else max)(result.events[name].score for result in results),
            spans=_union((shift + a, shift + b) for shift, spans in shifts for a, b in spans),
        )
    entry = replace(run[0][0], span=(start, end))
    flags = sorted({flag for result in results for flag in result.flags})
    changes = {"id": entry.id, "duration": round(end - start, 6), "flags": flags, "events": events}
    return entry, entry.placed(results[0].model_copy(update=changes))
