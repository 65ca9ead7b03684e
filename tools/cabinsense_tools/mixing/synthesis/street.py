"""Synthetic sounds from outside the car: sirens, traffic and horns."""

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Doubles, Samples
from cabinsense_tools.mixing.signals import (
    CLIP_SECONDS,
    at_level,
    draw_timbre,
    gain,
    log_uniform,
    normalised,
    reverberant_tail,
    shaped,
    time_axis,
    to_samples,
    tone,
    wander,
    white,
)


def siren(rng: Generator) -> Samples:
    """One or two vehicles, moving, with the echoes of a street."""
    time = time_axis(CLIP_SECONDS)
    out = np.zeros(len(time), np.float32)
    for vehicle in range(1 + (rng.random() < 0.25)):
        pitch = _siren_pitch(rng)
        if rng.random() < 0.2:
            pitch = np.where(time < rng.uniform(2, 6), pitch, _siren_pitch(rng))
        doppler = 1 - rng.uniform(0, 0.05) * np.tanh((time - rng.uniform(-4, 12)) / rng.uniform(0.5, 3))
        loudness = rng.uniform(0, 0.5) * wander(rng, len(time), 0.5) + 0.25 * wander(rng, len(time), 9)
        out += tone(pitch * doppler, draw_timbre(rng)) * np.exp(loudness) * gain(-rng.uniform(0, 10) * vehicle)
    return _in_a_street(rng, out)


def street_sirens(rng: Generator) -> Samples:
    """Several vehicles far down a street, whose sirens wind slowly up and down, often with air horns."""
    length = to_samples(CLIP_SECONDS)
    out = np.zeros(length, np.float32)
    for _ in range(rng.integers(1, 4)):
        pitch = log_uniform(rng, 350, 1500) * np.exp(
            rng.uniform(0.08, 0.3) * wander(rng, length, rng.uniform(0.15, 0.4))
        )
        pitch = _siren_pitch(rng) if rng.random() < 0.4 else pitch
        out += (
            tone(pitch, draw_timbre(rng)) * np.exp(0.4 * wander(rng, length, 6)).astype("f") * gain(-rng.uniform(0, 9))
        )
    return _in_a_street(rng, out / out.std() + _traffic(rng, 0.5))


def coasting_siren(rng: Generator) -> Samples:
    """A fire engine's mechanical siren, whose heavy rotor takes a minute to run down, and is now and then driven up."""
    length, time = to_samples(CLIP_SECONDS), time_axis(CLIP_SECONDS)
    falling, rising = log_uniform(rng, 0.015, 0.12), log_uniform(rng, 0.03, 0.3)
    driven = (time - rng.uniform(-6, 14)) % 20 < rng.uniform(1, 4)
    octaves = np.cumsum(np.where(driven, rising, -falling)) / RATE
    pitch = log_uniform(rng, 280, 900) * 2 ** (octaves - octaves.mean())
    timbre = rng.lognormal(0, 0.6, 12) / np.arange(1, 13) ** rng.uniform(0.3, 1.5)
    # Moving air makes it flutter, which is what tells it from a motor's whine.
    pitch *= 1 + 0.004 * wander(rng, length, 12)
    out = tone(pitch, timbre) * np.exp(0.6 * wander(rng, length, 9)).astype("f")
    return _in_a_street(rng, out / out.std() + _traffic(rng, 0.7))


def street(rng: Generator) -> Samples:
    """The same street with no siren, so that neither its hiss nor its horns are taken for one."""
    return _in_a_street(rng, _traffic(rng, 0.7))


