"""What the reference channel achieves, on development windows with speech or music played into them.

usage: python experiments/playback.py MODEL SOURCES.csv DEV_FOLDER FIELD_DEV_FOLDER

Each window is scored alone, by a twin of the bundle that never saw its speaker or its recordings. Give the folders that
the bundle was calibrated on. Levels are those of the playback over the window's own sound, above 300 Hz.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from loudspeakers import level, played
from twins import twins

from cabinsense import Detector, Result
from cabinsense.bundle.manifest import RATE
from cabinsense.cli.display import aligned
from cabinsense.kernels.arrays import Samples
from cabinsense.result import NO_EVENT, PLAYBACK
from cabinsense_tools.evaluation.summary import summarise
from cabinsense_tools.evaluation.trials import PAPER_TARGETS, Trials
from cabinsense_tools.files.audio import read_mono
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.mixing import cabin, signals
from cabinsense_tools.mixing.sources import read_sources

LOUD, MODERATE = (-3, 5), (-10, 0)
CLIPS_OF_A_KIND = 60
HARD_WINDOWS, SILENT_WINDOWS = 40, 80  # for each hard case, and of each class

Window = tuple[Entry, Samples, Detector]
Mix = Callable[[Samples, Samples, Samples], tuple[Samples, Samples]]  # own sound, echo, reference: the two channels


def ramp(samples: Samples, before: float, after: float) -> Samples:
    """With a change of volume a third of the way in."""
    turn = len(samples) // 3
    return samples * np.interp(np.arange(len(samples)), [turn, turn + RATE // 20], [before, after]).astype(np.float32)


HARD_CASES: dict[str, Mix] = {
    "15 dB louder": lambda own, echo, reference: (own / 6 + echo, reference),
    "volume falls by 14 dB": lambda own, echo, reference: (own + ramp(echo, 1, 0.2), reference),
    "volume rises from zero": lambda own, echo, reference: (own + ramp(echo, 0, 1), reference),
    "noise suppression and gain control": lambda own, echo, reference: (
        cabin.automatic_gain(cabin.suppress_noise(own + echo, 15), 0.4, 15),
        reference,
    ),
}


def share(results: list[Result], condition: Callable[[Result], object]) -> str:
    return f"{np.mean([bool(condition(result)) for result in results]):.1%}"


def named(results: list[Result], event: str) -> str:
    return share(results, lambda result: event in result.detected)


class Study:
    def __init__(self, windows: list[Window], sources: Path) -> None:
        self.rng = np.random.default_rng(0)
        self.classes: dict[str, list[Window]] = defaultdict(list)
        for window in windows:
            self.classes["+".join(window[0].events)].append(window)
        table, self.clips = read_sources(sources), []
        for kind in ("speech", "music"):
            rows = [row for row in table.rows if row["kind"] == kind and float(row["seconds"]) > 3]
            chosen = self.rng.choice(len(rows), CLIPS_OF_A_KIND, replace=False)
            self.clips += [signals.trimmed(read_mono(table.file(rows[index]))) for index in chosen]
        self.cpu_seconds = 0.0

    def play(self, windows: list[Window], levels: tuple[float, float] | None, mix: Mix | None = None) -> list[Samples]:
        """Two channels for each window. Without `levels`, the loudspeakers are silent."""
        recordings = []
        for _, own, _ in windows:
            reference, echo = played(self.rng, self.clips[self.rng.integers(len(self.clips))], len(own))
            echo *= level(own) * signals.gain(self.rng.uniform(*levels)) if levels else 0
            microphone, reference = mix(own, echo, reference) if mix else (own + echo, reference)
            recordings.append(np.stack([microphone / max(1, np.abs(microphone).max()), reference], axis=1))
        return recordings

    def score(self, windows: list[Window], recordings: list[Samples], reference: int | None = 1) -> list[Result]:
        started, pairs = time.process_time(), zip(windows, recordings, strict=True)
        results = [twin.detect(samples, reference_channel=reference) for (*_, twin), samples in pairs]
        self.cpu_seconds = (time.process_time() - started) / sum(result.duration for result in results)
        return results

    def compare(self, windows: list[Window], levels: tuple[float, float] | None) -> list[list[Result]]:
        """With no playback, without the reference, and with it."""
        recordings, own = self.play(windows, levels), [samples for _, samples, _ in windows]
        return [self.score(windows, own, None), self.score(windows, recordings, None), self.score(windows, recordings)]

    def rows(self) -> list[tuple[str, ...]]:
        rows = [("", "no playback", "no reference", "reference")]
        plain = self.compare(self.classes[NO_EVENT], LOUD)
        rows += [
            ("-3 to 5 dB, no event: talking", *(named(results, "talking") for results in plain)),
            ("  any event", *(share(results, lambda result: result.detected) for results in plain)),
            ("  playback first", *(share(results, lambda r: r.causes[:1] == [PLAYBACK]) for results in plain)),
            ("  ms of CPU per second", "", "", f"{1000 * self.cpu_seconds:.1f}"),
        ]
        for event, count in (("phone", None), ("talking", 100)):
            found = self.compare(self.classes[event][:count], MODERATE)
            rows.append((f"-10 to 0 dB: {event} named", *(named(results, event) for results in found)))

        windows = [window for name in PAPER_TARGETS for window in self.classes[name][:SILENT_WINDOWS]]
        silent = self.compare(windows, None)
        talking = [row for row, (entry, *_) in enumerate(windows) if entry.events == {"talking"}]
        rows += [
            ("silent loudspeakers: Cavg", *(f"{self.cavg(windows, results):.4f}" for results in silent)),
            ("  talking named", *(named([results[row] for row in talking], "talking") for results in silent)),
            ("  playback a cause", *(share(results, lambda r: PLAYBACK in r.causes) for results in silent)),
            ("  ms of CPU per second", "", "", f"{1000 * self.cpu_seconds:.1f}"),
        ]
        windows = self.classes[NO_EVENT][:HARD_WINDOWS]
        for name, mix in HARD_CASES.items():
            recordings = self.play(windows, LOUD, mix)
            both = self.score(windows, recordings, None), self.score(windows, recordings)
            blamed = (share(results, lambda r: set(r.causes) & set(r.detected)) for results in both)
            rows.append((f"{name}: an event blamed", "", *blamed))
        return rows

    @staticmethod
    def cavg(windows: list[Window], results: list[Result]) -> float:
        scores = np.array([[event.score for event in result.events.values()] for result in results])
        entries = [entry for entry, *_ in windows]
        return summarise(Trials(results[0].model, list(results[0].events), entries, scores, scores > 0)).cavg


if __name__ == "__main__":
    sources, *folders = map(Path, sys.argv[2:])
    dev = [window for window in twins(sys.argv[1], folders) if window[0].folder == folders[0]]
    print(aligned(Study(dev, sources).rows()))
