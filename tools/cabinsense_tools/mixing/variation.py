"""New sounds from old ones, since a few hundred clips are soon learnt by heart."""

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense.kernels.compiling import kernel
from cabinsense_tools.mixing.signals import (
    add_at,
    faded,
    frame_powers,
    gain,
    log_uniform,
    loud_moment,
    normalised,
    reverberant_tail,
    shaped,
    to_samples,
    wander,
)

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


def drawled(rng: Generator, speech: Samples) -> Samples:
    """With one vowel held, as by someone who is still thinking."""
    start = loud_moment(rng, speech)
    end = min(len(speech), start + to_samples(0.16))
    held = at_tempo(speech[start:end], rng.uniform(0.25, 0.6))
    return np.concatenate([faded(speech[:start], 0.002), held, faded(speech[end:], 0.002)]) if start else speech


def hummed(rng: Generator, speech: Samples) -> Samples:
    """As if said with closed lips."""
    edge = rng.uniform(280, 500)
    return shaped(speech, [edge, 2 * edge, 2500, 8000], [0, -rng.uniform(15, 28), -rng.uniform(22, 36), -55])


def overdriven(rng: Generator, samples: Samples) -> Samples:
    return np.asarray(np.tanh(normalised(samples) * log_uniform(rng, 1, 8)))


def spliced(rng: Generator, first: Samples, second: Samples) -> Samples:
    """The start of one and the end of the other, joined where each is quiet."""

    def cut(samples: Samples) -> int:
        powers = frame_powers(samples)
        near = int(rng.uniform(0.15, 0.7) * len(powers))
        return (near + int(np.argmin(powers[near : near + 10]))) * to_samples(0.02)

    return np.concatenate([faded(first[: cut(first)]), faded(second[cut(second) :]) * gain(rng.normal(0, 3))])


def looped(rng: Generator, samples: Samples) -> Samples:
    """A short part, to be repeated as a figure of its own."""
    length = min(len(samples), to_samples(rng.uniform(0.5, 2)))
    start = rng.integers(len(samples) - length + 1)
    return faded(samples[start : start + length], 0.02)


def echoed(rng: Generator, samples: Samples) -> Samples:
    out, delay, feedback = samples.copy(), to_samples(log_uniform(rng, 0.04, 0.45)), rng.uniform(0.3, 0.7)
    for repeat in range(1, 4):
        add_at(out, samples * feedback**repeat, repeat * delay)
    return out


def in_a_hall(rng: Generator, samples: Samples, seconds: float | None = None) -> Samples:
    hall = reverberant_tail(rng, seconds or log_uniform(rng, 0.3, 2), 5)
    hall[0] = np.linalg.norm(hall) * gain(rng.uniform(-12, 6))
    return normalised(fftconvolve(samples, hall)[: len(samples)])


def with_vibrato(rng: Generator, samples: Samples) -> Samples:
    """By chance beside the steady sound, which makes a chorus."""
    turn, positions = 2 * np.pi * log_uniform(rng, 0.5, 7) / RATE, np.arange(len(samples), dtype=np.float32)
    bent = np.interp(positions + log_uniform(rng, 0.003, 0.02) / turn * np.sin(turn * positions), positions, samples)
    return np.asarray(bent + rng.integers(2) * samples, np.float32)


def narrowed(rng: Generator, samples: Samples) -> Samples:
    """As if recorded by a telephone."""
    edge = rng.uniform(3000, 4600)
    return shaped(samples, [edge, 1.1 * edge], [0, -60])


def in_a_room(rng: Generator, samples: Samples) -> Samples:
    return in_a_hall(rng, np.pad(samples, (0, to_samples(0.25))), log_uniform(rng, 0.15, 0.7))


EFFECTS = (echoed, in_a_hall, with_vibrato)
# Each with its chance, as a multiple of a profile's `variation`. Overdrive gives a narrow recording upper harmonics.
BURST_CHANGES = ((inflected, 1.5), (overdriven, 1.0), (narrowed, 0.7), (in_a_room, 1.0))
