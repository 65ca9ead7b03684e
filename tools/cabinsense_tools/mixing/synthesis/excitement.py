"""Excited and shouted speech, made from calm speech."""

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.signal import istft, stft

from cabinsense.kernels.arrays import Samples
from cabinsense_tools.mixing.signals import at_speed, log_uniform, normalised, shaped, to_samples, wander
from cabinsense_tools.mixing.variation import at_tempo

_FRAME = 512
_ENVELOPE_CEPSTRA = 22  # fewer than the period of any voice, so the envelope holds no harmonics


def excited(rng: Generator, speech: Samples) -> Samples:
    """Higher, with wider swings of pitch, and brighter. The formants stay near where they were."""
    speech = np.pad(speech[: to_samples(6)], (0, 4 * _FRAME))
    rise = log_uniform(rng, 1.1, 1.9)
    positions = np.cumsum(np.exp(rng.uniform(0.04, 0.2) * wander(rng, 2 * len(speech), rng.uniform(2, 5))))
    swung = np.interp(positions[positions < len(speech)], np.arange(len(speech)), speech).astype(np.float32)
    raised = at_tempo(at_speed(swung, rise), rng.uniform(0.85, 1.15) / rise)

    spectrum = stft(raised, nperseg=_FRAME, noverlap=3 * _FRAME // 4)[2]
    cepstra = fft.dct(np.log(np.abs(spectrum) + 1e-4 * np.abs(spectrum).max()), axis=0)
    cepstra[_ENVELOPE_CEPSTRA:] = 0
    envelope = fft.idct(cepstra, axis=0)
    bins = np.arange(len(envelope))
    source_bins = np.minimum(bins * rise / rng.uniform(1, 1.15), bins[-1] * 0.93).astype(int)
    correction = np.exp(np.clip(envelope[source_bins] - envelope, -3, 2.5))
    restored = istft(spectrum * correction, nperseg=_FRAME, noverlap=3 * _FRAME // 4)[1].astype(np.float32)
    effort_db = rng.uniform(0, 12)
    return normalised(shaped(restored, [250, 1000, 3000, 7000], np.array([-0.5, 0.5, 1, 0.3]) * effort_db))
