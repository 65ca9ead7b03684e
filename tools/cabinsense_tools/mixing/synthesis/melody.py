"""Slow tunes on a bowed or blown instrument. Without them, any two held notes are taken for a two-tone siren."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from cabinsense.kernels.arrays import Samples
from cabinsense_tools.mixing.signals import (
    CLIP_SECONDS,
    gain,
    log_uniform,
    normalised,
    shaped,
    time_axis,
    to_samples,
    tone,
    wander,
    white,
)
from cabinsense_tools.mixing.variation import in_a_hall

MAJOR_SCALE = np.array([-5, -3, -1, 0, 2, 4, 5, 7, 9, 11, 12])  # in semitones


def slow_melody(rng: Generator) -> Samples:
    """One player, by chance over one or two slower and lower ones, in a hall."""
    tonic, beat = log_uniform(rng, 220, 1000), log_uniform(rng, 0.11, 0.35)
    out = _line(rng, tonic, beat)
    for _ in range(rng.choice(3, p=[0.5, 0.3, 0.2])):
        out += _line(rng, tonic / rng.choice([1, 2, 2, 4]), beat * rng.choice([1, 2, 4])) * gain(rng.uniform(-16, 0))
    return in_a_hall(rng, out)


def _line(rng: Generator, tonic_hz: float, beat: float) -> Samples:
    """Unlike a siren's, its notes differ in length and loudness, and swell and waver."""
    time, notes = time_axis(CLIP_SECONDS), 60
    starts = np.cumsum([0, *rng.choice([1, 1, 2, 2, 3, 4, 6], notes - 1) * beat * rng.lognormal(0, 0.06, notes - 1)])
    note = np.searchsorted(starts, time, "right") - 1
    since_start, length = time - starts[note], len(time)
    degrees = [int(rng.integers(len(MAJOR_SCALE)))]
    while len(degrees) < notes:
        degrees.append((degrees[-1] + int(rng.choice([-3, -2, -1, -1, -1, 1, 1, 1, 2, 3]))) % len(MAJOR_SCALE))
    semitones = uniform_filter1d(MAJOR_SCALE[degrees][note].astype(float), to_samples(log_uniform(rng, 0.005, 0.09)))
    depth = log_uniform(rng, 0.02, 0.5) * -np.expm1(-since_start / rng.uniform(0.05, 0.4))
    semitones += depth * np.sin(2 * np.pi * (rng.uniform(4.5, 7) * time + 0.2 * wander(rng, length, 1.5)))
    semitones += log_uniform(rng, 0.01, 0.12) * wander(rng, length, 5)

    loudness = (rng.lognormal(0, 0.35, notes) * (rng.random(notes) > 0.06))[note]
    loudness *= 1 - rng.uniform(0, 1) * np.exp(-since_start / log_uniform(rng, 0.02, 0.2))
    loudness = uniform_filter1d(loudness * np.exp(0.2 * wander(rng, length, 3)), to_samples(0.02))
    harmonics = rng.lognormal(0, 0.5, 14) / np.arange(1, 15) ** rng.uniform(0.3, 2.5)
    played = tone(tonic_hz * 2 ** (semitones / 12), harmonics)
    played += white(rng, length) * (played.std() * gain(rng.uniform(-45, -18)))  # of the bow or the breath
    body = np.geomspace(150, 8000, 40)
    played = normalised(shaped(played * loudness.astype("f"), body, rng.normal(0, rng.uniform(1, 6), len(body))))
    return np.asarray(played / (played.std() + 1e-9))
