"""Windows from audio files, through the same pipeline as the daemon's."""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, Unpack

from cabinsense.detector import Detector
from cabinsense.errors import AudioError
from cabinsense.kernels.arrays import Samples
from cabinsense.pipeline.channels import highest_channel
from cabinsense.result import Result
from cabinsense.settings import WindowOptions
from cabinsense.window import Window
from cabinsense_tools.files.audio import Recording
from cabinsense_tools.files.decoding import Block, Decoder, Gap, Piece, open_audio
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.progress import progress

_OVERHANG_SECONDS = 0.05  # by which a window may pass either end of its file: logs round, and codecs pad or trim


class DamageNotice(AudioError):
    """Names a gap in a file. Each window that the gap touches gets an error of its own."""


class OutsideError(AudioError):
    """A window that begins before its file does, or ends after it."""


class Sink(Protocol):
    def push(self, chunk: Block, /) -> None: ...


type OpenSink[SomeSink] = Callable[[Entry, int], SomeSink]  # gets the window and its rate
type Cuts[SomeSink] = Iterator[tuple[Entry, SomeSink] | AudioError]  # each window with a sink that had all its audio


@dataclass
class Cut[SomeSink: Sink]:
    """A window that is being fed, from frame `start` to frame `end` of its file."""

    entry: Entry
    start: int
    end: int
    sink: SomeSink
    error: AudioError | None = None

    def feed(self, piece: Piece | Gap) -> None:
        if self.error or piece.end <= self.start or self.end <= piece.start:
            return
        if isinstance(piece, Gap):
            self.error = AudioError(piece.text)
            return
        try:
            self.sink.push(piece.between(self.start, self.end))
        except AudioError as error:
            self.error = error

    def outcome(self) -> tuple[Entry, SomeSink] | AudioError:
        return _named(self.entry, self.error) if self.error else (self.entry, self.sink)


@dataclass(frozen=True)
class Scored:
    entry: Entry
    result: Result
    window: Window


def _bounds(entry: Entry, rate: int) -> tuple[int, int]:
    """Cut at round(t · rate) of the file's own rate."""
    if not entry.span:
        return 0, sys.maxsize
    start, end = (round(min(max(0, time) * rate, sys.maxsize)) for time in entry.span)
    return start, end


def _named(entry: Entry, error: AudioError) -> AudioError:
    return type(error)(f"{entry.origin or entry.segment if entry.span else entry.file}: {error}")


def _past_the_end(entry: Entry, length: float) -> AudioError | None:
    if not entry.span or (entry.span[0] < length and entry.span[1] <= length + _OVERHANG_SECONDS):
        return None
    return OutsideError(f"the window ends at {entry.span[1]:g} s, but {entry.file.name} is {length:.1f} s long")


def _cut_file[SomeSink: Sink](audio: Decoder, entries: list[Entry], open_sink: OpenSink[SomeSink]) -> Cuts[SomeSink]:
    """One pass through the file, which feeds every window that is open at each point."""
    waiting: deque[tuple[int, int, Entry]] = deque()
    for entry in sorted(entries, key=lambda entry: _bounds(entry, audio.rate)):
        if entry.span and entry.span[0] < -_OVERHANG_SECONDS:
            yield _named(
                entry, OutsideError(f"the window starts at {entry.span[0]:g} s, before {entry.file.name} does")
            )
        else:
            waiting.append((*_bounds(entry, audio.rate), entry))
    if not waiting:
        return
    cuts: deque[Cut[SomeSink]] = deque()
    position = 0
    for piece in audio:
        position = piece.end
        if isinstance(piece, Gap) and any(entry.span for entry in entries):
            yield DamageNotice(f"{entries[0].file}: {piece.text}")
        for cut in cuts:
            cut.feed(piece)
        while True:  # finished windows leave before the next opens, so that few sinks exist at once
            while cuts and cuts[0].end <= position:
                yield cuts.popleft().outcome()
            if not waiting or waiting[0][0] >= position:
                break
            start, end, entry = waiting.popleft()
            cuts.append(Cut(entry, start, end, open_sink(entry, audio.rate)))
            cuts[-1].feed(piece)
        if not (cuts or waiting):
            return
        if not cuts:
            audio.skip_to(waiting[0][0])
    for cut in cuts:
        cut.error = cut.error or _past_the_end(cut.entry, position / audio.rate)
        yield cut.outcome()
    for _, _, entry in waiting:
        error = _past_the_end(entry, position / audio.rate)
        yield _named(entry, error) if error else (entry, open_sink(entry, audio.rate))


def cut_entries[SomeSink: Sink](
    entries: Iterable[Entry], channel: int | None, open_sink: OpenSink[SomeSink]
) -> Cuts[SomeSink]:
    """File by file, in order of time. A file that cannot be read gives one error."""
    by_file: dict[Path, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_file[entry.file].append(entry)
    for file, of_file in by_file.items():
        try:
            with open_audio(file, channel, of_file[0].raw) as audio:
                yield from _cut_file(audio, of_file, open_sink)
        except AudioError as error:
            yield error


def window_opener(
    detector: Detector, channel: int | None, reference_channel: int | None, **options: Unpack[WindowOptions]
) -> OpenSink[Window]:
    open_window = partial(detector.window, channel=channel, reference_channel=reference_channel, **options)
    return lambda entry, rate: open_window(rate, id=entry.id)


def score_cuts(cuts: Cuts[Window]) -> Iterator[Scored | AudioError]:
    for cut in cuts:
        if isinstance(cut, AudioError):
            yield cut
            continue
        entry, window = cut
        try:
            yield Scored(entry, entry.placed(window.finish()), window)
        except AudioError as error:
            yield _named(entry, error)


def score_entries(
    detector: Detector, entries: Iterable[Entry], channel: int | None, reference_channel: int | None = None
) -> Iterator[Scored | AudioError]:
    open_window = window_opener(detector, channel, reference_channel)
    return score_cuts(cut_entries(entries, highest_channel(channel, reference_channel), open_window))


def recordings(entries: Iterable[Entry], channel: int | None) -> Iterator[tuple[Entry, Samples]]:
    """Each window's samples as the pipeline hears them. A fault is raised, unless it lies between the windows."""
    for cut in cut_entries(entries, channel, lambda _, rate: Recording(rate, channel)):
        if isinstance(cut, DamageNotice):
            continue
        if isinstance(cut, AudioError):
            raise cut
        try:
            yield cut[0], cut[1].finish()
        except AudioError as error:
            raise _named(cut[0], error) from error


def answered(
    detector: Detector, entries: list[Entry], channel: int | None, reference_channel: int | None = None
) -> Iterator[Scored | AudioError]:
    """As `score_entries`, for work that needs scores: a window without an answer is a fault."""
    for scored in progress(score_entries(detector, entries, channel, reference_channel), "scoring", len(entries)):
        if isinstance(scored, Scored) and scored.result.status != "ok":
            yield _named(scored.entry, AudioError(f"no answer: {scored.result.status}"))
        else:
            yield scored
