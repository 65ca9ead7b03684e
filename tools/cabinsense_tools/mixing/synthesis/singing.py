"""Singing made from speech: its vowels are held, and its pitch is replaced by a tune."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.signal import ShortTimeFFT

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense_tools.mixing.signals import log_uniform, normalised, wander, white
from cabinsense_tools.mixing.synthesis.melody import MAJOR_SCALE

_HOP = 128
_STFT = ShortTimeFFT(np.hanning(513)[:-1], _HOP, RATE)


def sung(rng: Generator, speech: Samples) -> Samples:
    power = np.abs(_STFT.stft(np.pad(speech, (0, 512)))) ** 2
    envelope = np.sqrt(gaussian_filter1d(power, 3.5, axis=0))  # wide enough to hide the speaker's harmonics
    low, high = power[3:48].sum(axis=0), power[96:].sum(axis=0)
    voiced = uniform_filter1d((low > 2 * high).astype(float), 3)
    vowel = uniform_filter1d(voiced * (low > 0.05 * np.percentile(low, 90)), 5)
    position = np.cumsum(1 + rng.uniform(0.7, 3) * vowel)
    source = np.interp(np.arange(min(position[-1], 1000)), position, np.arange(len(position))).astype(int)

    length = len(source) * _HOP
    lengths = rng.choice([1, 1, 2, 2, 4], 60) * round(rng.uniform(0.16, 0.32) * RATE)
    degrees = np.clip(5 + np.cumsum(rng.integers(-2, 3, 60)), 0, len(MAJOR_SCALE) - 1)
    tune = uniform_filter1d(np.repeat(MAJOR_SCALE[degrees], lengths)[:length].astype(float), rng.integers(400, 1600))
    vibrato = rng.uniform(0, 0.7) * np.sin(2 * np.pi * rng.uniform(4.5, 6.5) * np.arange(length) / RATE)
    hertz = log_uniform(rng, 130, 420) * 2 ** ((tune + vibrato + 0.15 * wander(rng, length, 6)) / 12)
    # A train of pulses, each a windowed sinc, so that it is free of aliasing.
    samples_off = ((np.cumsum(hertz) / RATE + 0.5) % 1 - 0.5) * RATE / hertz
    pulses = np.sinc(0.9 * samples_off) * np.exp(-((samples_off / 8) ** 2)) * np.sqrt(RATE / hertz)

    frames = slice(0, len(source))
    buzz, breath = _STFT.stft(pulses)[:, frames], _STFT.stft(white(rng, length))[:, frames]
    excitation = buzz * voiced[source] + breath * (1.05 - voiced[source])
    level = np.sqrt(low + high)[source]
    compression = (level + 0.1 * level.max()) ** -rng.uniform(0.2, 0.7)
    return normalised(_STFT.istft(excitation * envelope[:, source] * compression))
