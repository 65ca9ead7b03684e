"""Detection costs and error rates. Errors are counted first; every figure derives from the counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from cabinsense.kernels.arrays import Doubles, Indices
from cabinsense.settings import OperatingPoint
from cabinsense_tools.evaluation.trials import PAPER_TARGETS
from cabinsense_tools.files.keys import Truth

OUT_OF_SET = "(out of set)"  # in an open-set test, the class of all labels that are not targets
_OUT_OF_SET_SHARE = 0.4  # of the non-targets' prior. LRE07 gives it 0.2, beside a target prior of 0.5.
_RESAMPLES = 1000


@dataclass(frozen=True)
class Task:
    """Which targets Cavg averages, and against which classes each target is tried.

    The paper's targets are tried only against each other. A further one, such as the siren, is tried against all
    classes and is not averaged. A task with other labels altogether averages all of them.
    """

    averaged: NDArray[np.bool_]  # (targets,)
    shares: Doubles  # (classes, targets): each class's weight in a target's false alarm rate

    @classmethod
    def of(cls, targets: Sequence[str]) -> Self:
        """In an open-set test, `targets` includes OUT_OF_SET."""
        in_set = np.array(targets) != OUT_OF_SET
        averaged = np.isin(targets, PAPER_TARGETS)
        if averaged.sum() < 2:
            averaged = in_set
        rivals = (averaged[:, None] | ~averaged) & in_set[:, None] & ~np.eye(len(targets), dtype=bool)
        shares = rivals / rivals.sum(axis=0)
        if not in_set.all():
            shares *= 1 - _OUT_OF_SET_SHARE
            shares[~in_set] = _OUT_OF_SET_SHARE
        return cls(averaged, shares)

    @property
    def rivals(self) -> NDArray[np.bool_]:
        """(classes, targets): True where the target is tried against the class."""
        return self.shares > 0

    def costs(self, pairwise: Doubles) -> Doubles:
        """Each target's weighted mean over its rivals, from (..., classes, targets)."""
        return np.asarray(np.where(self.rivals, self.shares * pairwise, 0).sum(axis=-2))

    def cavg(self, pairwise: Doubles) -> Doubles:
        return np.asarray(self.costs(pairwise)[..., self.averaged].mean(axis=-1))


def _error_weights(point: OperatingPoint) -> tuple[float, float]:
    return point.miss_cost * point.prior, point.false_alarm_cost * (1 - point.prior)


def count_answers(classes: Indices, decisions: Truth, groups: Indices) -> Indices:
    """(groups, classes, targets + 1): how often each target got a yes, and last the number of windows."""
    width = decisions.shape[1]
    counts = np.zeros((groups.max() + 1, width, width + 1), np.int64)
    np.add.at(counts, (groups, classes), np.column_stack([decisions, np.ones(len(classes), np.int64)]))
    return counts


def pairwise_costs(counts: Indices, point: OperatingPoint) -> Doubles:
    """The paper's C(T, N), as (..., classes, targets). The diagonal means nothing."""
    yes = counts[..., :-1] / counts[..., -1:]
    miss_weight, false_alarm_weight = _error_weights(point)
    misses = 1 - np.diagonal(yes, axis1=-2, axis2=-1)
    return np.asarray(miss_weight * misses[..., None, :] + false_alarm_weight * yes)


def cavg_interval(task: Task, counts: Indices, point: OperatingPoint) -> tuple[float, float] | None:
    """95%, from resampling the groups. None if there are too few for every class to turn up."""
    # Groups with equal counts are drawn together, which keeps a million single windows quick.
    flat = counts.reshape(len(counts), -1)
    as_bytes = flat.view(f"V{flat[0].nbytes}").ravel()
    _, firsts, copies = np.unique(as_bytes, return_index=True, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(counts), copies / len(counts), _RESAMPLES)
    resampled = (draws.astype(float) @ flat[firsts]).reshape(_RESAMPLES, *counts.shape[1:]).astype(np.int64)
    with_all_classes = resampled[resampled[:, :, -1].all(axis=1)]
    if len(counts) < 2 or len(with_all_classes) < _RESAMPLES / 2:
        return None
    low, high = np.percentile(task.cavg(pairwise_costs(with_all_classes, point)), [2.5, 97.5])
    return float(low), float(high)


def balanced_weights(task: Task, classes: Indices, target: int) -> Doubles:
    """A weight for each window. The target's windows sum to one, and each other class's to its share."""
    sizes = np.bincount(classes)
    shares = task.shares[:, target].copy()
    shares[target] = 1
    return np.asarray(shares[classes] / sizes[classes])


def error_curve(scores: Doubles, is_target: Truth, weights: Doubles) -> tuple[Doubles, Doubles]:
    """The miss and false alarm rates at every threshold, from always yes to always no."""
    ties = np.unique(scores, return_inverse=True)[1]
    misses = np.cumsum([0, *np.bincount(ties, weights * is_target)])
    rejections = np.cumsum([0, *np.bincount(ties, weights * ~is_target)])
    return misses / misses[-1], 1 - rejections / rejections[-1]


def minimum_cost(misses: Doubles, false_alarms: Doubles, point: OperatingPoint) -> float:
    miss_weight, false_alarm_weight = _error_weights(point)
    return float((miss_weight * misses + false_alarm_weight * false_alarms).min())


def cllr(scores: Doubles, is_target: Truth) -> float:
    """In bits."""
    nats = np.logaddexp(0, -scores[is_target]).mean() + np.logaddexp(0, scores[~is_target]).mean()
    return float(nats / (2 * np.log(2)))


def best_calibrated(scores: Doubles, is_target: Truth) -> tuple[float, float]:
    """The equal error rate on the ROC's convex hull, and the lowest Cllr that any monotonic map gives."""
    _, ties, sizes = np.unique(scores, return_inverse=True, return_counts=True)
    posteriors = isotonic_regression(np.bincount(ties, is_target) / sizes, weights=sizes).x[ties]
    misses, false_alarms = error_curve(posteriors, is_target, np.ones(len(scores)))
    with np.errstate(divide="ignore"):
        ratios = np.log(posteriors / (1 - posteriors)) - np.log(is_target.sum() / (~is_target).sum())
    return float(np.interp(0, misses - false_alarms, misses)), cllr(ratios, is_target)
