"""New sounds from old ones, since a few hundred clips are soon learnt by heart."""

import numpy as np
from numpy.random import Generator

from cabinsense.pipeline.kernels import Samples, kernel
from cabinsense_tools.mixing.signals import count, faded, frame_powers, gain, log_uniform, normalised, wander

_GRAIN = 640
_HOP, _SEARCH = _GRAIN // 2, 96
_TAPER = np.hanning(_GRAIN + 1)[:-1].astype(np.float32)


@kernel
def _overlap_add(samples: Samples, tempo: float, taper: Samples, out: Samples) -> None:
    previous = _SEARCH - _HOP
    for at in range(0, len(out) - _GRAIN + 1, _HOP):
        natural = samples[previous + _HOP : previous + _GRAIN]
        best, first = np.float32(-np.inf), int(at * tempo)
        for start in range(first, first + 2 * _SEARCH, 2):
            candidate, likeness = samples[start : start + _HOP], np.float32(0)
            for index in range(_HOP):
                likeness += natural[index] * candidate[index]
            if likeness > best:
                best, previous = likeness, start
        grain, target = samples[previous : previous + _GRAIN], out[at : at + _GRAIN]
        for index in range(_GRAIN):
            target[index] += grain[index] * taper[index]


def at_tempo(samples: Samples, tempo: float) -> Samples:
    """Faster or slower at the same pitch, by overlap-add of grains that continue each other (WSOLA)."""
    length = int(len(samples) / tempo)
    out = np.zeros(length + _GRAIN, np.float32)
    _overlap_add(np.pad(samples, (_SEARCH, 2 * _GRAIN + 2 * _SEARCH)), tempo, _TAPER, out)
    return out[:length]


def inflected(rng: Generator, samples: Samples) -> Samples:
    """With another rise and fall in pitch and in loudness."""
    positions = np.cumsum(np.exp(rng.uniform(0, 0.12) * wander(rng, len(samples), 2)))
    bent = np.interp(positions[positions < len(samples)], np.arange(len(samples)), samples)
    return np.asarray(bent * np.exp(0.35 * wander(rng, len(bent), 4)), np.float32)


def overdriven(rng: Generator, samples: Samples) -> Samples:
    return np.asarray(np.tanh(normalised(samples) * log_uniform(rng, 1, 8)))


def spliced(rng: Generator, first: Samples, second: Samples) -> Samples:
    """The start of one and the end of the other, joined where each is quiet."""

    def cut(samples: Samples) -> int:
        powers = frame_powers(samples)
        near = int(rng.uniform(0.15, 0.7) * len(powers))
        return (near + int(np.argmin(powers[near : near + 10]))) * count(0.02)

    return np.concatenate([faded(first[: cut(first)]), faded(second[cut(second) :]) * gain(rng.normal(0, 3))])


def looped(rng: Generator, samples: Samples) -> Samples:
    """A short part, to be repeated as a figure of its own."""
    length = min(len(samples), count(rng.uniform(0.5, 2)))
    start = rng.integers(len(samples) - length + 1)
    return faded(samples[start : start + length], 0.02)
