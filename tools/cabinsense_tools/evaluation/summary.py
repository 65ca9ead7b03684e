"""All figures of one system's trials."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from cabinsense.settings import OperatingPoint
from cabinsense_tools.evaluation import metrics
from cabinsense_tools.evaluation.field import FieldFigures, field_figures
from cabinsense_tools.evaluation.metrics import OUT_OF_SET
from cabinsense_tools.evaluation.trials import TrialError, Trials, first_few
from cabinsense_tools.files.keys import Entry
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
    field: FieldFigures | None = Field(default=None, description="What drivers would hear, if it is a bundle.")
    splits: dict[str, dict[str, Summary | None]] = {}
    warnings: list[str]


def summarise(trials: Trials, point: OperatingPoint | None = None, by: Sequence[str] = ()) -> Summary:
    """Costs are over the windows with at most one event. `by` names columns of the key to split by as well."""
    point = point or OperatingPoint()
    labels = {row: _class_of(trials, entry) for row, entry in enumerate(trials.entries) if len(entry.events) == 1}
    present = set(labels.values())
    targets = [target for target in trials.targets if target in present]
    if len(targets) < 2:
        raise TrialError(f"costs need labelled windows of at least two of the targets {', '.join(trials.targets)}")
    names = [*targets, OUT_OF_SET] if OUT_OF_SET in present else targets
    index = {name: number for number, name in enumerate(names)}
    rows = [row for row, label in labels.items() if label in index]
    classes = np.array([index[labels[row]] for row in rows])
    cells = np.ix_(rows, [trials.targets.index(target) for target in targets])
    speakers = np.unique([trials.entries[row].speaker for row in rows], return_inverse=True)[1]

    task = metrics.Task.of(names)
    decisions = np.pad(trials.decisions[cells], [(0, 0), (0, len(names) - len(targets))])  # out of set is no target
    counts = metrics.count_answers(classes, decisions, speakers)
    totals = counts.sum(axis=0)
    figures = {
        target: _target_figures(task, names, column, classes, scores, totals, point)
        for column, (target, scores) in enumerate(zip(targets, trials.scores[cells].T, strict=True))
    }
    averaged = [target for target in figures.values() if target.averaged]
    return Summary(
        system=trials.system,
        cavg=float(task.cavg(metrics.pairwise_costs(totals, point))),
        cavg_interval=metrics.cavg_interval(task, counts, point),
        min_cavg=float(np.mean([target.min_cost for target in averaged])),
        eer=float(np.mean([target.eer for target in averaged])),
        cllr=float(np.mean([target.cllr for target in averaged])),
        windows=len(rows),
        operating_point=point,
        targets=figures,
        field=_field(trials),
        splits={column: _split(trials, point, column) for column in map(column_name, by)},
        warnings=trials.warnings + _left_out(trials, names),
    )


def _class_of(trials: Trials, entry: Entry) -> str:
    (label,) = entry.events
    return OUT_OF_SET if trials.open_set and label not in trials.targets else label


def _target_figures(
    task: metrics.Task,
    names: list[str],
    column: int,
    classes: NDArray[np.int64],
    scores: NDArray[np.float64],
    totals: NDArray[np.int64],
    point: OperatingPoint,
) -> TargetFigures:
    """`classes` and `scores` have an item for each window, and `totals` is the sum of `count_answers`."""
    weights = metrics.balanced_weights(task, classes, column)
    tried = weights > 0
    is_target = classes[tried] == column
    misses, false_alarms = metrics.error_curve(scores[tried], is_target, weights[tried])
    eer, min_cllr = metrics.best_calibrated(scores[tried], is_target)
    yes_rates = totals[:, column] / totals[:, -1]
    pairwise = metrics.pairwise_costs(totals, point)
    drawn = np.unique(np.linspace(0, len(misses) - 1, _CURVE_POINTS).astype(int))
    return TargetFigures(
        windows=totals[column, -1],
        averaged=bool(task.averaged[column]),
        cost=task.costs(pairwise)[column],
        min_cost=metrics.minimum_cost(misses, false_alarms, point),
        miss=1 - yes_rates[column],
        false_alarm=float(yes_rates @ task.shares[:, column]),
        eer=eer,
        cllr=metrics.cllr(scores[tried], is_target),
        min_cllr=min_cllr,
        pairwise={names[row]: pairwise[row, column] for row in np.flatnonzero(task.rivals[:, column])},
        curve=list(zip(false_alarms[drawn].tolist(), misses[drawn].tolist(), strict=True)),
    )


def _field(trials: Trials) -> FieldFigures | None:
    """A label that is not a target may be misspelt, so its window is not held against the system."""
    if trials.results is None:
        return None
    rows = [row for row, entry in enumerate(trials.entries) if entry.events.issubset(trials.targets)]
    return field_figures([trials.entries[row] for row in rows], [trials.results[row] for row in rows])


def _left_out(trials: Trials, scored: list[str]) -> list[str]:
    warnings = []
    if empty := [target for target in trials.targets if target not in scored]:
        warnings.append(f"left out, since the key has no windows of them alone: {', '.join(empty)}")
    labels = frozenset[str]().union(*{entry.events for entry in trials.entries})
    untried = sorted(labels - set(trials.targets))
    if untried and not trials.open_set:
        warnings.append(f"left out, since {trials.system} has no such target: windows of {first_few(untried)}")
    if trials.open_set and OUT_OF_SET not in scored:
        warnings.append("scored as closed-set, since the key has no out-of-set windows")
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
