"""The one calibration fitter: heads' outputs to log-likelihood ratios, by logistic regression."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from cabinsense.bundle.manifest import Calibration, CalibrationSettings
from cabinsense.errors import CabinsenseError
from cabinsense.kernels.arrays import Doubles, Floats
from cabinsense.pipeline.scoring import Calibrator
from cabinsense.result import NO_EVENT
from cabinsense_tools.calibration.dataset import ScoredDataset, folds
from cabinsense_tools.files.keys import Truth

# Features are standardised and then scaled. The larger the scale, the less the regularisation holds a weight back.
_BASE_SCORE_SCALE = 3.0
# Beside a single event's weight of one. Windows of several events keep one event from hiding another.
_SEVERAL_EVENTS_SHARE = 1 / 3


def unit_calibration(count: int, outputs: int) -> Calibration:
    return Calibration(matrix=np.eye(count, outputs).tolist(), offset=[0.0] * count)


def check_coverage(truth: Truth, targets: list[str], what: str) -> None:
    if lacking := [target for target, column in zip(targets, truth.T, strict=True) if column.all() or not column.any()]:
        raise CabinsenseError(f"{what} need both windows with and windows without {', '.join(lacking)}")


def own_base_scores(targets: int, outputs: int) -> list[Doubles]:
    """The base scores of a newly trained head, whose outputs are one or more runs over the targets."""
    return [np.eye(targets, outputs, first) for first in range(0, outputs, targets)]


def _weights(truth: Truth, unnamed: Truth, target: int, rivals: Doubles) -> Doubles:
    """Half on the target, and half on all other classes. Several events, and unnamed sounds, are two more classes."""
    count = truth.shape[1]
    classes = np.where(truth.sum(axis=1) == 1, truth.argmax(axis=1), count)
    classes[unnamed] = count + 1
    classes[truth[:, target]] = target
    sizes = np.bincount(classes, minlength=count + 2)
    shares = np.append(rivals, [_SEVERAL_EVENTS_SHARE, 1]) * (sizes > 0)
    shares[target] = 0
    shares[target] = shares.sum()
    return np.asarray(shares[classes] / sizes[classes] * len(truth) / shares.sum())


def fit_calibration(
    outputs: Floats | Doubles,
    truth: Truth,
    targets: list[str],
    base_scores: Sequence[Doubles],
    settings: CalibrationSettings,
    only: Sequence[int] = (),
    judged: Truth | None = None,
    unnamed: Truth | None = None,
) -> Calibration:
    """Each of `base_scores` is a matrix whose rows turn the outputs into a raw score for each column of `truth`.

    A target's score weighs its base scores freely and all outputs sparingly, so that few windows suffice.
    With `only`, just those targets' rows are fitted and returned. `judged` and `unnamed` are a ScoredDataset's.
    """
    matrix, offset = [], []
    unnamed = np.zeros(len(truth), bool) if unnamed is None else unnamed
    rivals = np.where(np.equal(targets, NO_EVENT), settings.no_event_weight, 1.0)
    for target in only or range(truth.shape[1]):
        own = [base[target] for base in base_scores if base[target].any()]
        basis = np.vstack([*own, np.eye(outputs.shape[1])])
        scales = np.where(np.arange(len(basis)) < len(own), _BASE_SCORE_SCALE, settings.cross_target_scale)
        basis *= (scales / ((outputs @ basis.T).std(axis=0) + 1e-9))[:, None]
        features = outputs @ basis.T
        centre = features.mean(axis=0)
        model = LogisticRegression(solver="newton-cholesky")
        rows = slice(None) if judged is None else judged[:, target]
        weights = _weights(truth[rows], unnamed[rows], target, rivals)
        model.fit(features[rows] - centre, truth[rows, target], sample_weight=weights)
        matrix.append((model.coef_[0] @ basis).tolist())
        offset.append(float(model.intercept_[0] - model.coef_[0] @ centre))
    return Calibration(matrix=matrix, offset=offset)


def fit_on(
    windows: ScoredDataset, targets: list[str], base_scores: Sequence[Doubles], settings: CalibrationSettings
) -> Calibration:
    truth, judged, unnamed = windows.truth(targets), windows.judged(targets), windows.unnamed()
    return fit_calibration(windows.outputs, truth, targets, base_scores, settings, judged=judged, unnamed=unnamed)


def cross_validated(
    windows: ScoredDataset,
    targets: list[str],
    base_scores: Sequence[Doubles],
    settings: CalibrationSettings,
) -> Doubles:
    """Each window's scores under a calibration that never saw its speaker or its recordings."""
    truth = windows.truth(targets)
    scores = np.zeros(truth.shape)
    for fitted, tested in folds(windows.entries):
        check_coverage(truth[fitted], targets, "there are too few calibration windows or speakers: all folds")
        calibration = fit_on(windows.select(fitted), targets, base_scores, settings)
        scores[tested] = Calibrator(calibration)(windows.outputs[tested])
    return scores
