"""All figures of one system's trials."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from cabinsense.settings import OperatingPoint
from cabinsense_tools.evaluation import metrics
from cabinsense_tools.evaluation.trials import TrialError, Trials, some
from cabinsense_tools.files.tables import column_name

_CURVE_POINTS = 400


class TargetFigures(BaseModel):
    windows: int
    averaged: bool
    cost: float
    min_cost: float
    miss: float
    false_alarm: float
    eer: float
    cllr: float
    min_cllr: float
    pairwise: dict[str, float] = Field(description="The cost against each other class.")
    curve: list[tuple[float, float]] = Field(exclude=True, description="False alarm and miss rates.")


class Summary(BaseModel):
    system: str
    cavg: float
    cavg_interval: tuple[float, float] | None
    min_cavg: float
    eer: float
    cllr: float
    windows: int
    operating_point: OperatingPoint
    targets: dict[str, TargetFigures]
    splits: dict[str, dict[str, "Summary | None"]] = {}
    warnings: list[str]


def summarise(trials: Trials, point: OperatingPoint | None = None, by: Sequence[str] = ()) -> Summary:
    """Over the windows with at most one event. `by` names columns of the key to split by as well."""
    point = point or OperatingPoint()
    sizes = Counter(min(entry.events) for entry in trials.entries if len(entry.events) == 1)
    targets = [target for target in trials.targets if sizes[target]]
    if len(targets) < 2:
        raise TrialError(f"costs need labelled windows of at least two of the targets {', '.join(trials.targets)}")
    index = {frozenset([target]): column for column, target in enumerate(targets)}
    rows = [row for row, entry in enumerate(trials.entries) if entry.events in index]
    classes = np.array([index[trials.entries[row].events] for row in rows])
    cells = np.ix_(rows, [trials.targets.index(target) for target in targets])
    speakers = np.unique([trials.entries[row].speaker for row in rows], return_inverse=True)[1]

    task = metrics.Task.of(targets)
    counts = metrics.count_answers(classes, trials.decisions[cells], speakers)
    totals = counts.sum(axis=0)
    yes, pairwise = totals[:, :-1] / totals[:, -1:], metrics.pairwise_costs(totals, point)
    figures = {}
    for column, (target, scores) in enumerate(zip(targets, trials.scores[cells].T, strict=True)):
        weights = metrics.balanced_weights(classes, column, task.rivals[:, column])
        tried = weights > 0
        scores, is_target, weights = scores[tried], classes[tried] == column, weights[tried]
        misses, false_alarms = metrics.error_curve(scores, is_target, weights)
        eer, min_cllr = metrics.best_calibrated(scores, is_target)
        drawn = np.unique(np.linspace(0, len(misses) - 1, _CURVE_POINTS).astype(int))
        figures[target] = TargetFigures(
            windows=sizes[target],
            averaged=bool(task.averaged[column]),
            cost=task.costs(pairwise)[column],
            min_cost=metrics.minimum_cost(misses, false_alarms, point),
            miss=1 - yes[column, column],
            false_alarm=yes[task.rivals[:, column], column].mean(),
            eer=eer,
            cllr=metrics.cllr(scores, is_target),
            min_cllr=min_cllr,
            pairwise={targets[row]: pairwise[row, column] for row in np.flatnonzero(task.rivals[:, column])},
            curve=list(zip(false_alarms[drawn].tolist(), misses[drawn].tolist(), strict=True)),
        )
    averaged = [target for target in figures.values() if target.averaged]
    return Summary(
        system=trials.system,
        cavg=float(task.cavg(pairwise)),
        cavg_interval=metrics.cavg_interval(task, counts, point),
        min_cavg=float(np.mean([target.min_cost for target in averaged])),
        eer=float(np.mean([target.eer for target in averaged])),
        cllr=float(np.mean([target.cllr for target in averaged])),
        windows=len(rows),
        operating_point=point,
        targets=figures,
        splits={column: _split(trials, point, column) for column in map(column_name, by)},
        warnings=trials.warnings + _left_out(trials, targets),
    )


def _left_out(trials: Trials, scored: list[str]) -> list[str]:
    warnings = []
    if empty := [target for target in trials.targets if target not in scored]:
        warnings.append(f"left out, since the key has no windows of them alone: {', '.join(empty)}")
    labels = frozenset[str]().union(*{entry.events for entry in trials.entries})
    if untried := sorted(labels - set(trials.targets)):
        warnings.append(f"left out, since {trials.system} has no such target: windows of {some(untried)}")
    if unlabelled := sum(not entry.events for entry in trials.entries):
        warnings.append(f"left out, since their events are blank: {unlabelled} windows")
    return warnings


def _split(trials: Trials, point: OperatingPoint, column: str) -> dict[str, Summary | None]:
    """A part with fewer than two classes has no cost."""
    if not any(column in entry.cells for entry in trials.entries):
        raise TrialError(f'the key has no column "{column}"; it has {", ".join(trials.entries[0].cells)}')
    members = defaultdict(list)
    for row, entry in enumerate(trials.entries):
        members[entry.cells.get(column, "").lower()].append(row)
    parts: dict[str, Summary | None] = {}
    for value, rows in sorted(members.items()):
        try:
            parts[value] = summarise(trials.select(np.array(rows)), point)
        except TrialError:
            parts[value] = None
    return parts
