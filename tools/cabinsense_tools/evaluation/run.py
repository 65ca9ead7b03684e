"""A bundle's trials on a set of windows."""

from collections.abc import Iterable

import numpy as np

from cabinsense.detector import Detector
from cabinsense.errors import CabinsenseError
from cabinsense.settings import OperatingPoint
from cabinsense_tools.evaluation.trials import Trials, first_few
from cabinsense_tools.files.segments import Scored


def bundle_trials(name: str, detector: Detector, windows: Iterable[Scored], point: OperatingPoint) -> Trials:
    """As in the paper, each target is decided by its own score, `no_event` too."""
    entries, results = [], []
    for scored in windows:
        entries.append(scored.entry)
        results.append(scored.result)
    if not entries:
        raise CabinsenseError("no window could be scored")
    speakers = {entry.cells.get("speaker", "") for entry in entries}
    warnings = []
    if known := sorted(speakers.intersection(detector.bundle.manifest.speakers)):
        warnings.append(f"{name} was trained on these speakers, which flatters its figures: {first_few(known)}")
    targets = [target.name for target in detector.targets]
    scores = np.array([[result.events[target].score for target in targets] for result in results])
    return Trials(name, targets, entries, scores, scores > point.threshold, warnings, results=results)
