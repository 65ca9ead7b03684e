"""The figures of a model card: costs, causes, default decisions, spans, early notice, and changed audio.

usage: python experiments/card_figures.py MODEL DEV_FOLDER [FIELD_DEV_FOLDER]

A shipped bundle was calibrated on these windows, so each is scored by a twin of the bundle that never saw its speaker
or its recordings. Give the folders that the bundle was calibrated on.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator
from twins import twins

from cabinsense import Result
from cabinsense.bundle.manifest import RATE
from cabinsense.cli.display import aligned
from cabinsense.kernels.arrays import Samples
from cabinsense.result import NO_EVENT
from cabinsense.window import LOOK_SECONDS
from cabinsense_tools.evaluation.field import field_figures
from cabinsense_tools.evaluation.summary import Summary, summarise
from cabinsense_tools.evaluation.text import summary_text
from cabinsense_tools.evaluation.trials import Trials
from cabinsense_tools.files.audio import to_pcm
from cabinsense_tools.files.tables import read_table
from cabinsense_tools.mixing import cabin, signals

Change = Callable[[Generator, Samples], np.ndarray]


def own_road_noise(rng: Generator, samples: Samples, seconds: float) -> Samples:
    """Noise with the spectrum of the window's quietest fifth, as a stand-in for more of the same road."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, 1024)[::256] * np.hanning(1024)
    power = np.abs(np.fft.rfft(frames)) ** 2 / (np.hanning(1024) ** 2).sum()
    quiet = power[np.argsort(power[:, 20:].sum(axis=1))[: len(power) // 5]].mean(axis=0)
    return signals.shaped(
        signals.white(rng, signals.to_samples(seconds)), np.arange(513) * RATE / 1024, 10 * np.log10(quiet + 1e-16)
    )


class Study:
    """All methods but `field` concern the development set."""

    def __init__(self, model: str, dev: Path, field_dev: Path | None = None) -> None:
        windows = twins(model, [dev, field_dev] if field_dev else [dev])
        self.dev, self.field_windows = dev, [window for window in windows if window[0].folder != dev]
        entries, self.audio, self.twins = zip(*(window for window in windows if window[0].folder == dev), strict=True)
        self.targets = [target.name for target in self.twins[0].targets]
        bands = [f"{5 * int(float(entry.cells['snr']) // 5):02} dB up" for entry in entries]
        self.entries = [replace(e, cells=e.cells | {"noise": band}) for e, band in zip(entries, bands, strict=True)]
        self.plain = [row for row, entry in enumerate(entries) if entry.events == {NO_EVENT}]
        self.results = self.detect(lambda _, samples: samples)

    def field(self) -> dict[str, float]:
        """What drivers would hear on the field set, with no settings."""
        entries = [entry for entry, *_ in self.field_windows]
        results = [twin.detect(samples) for _, samples, twin in self.field_windows]
        scores = np.array([[event.score for event in result.events.values()] for result in results])
        trials = Trials(results[0].model, self.targets, entries, scores, scores > 0)
        summary = summarise(trials, by=["part"]).splits["part"]["events"]
        figures = {"Field Cavg": summary.cavg} | {f"cost of {name}": t.cost for name, t in summary.targets.items()}
        figures |= {name: figure.value for name, figure in field_figures(entries, results) if name != "confusion"}

        def detections(source: str, event: str) -> list[list[str]]:
            pairs = zip(entries, results, strict=True)
            return [r.detected for e, r in pairs if source in e.cells["sources"].split() and e.events == {event}]

        figures["blamed with a whine"] = np.mean([bool(found) for found in detections("whine", NO_EVENT)])
        for name, source, event in (("overlapping talk", "ami_overlap", "talking"), ("one voice", "ami_one", NO_EVENT)):
            figures[f"talking, in meetings with {name}"] = np.mean(["talking" in f for f in detections(source, event)])
        return figures

    def detect(self, change: Change, rate: int = RATE, rows: list[int] | None = None) -> list[Result]:
        rng = np.random.default_rng(0)
        return [self.twins[row].detect(change(rng, self.audio[row]), rate) for row in rows or range(len(self.audio))]

    def summary(self, results: list[Result], by: tuple[str, ...] = ()) -> Summary:
        scores = np.array([[event.score for event in result.events.values()] for result in results])
        return summarise(Trials(results[0].model, self.targets, self.entries, scores, scores > 0), by=by)

    @staticmethod
    def named(result: Result) -> set[str]:
        """The set's quiet sounds with no name include dogs, so only its own six events can be judged."""
        return set(result.detected) - {"crying", "barking"}

    def decisions(self) -> dict[str, float]:
        """With no settings."""
        shares = defaultdict(list)
        for entry, result in zip(self.entries, self.results, strict=True):
            if entry.events == {NO_EVENT}:
                shares["no_event windows with any event"].append(bool(self.named(result)))
                continue
            kind = "single events named" if len(entry.events) == 1 else "both of two events named"
            shares[kind].append(entry.events <= set(result.detected))
            shares["event windows with a wrong event"].append(not self.named(result) <= entry.events)
        return {name: float(np.mean(values)) for name, values in shares.items()}

    def span_f1(self) -> float:
        """Micro-averaged over events and 1 s segments."""
        table, true, found = read_table(self.dev / "spans.tsv", ("path", "start", "end", "events")), set(), set()

        def segments(path: str, event: str, start: float, end: float) -> set[tuple[str, str, int]]:
            return {(path, event, second) for second in range(int(start), int(np.ceil(end)))}

        for row in table.rows:
            true |= segments(row["path"], row["events"], table.seconds(row, "start"), table.seconds(row, "end"))
        for entry, result in zip(self.entries, self.results, strict=True):
            for event in self.named(result):
                found.update(*(segments(entry.path, event, *span) for span in result.events[event].spans))
        return 2 * len(true & found) / (len(true) + len(found))

    def early_notice(self) -> dict[str, float]:
        """Looking as often as the daemon does. A window counts once, however many looks were wrong."""
        counts, look = Counter(), round(LOOK_SECONDS * RATE)
        for row, (entry, samples) in enumerate(zip(self.entries, self.audio, strict=True)):
            window, noticed = self.twins[row].window(), set()
            for start in range(0, len(samples) - look, look):
                window.push(samples[start : start + look])
                noticed |= self.named(window.peek())
            counts["plain" if row in self.plain else "eventful"] += not noticed <= entry.events
            counts["noticed"] += len(entry.events) == 1 and entry.events <= noticed
        singles = sum(len(entry.events) == 1 for entry in self.entries) - len(self.plain)
        return {
            "no_event windows with any notice": counts["plain"] / len(self.plain),
            "event windows with a wrong notice": counts["eventful"] / (len(self.entries) - len(self.plain)),
            "single events noticed early": counts["noticed"] / singles,
        }

    def _road(self, rng: Generator, samples: Samples, seconds: float) -> Samples:
        """From a window with no event, so that no tone is drawn out, at the level of this window's own noise."""
        road, own = (own_road_noise(rng, source, seconds) for source in (self.audio[rng.choice(self.plain)], samples))
        audible = [signals.shaped(noise[:RATE], [200, 300], [-60, 0]).std() for noise in (own, road)]
        return road * (audible[0] / audible[1])

    def changed_audio(self) -> dict[str, float]:
        """Cavg."""

        def in_more_noise(rng: Generator, samples: Samples) -> Samples:
            before, after = np.split(self._road(rng, samples, 8), 2)
            return np.concatenate([before, samples, after])

        changes: dict[str, tuple[Change, int]] = {
            "18 dB quieter, in 16 bits": (lambda _, x: to_pcm(x / 8), RATE),
            "48 kHz stereo": (lambda _, x: np.outer(soxr.resample(x, RATE, 48_000), [1, 0.7]), 48_000),
            "8 s more road noise": (in_more_noise, RATE),
            "through 8 kHz": (lambda _, x: to_pcm(soxr.resample(x, RATE, 8000)), 8000),
            "noise suppression, 15 dB": (lambda _, x: cabin.suppress_noise(x, 15), RATE),
            "automatic gain, 15 dB": (lambda _, x: cabin.automatic_gain(x, 0.4, 15), RATE),
            "both of these": (lambda _, x: cabin.automatic_gain(cabin.suppress_noise(x, 15), 0.4, 15), RATE),
        }
        return {name: self.summary(self.detect(*change)).cavg for name, change in changes.items()}

    def false_events(self) -> dict[str, float]:
        def with_beep(rng: Generator, samples: Samples) -> Samples:
            time, out = signals.time_axis(rng.uniform(0.1, 0.3)), samples.copy()
            beep = np.sin(2 * np.pi * rng.uniform(600, 2000) * time) * np.abs(samples).max() * rng.uniform(0.2, 0.8)
            signals.add_at(out, signals.faded(beep), 0)
            return out

        changes = {
            "road noise alone": lambda rng, x: own_road_noise(rng, x, 4),
            "no_event with a start beep": with_beep,
        }
        results = {name: self.detect(change, rows=self.plain) for name, change in changes.items()}
        return {name: float(np.mean([bool(self.named(result)) for result in found])) for name, found in results.items()}


if __name__ == "__main__":
    study = Study(sys.argv[1], *map(Path, sys.argv[2:]))
    print(summary_text(study.summary(study.results, by=("condition", "noise"))), flush=True)
    for measure in (
        *([study.field] if study.field_windows else []),
        study.decisions,
        lambda: {"F1 of spans": study.span_f1()},
        study.early_notice,
        study.false_events,
        study.changed_audio,
    ):
        print("\n" + aligned([(name, f"{value:.4f}") for name, value in measure().items()]), flush=True)
