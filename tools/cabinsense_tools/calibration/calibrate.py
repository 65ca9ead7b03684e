"""Giving a new or fused bundle its calibration."""

from dataclasses import dataclass

from cabinsense.bundle.reading import Bundle
from cabinsense.detector import Detector
from cabinsense.kernels.arrays import Doubles
from cabinsense_tools.bundles.writing import revised
from cabinsense_tools.calibration.dataset import ScoredDataset, scored_dataset
from cabinsense_tools.calibration.logistic import cross_validated, fit_on
from cabinsense_tools.evaluation.summary import Summary
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.files.segments import answered


@dataclass(frozen=True)
class Calibrated:
    bundle: Bundle
    summary: Summary  # cross-validated, on the calibration windows


def calibrate_on_key(bundle: Bundle, key: list[Entry], channel: int | None, base_scores: list[Doubles]) -> Calibrated:
    detector = Detector(bundle)
    dataset = scored_dataset(detector, answered(detector, [entry for entry in key if entry.events], channel))
    return calibrate(bundle, dataset, base_scores)


def calibrate(bundle: Bundle, dataset: ScoredDataset, base_scores: list[Doubles]) -> Calibrated:
    manifest = bundle.manifest
    targets, settings = [target.name for target in manifest.targets], manifest.calibration_settings
    summary = dataset.summary(manifest.name, targets, cross_validated(dataset, targets, base_scores, settings))
    calibration = fit_on(dataset, targets, base_scores, settings)
    return Calibrated(revised(bundle, calibration=calibration), summary)
