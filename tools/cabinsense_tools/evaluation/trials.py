"""Trials: a system's score and decision for every pair of window and target, beside the truth."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cabinsense.errors import CabinsenseError
from cabinsense.kernels.arrays import Doubles
from cabinsense.result import Result
from cabinsense_tools.files.keys import Entry, Truth
from cabinsense_tools.files.tables import finite_number, name_of, read_text

PAPER_TARGETS = ("music", "phone", "talking", "coughing", "laughing", "no_event")

# NIST LRE07's line. The segment is a path, which may hold spaces.
_LINE = re.compile(r"\s*\S+\s+(\S+)\s+(closed|open)[-_]set\s+(.+?)\s+([TF])\s+(\S+)\s*", re.IGNORECASE)
_FORM = "test target closed-set|open-set segment T|F score"
_SHOWN = 5


class TrialError(CabinsenseError):
    """Trials that do not match their key."""


@dataclass(frozen=True)
class Trials:
    system: str
    targets: list[str]
    entries: list[Entry]
    scores: Doubles  # (windows, targets)
    decisions: Truth
    warnings: list[str] = field(default_factory=list)
    open_set: bool = False  # windows of other labels count as one more class
    results: list[Result] | None = None  # the whole answers, where the system is a bundle

    def select(self, rows: NDArray[np.int64]) -> Self:
        entries = [self.entries[row] for row in rows]
        results = self.results and [self.results[row] for row in rows]
        return replace(self, entries=entries, scores=self.scores[rows], decisions=self.decisions[rows], results=results)

    def lines(self) -> Iterator[str]:
        for entry, scores, decisions in zip(self.entries, self.scores.tolist(), self.decisions.tolist(), strict=True):
            for target, score, yes in zip(self.targets, scores, decisions, strict=True):
                yield f"soaed {target} closed-set {entry.segment} {'T' if yes else 'F'} {score:.5f}\n"


def first_few(names: Iterable[str], count: int | None = None) -> str:
    """The start of a list that may be long. `count` is its full length, if `names` is already cut."""
    listed = list(names)
    more = (count or len(listed)) - _SHOWN
    return ", ".join(listed[:_SHOWN]) + (f" and {more} more" if more > 0 else "")


def read_trials(system: str, path: Path, key: list[Entry]) -> Trials:
    """Any system's trials, which must cover each of the key's windows once for each target."""
    rows = {entry.segment: row for row, entry in enumerate(key)}
    any_case = {segment.lower(): row for segment, row in rows.items()}
    if len(any_case) == len(rows):  # unless only letter case tells two windows apart
        rows |= any_case
    targets: dict[str, int] = {}
    columns: dict[str, int] = {}  # by each spelling
    conditions: dict[str, int] = {}  # each one's first line
    cells, scores, decisions, numbers, unknown = [], [], [], [], []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (match := _LINE.fullmatch(line)):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            raise TrialError(f"{path} line {number}: a trial must read `{_FORM}`")
        target, condition, segment, decision, text = match.groups()
        if (score := finite_number(text)) is None:
            raise TrialError(f'{path} line {number}: the score "{text}" is not a finite number')
        if (row := rows.get(segment)) is None and (row := rows.get(segment.lower())) is None:
            unknown.append(f"{segment} (line {number})")
            continue
        if target not in columns:
            columns[target] = targets.setdefault(name_of(target), len(targets))
        cells.append(columns[target] * len(key) + row)
        scores.append(score)
        decisions.append(decision in "Tt")
        numbers.append(number)
        conditions.setdefault(condition.lower(), number)

    if len(conditions) > 1:
        lines = f"closed-set (line {conditions['closed']}) and open-set (line {conditions['open']})"
        raise TrialError(f"{path} mixes {lines} trials; put each condition in a file of its own")
    open_set = "open" in conditions
    names = list(targets)
    faults = [f"trials for segments that the key lacks: {first_few(unknown)}"] if unknown else []
    faults += _coverage_faults(np.array(cells, np.int64), numbers, names, key, open_set)
    if faults:
        raise TrialError(f"{path}: {'; '.join(faults)}")
    order = np.argsort(cells)
    shape = len(names), len(key)
    score_table, decision_table = (np.array(flat)[order].reshape(shape).T for flat in (scores, decisions))
    return Trials(system, names, key, score_table, decision_table, open_set=open_set)


def _coverage_faults(
    cells: NDArray[np.int64], numbers: list[int], targets: list[str], key: list[Entry], open_set: bool
) -> list[str]:
    def name(cell: int) -> str:
        return f"{targets[cell // len(key)]} for {key[cell % len(key)].segment}"

    if len(targets) * len(key) > 4 * len(cells) + 10_000:  # and counting them all could take any amount of memory
        return [f"most trials are missing: {len(cells)} for {len(targets)} targets and {len(key)} windows"]
    faults = []
    counts = np.bincount(cells, minlength=len(targets) * len(key))
    if len(doubled := np.flatnonzero(counts > 1)):
        shown = (f"{name(cell)} (line {numbers[np.flatnonzero(cells == cell)[1]]})" for cell in doubled[:_SHOWN])
        faults.append(f"doubled trials: {first_few(shown, len(doubled))}")
    if len(missing := np.flatnonzero(counts == 0)):
        faults.append(f"missing trials: {first_few(map(name, missing[:_SHOWN]), len(missing))}")
    labels = frozenset[str]().union(*{entry.events for entry in key})
    untried = [target for target in PAPER_TARGETS if target in labels and target not in targets]
    if untried and not open_set:
        faults.append(f"missing trials: all for {first_few(untried)}")
    return faults if targets or faults else ["there are no trials"]
