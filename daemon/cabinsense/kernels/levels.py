"""The extremes, energy and clipping of a block of samples."""

import numpy as np

from cabinsense.kernels.arrays import Doubles, Samples
from cabinsense.kernels.compiling import kernel
from cabinsense.kernels.lanes import LANES, largest, load, maximum, splat

_FULL_SCALE = 0.999


@kernel
def scale_and_measure(samples: Samples, scale: float, out: Doubles) -> None:
    """Scale in place. `out` gets the lowest and the highest sample, the energy, and the count of clipped samples."""
    energy = np.float32(0)
    for index in range(len(samples)):
        samples[index] *= np.float32(scale)
        energy += samples[index] * samples[index]
    highs, negated_lows = splat(-np.inf), splat(-np.inf)
    whole = len(samples) - len(samples) % LANES
    for at in range(0, whole, LANES):
        highs = maximum(load(samples, at), highs)
        negated_lows = maximum(0 - load(samples, at), negated_lows)
    low, high = -largest(negated_lows), largest(highs)
    for sample in samples[whole:]:
        low, high = min(low, sample), max(high, sample)
    clipped = 0
    if max(high, -low) >= _FULL_SCALE:
        for index in range(len(samples)):
            clipped += abs(samples[index]) >= _FULL_SCALE
    out[0], out[1], out[2], out[3] = low, high, energy, clipped
