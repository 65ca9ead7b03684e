"""Wipers and creaking trim. They belong to the background, however much their rubbing is like a voice."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Doubles, Samples
from cabinsense_tools.mixing.signals import (
    CLIP_SECONDS,
    add_at,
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

_LENGTH = to_samples(CLIP_SECONDS)


def wipers(rng: Generator, rubs: Sequence[Samples] = ()) -> Samples:
    """A motor that labours through each stroke, the blades' swish and perhaps their squeal, and a thud at each turn.

    Each of `rubs` comes at the same point of every cycle.
    """
    stroke, strokes_per_cycle = rng.uniform(0.4, 0.95), 2 + rng.choice([0, 0, rng.uniform(0.3, 3)])
    phase = time_axis(CLIP_SECONDS) / stroke % strokes_per_cycle
    motion = np.abs(np.sin(np.pi * phase)) * (phase < 2) * np.where(phase < 1, 1, rng.uniform(0.5, 1))

    def layer(sound: Samples | Doubles, low_db: float, high_db: float) -> Samples:
        return at_level(sound, rng.uniform(low_db, high_db))

    out = layer(coloured_noise(rng, _LENGTH, log_uniform(rng, 300, 5000)) * motion ** rng.uniform(0.5, 2), -8, 0)
    hum = log_uniform(rng, 60, 380) * (1 + rng.uniform(-0.25, 0.25) * motion)
    harmonics = rng.lognormal(0, 0.9, 10) / np.arange(1, 11) ** rng.uniform(0.5, 2)
    out += layer(tone(hum, harmonics) * motion ** rng.uniform(0.3, 2), -14, 6)
    if rng.random() < 0.35:
        pitch = log_uniform(rng, 90, 1200) * (1 + 0.3 * motion + 0.03 * wander(rng, _LENGTH, 40))
        grip = np.maximum(0, motion - rng.uniform(0.2, 0.8)) * np.exp(0.7 * wander(rng, _LENGTH, 15))
        out += layer(tone(pitch, rng.lognormal(0, 0.8, 6)) * grip, -10, 4)
    thuds, decay = np.zeros(_LENGTH, np.float32), log_uniform(rng, 0.01, 0.07)
    ringing = np.exp(-time_axis(0.35) / decay)
    thud = coloured_noise(rng, len(ringing), log_uniform(rng, 100, 700)) * ringing
    for turn in np.flatnonzero((np.diff(phase.astype(int)) > 0) | (np.diff(phase) < 0)):
        add_at(thuds, thud * rng.lognormal(0, 0.3), int(turn))
    out += layer(thuds, -10, 8)
    if rubs:
        rubbing = np.zeros(_LENGTH, np.float32)
        for number, rub in enumerate(rubs):
            first = number % 2 * stroke + rng.random() * max(0, stroke - len(rub) / RATE)
            level_db = rng.uniform(-15, 0) if number else 0
            for start in np.arange(first, CLIP_SECONDS, stroke * strokes_per_cycle):
                _add_again(rng, rubbing, rub * gain(level_db), start)
        out += layer(rubbing, 0, 20) * out.std()
    return normalised(out)


def groaning_wipers(rng: Generator, speech: Samples) -> Samples:
    """Rubber and linkage, heard through the body: muffled syllables much like a voice's."""
    edge, groans = log_uniform(rng, 350, 750), []
    muffling = [150, edge, 1.6 * edge, 8000], [-rng.uniform(0, 15), 0, -rng.uniform(22, 40), -60]
    for _ in range(2):
        start = max(0, loud_moment(rng, speech) - to_samples(0.15))
        syllable = at_speed(speech[start : start + to_samples(rng.uniform(0.25, 0.6))][::-1], rng.uniform(0.6, 1.1))
        groans.append(faded(normalised(shaped(syllable, *muffling)), 0.06))
    return wipers(rng, groans)


def juddering_wipers(rng: Generator) -> Samples:
    """Blades on glass that is nearly dry."""
    return wipers(rng, [_stick_slip(rng) for _ in range(rng.integers(1, 4))])


def creaks(rng: Generator) -> Samples:
    """A seat, a panel or a spring that rubs or buzzes whenever the road shakes it."""
    out = 1e-3 * white(rng, _LENGTH)
    for _ in range(rng.integers(1, 3)):
        creak = _stick_slip(rng)
        for start in rng.uniform(0, CLIP_SECONDS, rng.integers(3, 10)):
            _add_again(rng, out, creak * gain(rng.normal(0, 4)), start)
    return normalised(out)


def _stick_slip(rng: Generator) -> Samples:
    """A surface that grips and lets go, from a slow creak to a buzz. Unlike a vowel's, its resonances stay put."""
    length = to_samples(log_uniform(rng, 0.12, 0.55))
    progress = np.linspace(0, 1, length)
    bend = rng.normal(0, 0.1) * progress
    bend += log_uniform(rng, 0.006, 0.15) * wander(rng, length, log_uniform(rng, 10, 100))
    cycles = np.cumsum(rng.lognormal(np.log(120), 0.55) * np.exp(bend)) / RATE
    slips = np.diff(np.floor(cycles), prepend=0) * rng.lognormal(0, rng.uniform(0, 0.5), length)
    slips += white(rng, length) * slips.std() * gain(rng.uniform(-25, 0))
    hertz = np.geomspace(60, 8000, 30)
    muffling = rng.uniform(9, 30) * np.log2(np.maximum(hertz / log_uniform(rng, 300, 1600), 1))
    body = rng.normal(0, rng.uniform(2, 6), len(hertz)) - muffling - 12 * np.log2(np.maximum(150 / hertz, 1))
    swell = np.sin(np.pi * progress ** log_uniform(rng, 0.5, 2.5)) ** rng.uniform(0.4, 1.5)
    return normalised(shaped(slips.astype(np.float32), hertz, body) * swell)


def _add_again(rng: Generator, track: Samples, sound: Samples, start: float) -> None:
    """Never quite the same twice."""
    add_at(track, at_speed(sound, rng.uniform(0.97, 1.03)) * gain(rng.normal(0, 1.5)), to_samples(start))
