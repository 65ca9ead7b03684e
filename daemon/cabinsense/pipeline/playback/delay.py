"""How many frames the microphone lags the reference."""

import numpy as np

from cabinsense.kernels.echo import Spectra
from cabinsense.pipeline.playback.spectra import BINS, as_complex

MAX_LAG = 18
_KEEP = 0.9  # of the evidence, from one block to the next
_TINY = 1e-9


class LagFinder:
    """Cross-correlates the phases in each bin, so that a loud driver counts no more than a quiet echo."""

    def __init__(self) -> None:
        self._correlation = np.zeros((MAX_LAG + 1, BINS), np.complex64)

    def add(self, microphone: Spectra, reference: Spectra) -> int:
        """The likeliest lag so far. `reference` ends with `microphone`, and starts at least MAX_LAG frames sooner."""
        heard, played = as_complex(microphone), as_complex(reference[-len(microphone) - MAX_LAG :]).conj()
        heard /= np.abs(heard) + _TINY
        magnitudes = np.abs(played)
        played /= magnitudes + (1e-3 * magnitudes.max() + _TINY)  # what is 60 dB down cannot be heard
        self._correlation *= _KEEP
        for lag, correlation in enumerate(self._correlation):
            correlation += (heard * played[MAX_LAG - lag :][: len(heard)]).sum(axis=0)
        return int(np.square(np.abs(self._correlation)).sum(axis=1).argmax())
