"""From log band energies to the values of a frame."""

import math

import numpy as np

from cabinsense.kernels.arrays import Floats, Frames
from cabinsense.kernels.compiling import kernel
from cabinsense.kernels.spectrum import ENERGY_FLOOR

# The share of the way that a noise floor moves towards a frame: it drops into pauses and creeps up in sound.
FLOOR_FALL, FLOOR_RISE = 0.08, 0.005
_SETTLING_FRAMES = 4
_SILENCE = math.log(2 * ENERGY_FLOOR)


@kernel
def frequency_filter(energies: Frames, out: Frames) -> None:
    """H(z) = z - 1/z along the bands, into the first columns of `out`. Beyond the ends, bands count as 0."""
    last = energies.shape[1] - 1
    for frame in range(len(energies)):
        row, filtered = energies[frame], out[frame]
        for band in range(last - 1):
            filtered[band + 1] = row[band + 2] - row[band]
        filtered[0] = row[1]
        filtered[last] = -row[last - 1]


@kernel
def floor_contrast(energies: Frames, floor: Floats, seen: int, out: Frames) -> int:
    """Each band's height above its running floor, into the last columns of `out`.

    `seen` counts the frames that `floor` has followed so far, and the new count is returned.
    """
    bands = len(floor)
    for frame in range(len(energies)):
        row, contrast = energies[frame], out[frame, out.shape[1] - bands :]
        if row[bands // 4] < _SILENCE:  # a muted microphone says nothing about the cabin's noise
            contrast[:] = 0
            continue
        seen += 1
        settling = 1 / seen if seen <= _SETTLING_FRAMES else 0.0
        fall, rise = np.float32(max(FLOOR_FALL, settling)), np.float32(max(FLOOR_RISE, settling))
        for band in range(bands):
            height = row[band] - floor[band]
            floor[band] += height * (rise if height > 0 else fall)
            contrast[band] = row[band] - floor[band]
    return seen
