"""Fitting a finished bundle to one car, and adding that car's own events, from a few hundred windows."""

from dataclasses import dataclass

import numpy as np
from pydantic_core import to_json

from cabinsense.bundle.manifest import Calibration, Manifest
from cabinsense.bundle.reading import Bundle
from cabinsense.cli.display import aligned
from cabinsense.errors import CabinsenseError
from cabinsense.kernels.arrays import Doubles, Floats
from cabinsense.pipeline.decisions import Policy
from cabinsense.pipeline.scoring import Calibrator
from cabinsense.settings import Target
from cabinsense_tools.bundles.writing import revised
from cabinsense_tools.calibration.dataset import ScoredDataset, folds, group_folds, recordings_of
from cabinsense_tools.calibration.logistic import fit_calibration
from cabinsense_tools.calibration.svm import extended_head, fit_svms
from cabinsense_tools.evaluation.summary import Summary
from cabinsense_tools.files.keys import Truth

MIN_WINDOWS = 10  # with a target, and without it, before its score is touched
_SVM_C = 1.0
_WORTHWHILE = 0.97  # a way of fitting must bring Cllr below this share of a simpler one's
_CAUSE_FIGURES = ("right", "wrong", "needless")

UNCHANGED, CALIBRATION, SVMS = "unchanged", "calibration", "calibration and SVMs"


@dataclass(frozen=True)
class Adapted:
    bundle: Bundle
    method: str
    summaries: dict[str, Summary]  # by method, cross-validated
    added: list[str]
    untouched: list[str]  # targets with too few windows

    def json(self) -> str:
        summaries = {"before": self.summaries[UNCHANGED], "after": self.summaries[self.method]}
        return to_json({"method": self.method, "added": self.added, "untouched": self.untouched, **summaries}).decode()

    def text(self) -> str:
        targets = list(self.summaries[UNCHANGED].targets)
        shares = [name for name in _CAUSE_FIGURES if getattr(self.summaries[UNCHANGED].field, name, None)]
        rows = [["cross-validated", "Cavg", "Cllr", *targets, *shares]]
        for method, summary in self.summaries.items():
            figures = [summary.cavg, summary.cllr, *(summary.targets[target].cost for target in targets)]
            rows.append([method, *(f"{figure:.4f}" for figure in figures)])
            rows[-1] += [f"{getattr(summary.field, name).value:.1%}" for name in shares]
        gain = "nothing was gained: the known events keep their scores"
        lines = [aligned(rows), "", gain if self.method == UNCHANGED else f"refitted the {self.method}"]
        if self.added:
            lines.append(f"added {', '.join(self.added)}")
        if self.untouched:
            lines.append(f"not refitted, with under {MIN_WINDOWS} windows: {', '.join(self.untouched)}")
        return "\n".join(lines)


@dataclass(frozen=True)
class _Fit:
    calibration: Calibration
    svms: tuple[Doubles, Doubles] | None

    def scores(self, windows: ScoredDataset) -> Doubles:
        margins = [windows.vectors[-1] @ self.svms[0].T + self.svms[1]] if self.svms else []
        return Calibrator(self.calibration)(np.hstack([windows.outputs, *margins]))