def honks(rng: Generator) -> Samples:
    """One to three horns of a car or a lorry, in one long blast, in a few, or in an alarm's even beat."""
    time, gate = time_axis(rng.uniform(1.5, 5)), list[Doubles]()
    on, off, unevenness = log_uniform(rng, 0.08, 4), log_uniform(rng, 0.06, 0.6), float(rng.choice([0.02, 0.6, 0.6]))
    while sum(map(len, gate)) < len(time):
        gate += [np.full(to_samples(part * rng.lognormal(0, unevenness)), level) for part, level in ((on, 1), (off, 0))]
    blown = fftconvolve(np.concatenate(gate)[: len(time)], np.hanning(200) / 100, "same")
    pitches = log_uniform(rng, 120, 620) * np.cumprod([1, *rng.uniform(1.12, 1.35, rng.choice(3, p=[0.4, 0.45, 0.15]))])
    sag, unevenness = rng.uniform(0, 0.06), rng.uniform(0.4, 1.6)
    bend = 1 - sag + sag * blown + log_uniform(rng, 1e-4, 0.008) * wander(rng, len(time), log_uniform(rng, 3, 150))
    horns = np.sum([tone(hertz * bend, rng.lognormal(0, unevenness, 44)) for hertz in pitches], axis=0)
    horns += white(rng, len(time)) * (horns.std() * gain(rng.uniform(-45, -6)))  # the rasp of a worn diaphragm
    peak, fall_db = log_uniform(rng, 350, 3500), rng.uniform(2, 30)  # from a bright air horn to nearly one tone
    horns = shaped(
        horns, [300, peak, 2 * peak, 8000], [-rng.uniform(0, 10), 0, -fall_db, -fall_db - rng.uniform(0, 25)]
    )
    return _in_a_street(rng, horns * blown.astype("f"))


def _siren_pitch(rng: Generator) -> Doubles:
    style = str(rng.choice(["wail", "yelp", "two_tone", "motor", "phaser"], p=[0.38, 0.22, 0.25, 0.1, 0.05]))
    periods = {"wail": (2, 8), "yelp": (0.2, 0.6), "two_tone": (0.7, 3), "motor": (6, 16), "phaser": (0.07, 0.14)}
    phase = (time_axis(CLIP_SECONDS) / log_uniform(rng, *periods[style]) + rng.random()) % 1
    if style == "two_tone":
        return np.asarray(log_uniform(rng, 350, 1000) * np.where(phase < 0.5, 1, rng.uniform(1.12, 1.5)))
    low = rng.uniform(250, 550) if style == "motor" else rng.uniform(420, 950)
    top, bend = rng.uniform(0.25, 0.75), rng.uniform(0.1, 3.5)
    rising = np.expm1(-bend * phase / top) / np.expm1(-bend)
    falling = 1 - np.expm1(-bend * (phase - top) / (1 - top)) / np.expm1(-bend)
    return np.asarray(low * (1 + rng.uniform(0.7, 1.6) * np.where(phase < top, rising, falling)))


def _traffic(rng: Generator, horn_chance: float) -> Samples:
    """At its level beside sirens of a level of one."""
    length, time = to_samples(CLIP_SECONDS), time_axis(CLIP_SECONDS)
    out = shaped(white(rng, length), [rng.uniform(400, 1500), 8000], [0, -rng.uniform(5, 35)])
    out *= gain(rng.uniform(-15, 6)) / out.std()
    if rng.random() < horn_chance:
        blown = np.convolve(wander(rng, length, rng.uniform(0.4, 2)) > rng.uniform(-1.2, 0.2), np.hanning(400), "same")
        for hertz in log_uniform(rng, 130, 450) * rng.uniform(1, 1.5, rng.integers(1, 3)):
            horn = tone(hertz * (1 - 0.002 * time), rng.lognormal(0, 0.6, 16)) * blown.astype("f")
            out += at_level(horn, rng.uniform(-10, 8))
    return out


def _in_a_street(rng: Generator, out: Samples) -> Samples:
    street = reverberant_tail(rng, rng.uniform(0.2, 1.8), 6)
    street *= gain(rng.uniform(-15, 10)) / np.linalg.norm(street)
    street[rng.integers(300, len(street) // 2, 3)] += rng.uniform(-0.5, 0.5, 3)
    street[0] = 1
    return normalised(fftconvolve(out, street)[: len(out)])
