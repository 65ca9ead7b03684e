"""The level of a window's audio, and whether it is silent, clipped or not audio at all."""

import math

import numpy as np

from cabinsense.errors import AudioError
from cabinsense.kernels.arrays import Samples
from cabinsense.kernels.levels import scale_and_measure

LEVEL_ABOVE_HZ = 300  # below it, rumble would decide every sound's level
_CLIPPED_SHARE = 0.0005
_LOUDEST = 64.0  # beyond any headroom: such floats were scaled as integers
_QUIETEST_SWING = 2.5 / 32768  # no more than dither


class LevelMeter:
    def __init__(self) -> None:
        self._low, self._high = math.inf, -math.inf
        self._energy = self._clipped = 0.0
        self._count = 0

    @property
    def has_signal(self) -> bool:
        return self._high - self._low > _QUIETEST_SWING

    @property
    def is_clipped(self) -> bool:
        return self._clipped > _CLIPPED_SHARE * self._count

    @property
    def level_db(self) -> float | None:
        return 10 * math.log10(self._energy / self._count) if self._energy else None

    def scale_and_add(self, samples: Samples, scale: float) -> None:
        """Multiply the samples by `scale` in place, which must bring full scale to 1, and measure them."""
        measures = np.empty(4)
        scale_and_measure(samples, scale, measures)
        low, high, energy, clipped = measures.tolist()
        peak = max(high, -low)
        if math.isnan(energy) or peak == math.inf:
            raise AudioError("the audio holds samples that are not finite numbers")
        if peak > _LOUDEST:
            raise AudioError(f"float samples must lie in [-1, 1], but one reaches {peak:g}")
        self._low, self._high = min(self._low, low), max(self._high, high)
        self._energy += energy
        self._clipped += clipped
        self._count += len(samples)
