"""For a drive without a log: windows slid over all of it, and their findings merged."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import cast

from cabinsense.errors import AudioError, CabinsenseError
from cabinsense.result import NO_EVENT, EventResult, Result, Span
from cabinsense_tools.files.decoding import Gap, Piece, open_audio
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.files.segments import Cut, Cuts, OpenSink, Sink

WINDOW_SECONDS, HOP_SECONDS = 6.0, 5.5

Replayed = tuple[Entry, Result]


def sliding_cuts[SomeSink: Sink](drive: Entry, channel: int | None, open_sink: OpenSink[SomeSink]) -> Cuts[SomeSink]:
    """The windows of a whole drive, cut while it is decoded. They start afresh after any damage."""
    is_empty = True
    with open_audio(drive.file, channel, drive.raw) as audio:
        for kind, run in groupby(audio, type):
            is_empty = False
            if kind is Gap:
                yield from (AudioError(f"{drive.file}: {gap.text}") for gap in cast("Iterator[Gap]", run))
                continue
            for start, end, pieces in _windows(cast("Iterator[Piece]", run), audio.rate):
                entry = replace(drive, span=(start / audio.rate, end / audio.rate))
                cut = Cut(entry, start, end, open_sink(entry, audio.rate))
                for piece in pieces:
                    cut.feed(piece)
                yield cut.outcome()
        if is_empty:
            raise AudioError("the file holds no samples")


def _windows(pieces: Iterator[Piece], rate: int) -> Iterator[tuple[int, int, Iterable[Piece]]]:
    """Each window's first and last frame, and the pieces that hold it. The last window ends with the audio."""
    size, hop = round(WINDOW_SECONDS * rate), round(HOP_SECONDS * rate)
    first = next(pieces)
    recent: deque[Piece] = deque()
    start = covered = first.start
    for piece in chain([first], pieces):
        recent.append(piece)
        while start + size <= piece.end:
            covered = start + size
            yield start, covered, recent
            start += hop
        while recent[0].end <= piece.end - size:
            recent.popleft()
    if (end := recent[-1].end) > covered:
        yield max(first.start, end - size), end, recent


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
