"""Labelled windows as a bundle sees them, and the folds in which they are cross-validated."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Self

import numpy as np
from sklearn.model_selection import GroupKFold

from cabinsense.detector import Detector
from cabinsense.errors import AudioError, CabinsenseError
from cabinsense.kernels.arrays import Doubles, Floats, Indices
from cabinsense.pipeline.answer import Heard, answer
from cabinsense.pipeline.decisions import Policy
from cabinsense.result import NO_EVENT, OTHER, Result
from cabinsense_tools.evaluation.field import FieldFigures, field_figures, true_levels
from cabinsense_tools.evaluation.summary import Summary, summarise
from cabinsense_tools.evaluation.trials import Trials
from cabinsense_tools.files.keys import Entry, Truth, truth_of
from cabinsense_tools.files.segments import Scored

FOLDS = 5


@dataclass(frozen=True)
class ScoredDataset:
    entries: list[Entry]
    vectors: list[Floats]  # for each branch, (windows, values)
    outputs: Floats  # of all heads
    heard: dict[int, Heard] = field(default_factory=dict)  # by row, of the windows whose cause the key gives

    def select(self, rows: Indices) -> Self:
        return type(self)([self.entries[row] for row in rows], [v[rows] for v in self.vectors], self.outputs[rows])

    def truth(self, targets: list[str]) -> Truth:
        return truth_of([entry.events for entry in self.entries], targets)

    def judged(self, targets: list[str]) -> Truth:
        """Whether each window's key says anything about each target. One that never names it may not have looked."""
        folders = np.unique([str(entry.folder) for entry in self.entries], return_inverse=True)[1]
        named = np.zeros((folders.max() + 1, len(targets)), bool)
        np.logical_or.at(named, folders, self.truth(targets))
        return np.asarray(named[folders])

    def unnamed(self) -> Truth:
        """Whether each window holds no event, but a sound with no name."""
        return np.array([entry.events == {NO_EVENT} and OTHER in true_levels(entry) for entry in self.entries])

    def summary(self, name: str, targets: list[str], scores: Doubles) -> Summary:
        return summarise(Trials(name, targets, self.entries, scores, scores > 0))

    def cause_figures(self, policy: Policy, scores: Doubles) -> FieldFigures | None:
        """What drivers would hear with these scores, in the windows whose cause the key gives."""
        answers = (answer(scores[row].tolist(), heard, policy, None, None) for row, heard in self.heard.items())
        results = [Result(status="ok", model="", duration=0, **body) for body in answers]
        return field_figures([self.entries[row] for row in self.heard], results) if results else None


def scored_dataset(detector: Detector, windows: Iterable[Scored | AudioError]) -> ScoredDataset:
    """The first fault among the windows is raised; to go on without those windows, filter them out first."""
    entries, vectors, heard = list[Entry](), [], {}
    for scored in windows:
        if isinstance(scored, AudioError):
            raise scored
        if scored.entry.cells.get("cause"):
            heard[len(entries)] = scored.window.heard()
        entries.append(scored.entry)
        vectors.append(scored.window.vectors())
    if not entries:
        raise CabinsenseError("there is no labelled window that can be scored")
    by_branch = [np.array(branch) for branch in zip(*vectors, strict=True)]
    return ScoredDataset(entries, by_branch, detector.model.outputs(by_branch), heard)


def recordings_of(entry: Entry) -> str:
    """The recordings of its events, joined by `+`, if the key names them."""
    return entry.cells.get("recordings", "")


def group_folds(groups: list[str]) -> Iterator[tuple[Indices, Indices]]:
    """Rows to fit on and rows to test on, with no group in both."""
    if len(set(groups)) < 2:
        # One drive or one speaker leaves only time to split by.
        groups = [str(row * FOLDS // len(groups)) for row in range(len(groups))]
    yield from GroupKFold(min(FOLDS, len(set(groups)))).split(groups, groups=groups)


def folds(entries: list[Entry]) -> Iterator[tuple[Indices, Indices]]:
    """Rows to fit on and rows to test on, with no speaker in both, and no recording of an event.

    Speakers and recordings cross, so each fold of speakers is split again by recordings.
    """
    by_speaker = group_folds([entry.speaker for entry in entries])
    recordings = [set(recordings_of(entry).split("+")) - {""} for entry in entries]
    if not any(recordings):
        yield from by_speaker
        return
    by_recording = list(group_folds([min(names, default=str(row)) for row, names in enumerate(recordings)]))
    for (other_speakers, speakers), (_, rows) in product(by_speaker, by_recording):
        tested = np.intersect1d(speakers, rows)
        held_out = set[str]().union(*(recordings[row] for row in tested))
        if len(tested):
            yield np.array([row for row in other_speakers if held_out.isdisjoint(recordings[row])]), tested
