"""Windows from audio files, through the same pipeline as the daemon's."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import soundfile

from cabinsense.detector import Detector
from cabinsense.errors import AudioError
from cabinsense.kernels.arrays import Samples
from cabinsense.result import Result
from cabinsense.window import Window
from cabinsense_tools.files.audio import BLOCK_FRAMES, Block, Recording, blocks, open_audio
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.progress import progress

_LAST_DIGIT = 0.001  # seconds by which a log's rounding may overshoot a drive's end
_EXACT_SEEKING = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")  # a lossy decoder starts afresh after a seek


class Sink(Protocol):
    def push(self, chunk: Block, /) -> None: ...


SomeSink = TypeVar("SomeSink", bound=Sink)


@dataclass
class _Cut(Generic[SomeSink]):
    entry: Entry
    last: int
    sink: SomeSink
    error: AudioError | None = None


@dataclass(frozen=True)
class Scored:
    entry: Entry
    result: Result
    window: Window


def _bounds(audio: soundfile.SoundFile, entry: Entry) -> tuple[int, int]:
    """Cut at round(t · rate) of the file's own rate."""
    if not entry.span:
        return 0, audio.frames
    (start, end), length = entry.span, audio.frames / audio.samplerate
    if start < 0:
        raise AudioError(f"the window starts at {start:g} s, before {entry.file.name} does")
    if end > length + _LAST_DIGIT:
        raise AudioError(f"the window ends at {end:g} s, but {entry.file.name} is {length:.1f} s long")
    return min(round(start * audio.samplerate), audio.frames), min(round(end * audio.samplerate), audio.frames)


def _named(entry: Entry, error: AudioError) -> AudioError:
    return AudioError(f"{entry.origin or entry.segment if entry.span else entry.file}: {error}")


def _cut_file(
    audio: soundfile.SoundFile, entries: list[Entry], open_sink: Callable[[Entry, int], SomeSink]
) -> Iterator[tuple[Entry, SomeSink] | AudioError]:
    """One pass through the file, which feeds every window that is open at each point."""
    planned = []
    for entry in entries:
        try:
            planned.append((*_bounds(audio, entry), entry))
        except AudioError as error:
            yield _named(entry, error)
    waiting, position = deque(sorted(planned, key=lambda plan: plan[:2])), 0
    cuts: deque[_Cut[SomeSink]] = deque()
    while waiting or cuts:
        if not cuts and waiting[0][0] > position and audio.subtype.startswith(_EXACT_SEEKING):
            position = audio.seek(waiting[0][0])
        while waiting and waiting[0][0] <= position:
            _, last, entry = waiting.popleft()
            cuts.append(_Cut(entry, last, open_sink(entry, audio.samplerate)))
        running = [cut for cut in cuts if cut.last > position]
        stops = [cut.last for cut in running] + [waiting[0][0] if waiting else position + BLOCK_FRAMES]
        if running or not cuts:
            block = next(blocks(audio, min(stops) - position), None)
            if block is None and (waiting or any(cut.entry.span for cut in running)):
                raise AudioError(f"the audio ends at {position / audio.samplerate:.1f} s, before its header says")
            position = audio.frames if block is None else position + len(block)
            for cut in running:
                try:
                    if block is not None and not cut.error:
                        cut.sink.push(block)
                except AudioError as error:
                    cut.error = error
        while cuts and cuts[0].last <= position:
            cut = cuts.popleft()
            yield _named(cut.entry, cut.error) if cut.error else (cut.entry, cut.sink)


def cut_entries(
    entries: Iterable[Entry], channel: int | None, open_sink: Callable[[Entry, int], SomeSink]
) -> Iterator[tuple[Entry, SomeSink] | AudioError]:
    """Each entry with a sink that has had all its audio, file by file in order of time; or why there is none.

    `open_sink` gets the entry and its rate. A bad file gives one error.
    """
    by_file: dict[Path, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_file[entry.file].append(entry)
    for file, of_file in by_file.items():
        try:
            with open_audio(file, channel) as audio:
                yield from _cut_file(audio, of_file, open_sink)
        except AudioError as error:
            yield error


def score_entries(detector: Detector, entries: Iterable[Entry], channel: int | None) -> Iterator[Scored | AudioError]:
    for cut in cut_entries(entries, channel, lambda entry, rate: detector.window(rate, channel=channel, id=entry.id)):
        if isinstance(cut, AudioError):
            yield cut
            continue
        entry, window = cut
        try:
            yield Scored(entry, entry.placed(window.finish()), window)
        except AudioError as error:
            yield _named(entry, error)


def recordings(entries: Iterable[Entry], channel: int | None) -> Iterator[tuple[Entry, Samples]]:
    """Each window's samples as the pipeline hears them. Any fault is raised."""
    for cut in cut_entries(entries, channel, lambda _, rate: Recording(rate, channel)):
        if isinstance(cut, AudioError):
            raise cut
        try:
            yield cut[0], cut[1].finish()
        except AudioError as error:
            raise _named(cut[0], error) from error


def answered(detector: Detector, entries: list[Entry], channel: int | None) -> Iterator[Scored | AudioError]:
    """As `score_entries`, for work that needs scores: a window without an answer is a fault."""
    for scored in progress(score_entries(detector, entries, channel), "scoring", len(entries)):
        if isinstance(scored, Scored) and scored.result.status != "ok":
            yield _named(scored.entry, AudioError(f"no answer: {scored.result.status}"))
        else:
            yield scored
