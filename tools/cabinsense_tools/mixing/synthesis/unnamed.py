"""Loud sounds that are no event, so that the model has somewhere to put what it does not know."""

import numpy as np
from numpy.random import Generator

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Doubles, Samples
from cabinsense_tools.mixing.signals import (
    at_level,
    at_speed,
    coloured_noise,
    faded,
    gain,
    log_uniform,
    loud_moment,
    normalised,
    shaped,
    time_axis,
    to_samples,
    tone,
    wander,
    white,
)
from cabinsense_tools.mixing.variation import at_tempo

_SHORTEST_PERIOD, _LONGEST_PERIOD = 32, 200  # of a speaking voice, in samples


def scream(rng: Generator) -> Samples:
    """One held, strained open vowel, from a man's shout to a shriek."""
    time = time_axis(log_uniform(rng, 0.6, 3.2))
    length, octaves = len(time), _pitch_arch(rng, time)
    octaves += log_uniform(rng, 0.001, 0.06) * wander(rng, length, 90)
    if rng.random() < 0.3:  # the voice breaks into another register
        octaves += rng.uniform(0.1, 0.5) * np.tanh(20 * (wander(rng, length, 2) - 0.7)) / 2
    pitch = np.clip(rng.lognormal(np.log(750), 0.5), 280, 2500) * 2**octaves
    voice = tone(pitch, rng.lognormal(0, 0.5, 24) / np.arange(1, 25) ** rng.uniform(0.3, 2))
    voice *= 1 + log_uniform(rng, 0.03, 0.6) * wander(rng, length, rng.uniform(60, 300))  # roughness
    voice += white(rng, length) * voice.std() * gain(rng.uniform(-40, -6))
    hertz = np.geomspace(100, 8000, 120)
    formants = np.array([rng.uniform(700, 1150), rng.uniform(1200, 1900), rng.uniform(2500, 3400), 4200])
    peaks = (
        rng.uniform(0.4, 1)
        * rng.uniform([14, 12, 6, 0], 22)
        * np.exp(-((np.log2(hertz[:, None] / formants) / 0.25) ** 2))
    )
    voice = shaped(voice, hertz, peaks.max(axis=1) - rng.uniform(4, 14) * np.log2(np.maximum(hertz / 3000, 1)))
    voice = shaped(voice, [2000, 4000, 8000], np.array([0, -1, -1.5]) * rng.uniform(0, 20))
    return normalised(voice * _envelope(rng, time))


def held_shout(rng: Generator, speech: Samples) -> Samples:
    """A real vowel, held and raised. If all screams were pure synthesis, any real one would be taken for crying."""
    time = time_axis(log_uniform(rng, 0.7, 3))
    voice = _held_vowel(rng, speech, log_uniform(rng, 260, 900), _pitch_arch(rng, time))
    voice = np.tanh(voice / (voice.std() + 1e-9) * log_uniform(rng, 0.3, 3))  # strain
    return normalised(
        shaped(voice, [300, 1000, 3500, 8000], -rng.uniform([0, 0, -6, 5], [15, 1, 8, 25])) * _envelope(rng, time)
    )


def sneeze(rng: Generator, speech: Samples) -> Samples:
    """Perhaps a voiced gasp, then a hiss that bursts out, and mostly a breathy vowel whose pitch falls."""
    hertz, parts = log_uniform(rng, 190, 520), []

    def add(sound: Samples, low_db: float, high_db: float) -> None:
        parts.append(faded(at_level(sound, rng.uniform(low_db, high_db)), 0.02))

    def vowel(octaves: float) -> Samples:
        length = to_samples(rng.uniform(0.12, 0.4))
        voice = _held_vowel(rng, speech, hertz, np.linspace(0, octaves, length))
        breath = coloured_noise(rng, length, 1800)
        voice += breath * (voice.std() / breath.std() * gain(rng.uniform(-22, 0)))
        return voice * np.geomspace(1, rng.uniform(0.15, 1), length, dtype=np.float32)

    if rng.random() < 0.6:
        add(vowel(rng.uniform(-0.1, 0.4)), -14, 2)
        parts.append(np.zeros(to_samples(rng.uniform(0.03, 0.25)), np.float32))
    add(coloured_noise(rng, to_samples(rng.uniform(0.08, 0.3)), log_uniform(rng, 2200, 6000)), -6, 4)
    if rng.random() < 0.85:
        add(vowel(-rng.uniform(0.2, 0.9)), -8, 4)
    return normalised(np.concatenate(parts))


def noise_burst(rng: Generator) -> Samples:
    """A few rushes of noise: a nose being blown, a hiss, a zip or rustling paper."""
    centre, flutter_hz = log_uniform(rng, 500, 5000), log_uniform(rng, 15, 400)
    flutter, parts = rng.uniform(0, 0.9), []
    for _ in range(rng.choice([1, 1, 2, 3])):
        time = time_axis(log_uniform(rng, 0.35, 1.8))
        rush = coloured_noise(rng, len(time), centre)
        rush *= np.exp(flutter * wander(rng, len(time), flutter_hz))
        if rng.random() < 0.3:  # it buzzes
            pitch = log_uniform(rng, 90, 600) * np.exp(0.1 * wander(rng, len(time), 4))
            rush *= 1 + 0.8 * tone(pitch * np.exp(0.04 * wander(rng, len(time), 150)), [1, 0.7, 0.4])
        parts += [rush * _envelope(rng, time), np.zeros(to_samples(rng.uniform(0.05, 0.5)))]
    return normalised(np.concatenate(parts))


def _held_vowel(rng: Generator, speech: Samples, hertz: float, octaves: Doubles) -> Samples:
    """One of the speaker's vowels, raised towards `hertz` and bent by `octaves`, for as long as those last."""
    start = max(0, loud_moment(rng, speech) - to_samples(0.04))
    vowel = np.pad(speech, (0, to_samples(0.3)))[start : start + to_samples(rng.uniform(0.14, 0.24))]
    likeness = np.correlate(vowel, vowel[:-_LONGEST_PERIOD])
    spoken_hz = RATE / (_SHORTEST_PERIOD + int(likeness[_SHORTEST_PERIOD:].argmax()))
    raised = at_speed(vowel, float(np.clip(hertz / spoken_hz, 1, 3)))
    raised = np.concatenate([raised, raised[::-1]])
    held = at_tempo(raised, 0.7 * len(raised) / len(octaves))
    return np.asarray(np.interp(np.cumsum(2**octaves), np.arange(len(held)), held), np.float32)


def _pitch_arch(rng: Generator, time: Doubles) -> Doubles:
    """In octaves: a quick rise, an unsteady hold, and a fall as the breath runs out."""
    octaves = -rng.uniform(0.1, 0.7) * np.exp(-time / rng.uniform(0.03, 0.15))
    octaves -= rng.uniform(0, 0.8) * (time / time[-1]) ** rng.uniform(2, 12)
    return np.asarray(octaves + log_uniform(rng, 0.004, 0.08) * wander(rng, len(time), log_uniform(rng, 3, 20)))


def _envelope(rng: Generator, time: Doubles) -> Doubles:
    attack = -np.expm1(-time / log_uniform(rng, 0.015, 0.2))
    release = -np.expm1(-time[::-1] / log_uniform(rng, 0.02, 0.4))
    return np.asarray(attack * release * np.exp(0.25 * wander(rng, len(time), 5)))
