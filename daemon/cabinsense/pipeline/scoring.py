"""A bundle made ready to run: its fronts, its heads and its calibration."""

from collections.abc import Mapping, Sequence

import numpy as np

from cabinsense.manifest import Manifest
from cabinsense.pipeline.branch import Front, Head
from cabinsense.pipeline.kernels import Doubles, Floats, kernel


@kernel
def _calibrate(outputs: Floats, matrix: Doubles, scores: Doubles) -> None:
    """Add the product to `scores`. At a release, BLAS is cold and would take far longer."""
    for target in range(len(scores)):
        for output in range(len(outputs)):
            scores[target] += matrix[target, output] * outputs[output]


class Model:
    def __init__(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        self.manifest = manifest
        self.fronts = [Front(branch, files) for branch in manifest.branches]
        self._heads = [Head(files[branch.head]) for branch in manifest.branches]
        self._matrix = np.array(manifest.calibration.matrix)
        self._offset = np.array(manifest.calibration.offset)

    def outputs(self, vectors: Sequence[Floats]) -> Floats:
        """From each branch's (windows, values) to all heads' outputs side by side."""
        return np.concatenate([head(part) for head, part in zip(self._heads, vectors, strict=True)], axis=1)

    def scores(self, vectors: Sequence[Floats]) -> list[float]:
        """From one window's vector for each branch to its calibrated scores."""
        outputs, scores = self.outputs([vector[None] for vector in vectors])[0], self._offset.copy()
        if len(outputs) != self._matrix.shape[1]:
            raise ValueError(f"the heads give {len(outputs)} outputs, not the calibration's {self._matrix.shape[1]}")
        _calibrate(outputs, self._matrix, scores)
        return [round(score, 5) for score in scores.tolist()]
