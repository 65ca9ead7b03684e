"""Several bundles as one: their branches side by side, under one new calibration."""

import numpy as np
from scipy.linalg import block_diag

from cabinsense.bundle.manifest import Calibration
from cabinsense.bundle.reading import Bundle
from cabinsense.errors import BundleError
from cabinsense.kernels.arrays import Doubles
from cabinsense_tools.bundles.writing import revised
from cabinsense_tools.calibration.calibrate import Calibrated, calibrate_on_key
from cabinsense_tools.files.keys import Entry


def fuse(name: str, bundles: list[Bundle], key: list[Entry], channel: int | None = None) -> Calibrated:
    bundle, base_scores = joined(name, bundles)
    return calibrate_on_key(bundle, key, channel, base_scores)


def joined(name: str, bundles: list[Bundle]) -> tuple[Bundle, list[Doubles]]:
    """Not yet calibrated, and with each member's scores as base scores. All settings are the first bundle's."""
    targets = [target.name for target in bundles[0].manifest.targets]
    branches, files, matrices = [], dict[str, bytes](), []
    for number, bundle in enumerate(bundles, 1):
        manifest = bundle.manifest
        own = [target.name for target in manifest.targets]
        if set(own) != set(targets):
            raise BundleError(f"{manifest.name} has other targets than {bundles[0].manifest.name}")
        matrices.append(np.array(manifest.calibration.matrix)[[own.index(target) for target in targets]])
        files |= {f"{number}-{file}": content for file, content in bundle.files.items()}
        for branch in manifest.branches:
            encoder = branch.encoder and branch.encoder.model_copy(update={"graph": f"{number}-{branch.encoder.graph}"})
            names = {"gaussians": f"{number}-{branch.gaussians}", "head": f"{number}-{branch.head}"}
            branches.append(branch.model_copy(update={**names, "encoder": encoder}))
    bundle = revised(
        Bundle(bundles[0].manifest, files),
        name=name or bundles[0].manifest.name,
        branches=branches,
        calibration=Calibration(matrix=np.hstack(matrices).tolist(), offset=[0.0] * len(targets)),
        speakers=sorted({speaker for bundle in bundles for speaker in bundle.manifest.speakers}),
    )
    return bundle, np.vsplit(block_diag(*matrices), len(bundles))
