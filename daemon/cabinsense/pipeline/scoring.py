"""A bundle made ready to run: its frontends, its heads and its calibration."""

from collections.abc import Mapping, Sequence

import numpy as np

from cabinsense.bundle.manifest import Calibration, Manifest
from cabinsense.kernels.arrays import Doubles, Floats
from cabinsense.pipeline.branch import Frontend, Head


class Calibrator:
    def __init__(self, calibration: Calibration) -> None:
        self._matrix, self._offset = np.array(calibration.matrix), np.array([calibration.offset])

    def __call__(self, outputs: Floats | Doubles) -> Doubles:
        """From (windows, outputs) to (windows, targets) of log-likelihood ratios."""
        if outputs.shape[1] != self._matrix.shape[1]:
            raise ValueError(f"the heads give {outputs.shape[1]} outputs; calibration takes {self._matrix.shape[1]}")
        # Not `@`: at a release, BLAS is cold and would take far longer.
        scores: Doubles = np.einsum("wo,to->wt", outputs.astype(float), self._matrix) + self._offset
        return scores


class Model:
    def __init__(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        self.manifest = manifest
        self.frontends = [Frontend(branch, files) for branch in manifest.branches]
        self._heads = [Head(files[branch.head]) for branch in manifest.branches]
        self._calibrate = Calibrator(manifest.calibration)

    def outputs(self, vectors: Sequence[Floats]) -> Floats:
        """From each branch's (windows, values) to all heads' outputs side by side."""
        return np.concatenate([head(part) for head, part in zip(self._heads, vectors, strict=True)], axis=1)

    def scores(self, vectors: Sequence[Floats]) -> list[float]:
        """From one window's vector for each branch to its calibrated scores."""
        scores = self._calibrate(self.outputs([vector[None] for vector in vectors]))
        return [round(score, 5) for score in scores.tolist()[0]]
