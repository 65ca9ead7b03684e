"""A bundle's trials on a set of windows."""

from collections.abc import Iterable

import numpy as np

from cabinsense.detector import Detector
from cabinsense.errors import CabinsenseError
from cabinsense.settings import OperatingPoint
from cabinsense_tools.evaluation.trials import Trials, some
from cabinsense_tools.files.segments import Scored


def bundle_trials(detector: Detector, windows: Iterable[Scored], point: OperatingPoint) -> Trials:
    """As in the paper, each target is decided by its own score, `no_event` too."""
    entries, rows = [], []
    for scored in windows:
        entries.append(scored.entry)
        rows.append([event.score for event in scored.result.events.values()])
    if not entries:
        raise CabinsenseError("no window could be scored")
    warnings = []
    if known := sorted({entry.cells.get("speaker", "") for entry in entries} & set(detector.bundle.manifest.speakers)):
        warnings.append(f"{detector.name} was trained on these speakers, which flatters its figures: {some(known)}")
    scores = np.array(rows)
    targets = [target.name for target in detector.targets]
    return Trials(detector.name, targets, entries, scores, scores > point.threshold, warnings)
