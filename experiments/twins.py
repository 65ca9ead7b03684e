"""Cross-validation through the product: for each window, a twin of the bundle whose calibration never saw it."""

from pathlib import Path

import numpy as np

from cabinsense import Detector
from cabinsense.kernels.arrays import Samples
from cabinsense_tools.bundles.writing import revised
from cabinsense_tools.calibration.dataset import ScoredDataset, folds
from cabinsense_tools.calibration.logistic import fit_on, own_base_scores
from cabinsense_tools.files.keys import Entry, read_key
from cabinsense_tools.files.segments import recordings


def twins(model: str | None, folders: list[Path]) -> list[tuple[Entry, Samples, Detector]]:
    """`folders` are all that the bundle was calibrated on. A twin never saw its window's speaker or recordings."""
    whole = Detector.load(model)
    key = [entry for folder in folders for entry in read_key(folder / "key.csv")]
    entries, audio = map(list, zip(*recordings(key, None), strict=True))
    vectors = []
    for samples in audio:
        (window := whole.window()).push(samples)
        window.finish()
        vectors.append(window.vectors()[0])
    dataset = ScoredDataset(entries, [], whole.model.outputs([np.array(vectors)]))
    targets, settings = [target.name for target in whole.targets], whole.bundle.manifest.calibration_settings
    base_scores, detectors = own_base_scores(len(targets), dataset.outputs.shape[1]), {}
    for fitted, tested in folds(entries):
        calibration = fit_on(dataset.select(fitted), targets, base_scores, settings)
        detectors |= dict.fromkeys(tested, Detector(revised(whole.bundle, calibration=calibration)))
    return [(entry, audio[row], detectors[row]) for row, entry in enumerate(entries)]