def adapt(bundle: Bundle, windows: ScoredDataset, name: str, new_events: dict[str, str | None]) -> Adapted:
    """`new_events` gives each added event's phrase. The simplest method that cross-validation favours is used."""
    manifest = bundle.manifest
    old = [target.name for target in manifest.targets]
    _check_labels(windows, old, list(new_events))
    targets = old + list(new_events)
    truth = windows.truth(targets)
    enough = np.minimum(truth.sum(axis=0), (~truth).sum(axis=0)) >= MIN_WINDOWS
    if not enough[len(old) :].all() or not enough.any():
        lacking = list(new_events) or targets
        raise CabinsenseError(f"{', '.join(lacking)}: each needs {MIN_WINDOWS} windows with it, and as many without")
    is_new = np.arange(len(targets)) >= len(old)
    # For each method: the targets whose calibration is refitted, and those that get an SVM.
    methods = {UNCHANGED: (is_new, is_new), CALIBRATION: (enough, is_new), SVMS: (enough, enough)}

    prior = manifest.targets[0].prior
    all_targets = [*manifest.targets, *(Target(name=e, phrase=phrase, prior=prior) for e, phrase in new_events.items())]
    summaries = {}
    for method, (refitted, with_svm) in methods.items():
        scores = np.zeros(truth.shape)
        for fitted, tested in folds(windows.entries):
            fit = _fit(manifest, windows.select(fitted), targets, refitted, with_svm)
            scores[tested] = fit.scores(windows.select(tested))
        summaries[method] = windows.summary(name, targets, scores)
        summaries[method].field = windows.cause_figures(Policy(all_targets, manifest.exclusive), scores)
    best = UNCHANGED
    for method, summary in summaries.items():
        if summary.cllr < _WORTHWHILE * summaries[best].cllr and summary.cavg <= summaries[best].cavg:
            best = method

    fit = _fit(manifest, windows, targets, *methods[best])
    head = manifest.branches[-1].head
    adapted = revised(
        bundle,
        {head: extended_head(bundle.files[head], *fit.svms)} if fit.svms else {},
        name=name,
        calibration=fit.calibration,
        targets=all_targets,
        speakers=sorted({*manifest.speakers, *(entry.cells.get("speaker", "") for entry in windows.entries)} - {""}),
    )
    return Adapted(adapted, best, summaries, list(new_events), [targets[at] for at in np.flatnonzero(~enough)])


def _check_labels(windows: ScoredDataset, old: list[str], new: list[str]) -> None:
    if known := set(new) & set(old):
        raise CabinsenseError(f"the bundle already has {', '.join(sorted(known))}")
    for entry in windows.entries:
        if unknown := sorted(entry.events - {*old, *new}):
            advice = f"mend the label, or add the event with --add {unknown[0]}"
            raise CabinsenseError(f'{entry.origin}: "{unknown[0]}" is none of {", ".join(old)}; {advice}')


def _fit(manifest: Manifest, windows: ScoredDataset, targets: list[str], refitted: Truth, with_svm: Truth) -> _Fit:
    outputs, truth = windows.outputs.astype(np.float64), windows.truth(targets)
    old = manifest.calibration
    width, svms = outputs.shape[1], None
    if with_svm.any():
        svms = _svms(windows.vectors[-1], truth[:, with_svm])
        # Calibration must see margins as new windows will get them, not as those that the SVMs were fitted to.
        margins = np.zeros((len(truth), with_svm.sum()))
        for fitted, tested in group_folds([recordings_of(entry) or entry.speaker for entry in windows.entries]):
            weights, biases = _svms(windows.vectors[-1][fitted], truth[fitted][:, with_svm])
            margins[tested] = windows.vectors[-1][tested] @ weights.T + biases
        outputs = np.hstack([outputs, margins])
    matrix, offset = np.zeros((truth.shape[1], outputs.shape[1])), np.zeros(truth.shape[1])
    matrix[: len(old.matrix), :width], offset[: len(old.offset)] = old.matrix, old.offset
    own_svms = np.zeros_like(matrix)
    own_svms[with_svm, width:] = np.eye(with_svm.sum())
    columns = np.flatnonzero(refitted & _varied(truth))
    if len(columns):
        settings, only = manifest.calibration_settings, columns.tolist()
        new = fit_calibration(outputs, truth, targets, [matrix, own_svms], settings, only, unnamed=windows.unnamed())
        matrix[columns], offset[columns] = new.matrix, new.offset
    return _Fit(Calibration(matrix=matrix.tolist(), offset=offset.tolist()), svms)


def _varied(truth: Truth) -> Truth:
    return np.asarray(truth.any(axis=0) & ~truth.all(axis=0))


def _svms(vectors: Floats, truth: Truth) -> tuple[Doubles, Doubles]:
    """A target that one fold's speakers never had gets an SVM that always gives 0."""
    weights, biases, varied = np.zeros((truth.shape[1], vectors.shape[1])), np.zeros(truth.shape[1]), _varied(truth)
    if varied.any():
        weights[varied], biases[varied] = fit_svms(vectors, truth[:, varied], _SVM_C)
    return weights, biases
