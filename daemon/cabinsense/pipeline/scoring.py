"""A bundle made ready to run: its fronts, its heads and its calibration."""

from collections.abc import Mapping, Sequence

import numpy as np

from cabinsense.manifest import Manifest
from cabinsense.pipeline.branch import Front, Head
from cabinsense.pipeline.kernels import Doubles, Floats


class Model:
    def __init__(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        self.manifest = manifest
        self.fronts = [Front(branch, files) for branch in manifest.branches]
        self._heads = [Head(files[branch.head]) for branch in manifest.branches]
        self._matrix = np.array(manifest.calibration.matrix).T
        self._offset = np.array(manifest.calibration.offset)

    def outputs(self, vectors: Sequence[Floats]) -> Floats:
        """From each branch's (windows, values) to all heads' outputs side by side."""
        return np.concatenate([head(part) for head, part in zip(self._heads, vectors, strict=True)], axis=1)

    def scores(self, vectors: Sequence[Floats]) -> Doubles:
        """Calibrated, (windows, targets)."""
        return np.asarray(self.outputs(vectors) @ self._matrix + self._offset)
