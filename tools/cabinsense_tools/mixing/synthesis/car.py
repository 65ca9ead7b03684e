"""The car's own steady sounds. They belong to the background, however much a whine is like a siren."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Doubles, Samples
from cabinsense_tools.mixing.signals import (
    CLIP_SECONDS,
    add_at,
    coloured_noise,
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
from cabinsense_tools.mixing.synthesis.road import knocks

_LENGTH = to_samples(CLIP_SECONDS)


def whine(rng: Generator) -> Samples:
    """A motor, an alternator or a gearbox: a few orders of one shaft, and perhaps an inverter's sidebands."""
    speed = _shaft_speed(rng)
    count = int(rng.choice([1, 2, 2, 3, 3, 4, 6]))
    if rng.random() < 0.55:
        orders = np.arange(1.0, count + 1)
    else:
        orders = np.cumprod([1, *rng.choice([4 / 3, 1.5, 2, 2, 3, rng.uniform(1.1, 2.5)], count - 1)])
    base, tilt = log_uniform(rng, 220, 3200), rng.uniform(0, 1.6)
    tracks = [(base * order * speed, order**-tilt) for order in orders]
    if rng.random() < 0.15:
        carrier = rng.uniform(2000, 7000)
        tracks += [(np.abs(carrier + side * base * speed / 4), 0.4) for side in (-2, -1, 1, 2)]
    out, unsteadiness = np.zeros(_LENGTH, np.float32), rng.choice([0, rng.uniform(0, 0.5)])
    for hertz, amplitude in tracks:
        swell = np.exp(unsteadiness * wander(rng, _LENGTH, log_uniform(rng, 0.4, 3)))
        out += tone(hertz, [amplitude * rng.lognormal(0, 0.5)]) * swell
    return normalised(out + 1e-4 * coloured_noise(rng, _LENGTH, 1000))


def _shaft_speed(rng: Generator) -> Doubles:
    """Around one: cruising, speeding up through the gears, and braking."""
    times, octaves = [0.0], [0.0]
    while times[-1] < CLIP_SECONDS:
        seconds = log_uniform(rng, 1.5, 20)
        slope = rng.choice([0, 1, -1], p=[0.1, 0.5, 0.4]) * log_uniform(rng, 0.015, 0.5)
        times.append(times[-1] + seconds)
        octaves.append(octaves[-1] + np.clip(slope * seconds, -1.6, 1.6))
        if slope and rng.random() < 0.45:  # a gear change
            times.append(times[-1] + rng.uniform(0.1, 0.5))
            octaves.append(octaves[-1] - np.sign(slope) * rng.uniform(0.25, 0.7))
    speed = np.interp(time_axis(CLIP_SECONDS), times, 2 ** np.array(octaves))
    speed = uniform_filter1d(speed, to_samples(log_uniform(rng, 0.03, 0.8)))
    jitter = log_uniform(rng, 1e-4, 0.01) * wander(rng, _LENGTH, log_uniform(rng, 0.5, 8))
    return np.asarray(speed / np.median(speed) * (1 + jitter))


def wind(rng: Generator) -> Samples:
    """An open window: gusts, and perhaps the throb of the whole cabin."""
    gusts = rng.uniform(0.1, 0.7) * wander(rng, _LENGTH, log_uniform(rng, 0.7, 20))
    throb = rng.choice([0, 0.6]) * np.sin(2 * np.pi * rng.uniform(12, 28) * time_axis(CLIP_SECONDS))
    return normalised(coloured_noise(rng, _LENGTH, log_uniform(rng, 80, 2000)) * np.exp(gusts + throb))


def puffs(rng: Generator) -> Samples:
    """Breath or a vent's air that strikes the microphone: deep thumps, soft hisses and a few taps."""
    thumps = shaped(white(rng, _LENGTH), [log_uniform(rng, 50, 160), 1000, 8000], [0, -rng.uniform(35, 60), -75])
    hiss = coloured_noise(rng, _LENGTH, log_uniform(rng, 700, 3500))
    out = np.zeros(_LENGTH, np.float32)
    for sound, level_db in ((thumps, 0), (hiss, rng.uniform(-45, -15))):
        gusts = np.maximum(0, wander(rng, _LENGTH, log_uniform(rng, 1.5, 8)) - rng.uniform(0, 0.9)) ** 1.5
        out += sound * gusts * np.exp(0.4 * wander(rng, _LENGTH, 25)) * (gain(level_db) / sound.std())
    taps = knocks(rng, log_uniform(rng, 0.5, 3), log_uniform(rng, 0.001, 0.015), log_uniform(rng, 200, 4000))
    return normalised(out + normalised(taps) * gain(rng.uniform(-30, -5)))


def rain(rng: Generator) -> Samples:
    """Drops on the roof and the glass, over the hiss of wet tyres."""
    hiss = coloured_noise(rng, _LENGTH, log_uniform(rng, 1000, 6000))
    out = hiss * (gain(rng.uniform(-20, 3)) / hiss.std())
    for _ in range(2):
        drops = knocks(rng, log_uniform(rng, 4, 300), log_uniform(rng, 0.0006, 0.012), log_uniform(rng, 700, 7000))
        out += drops / drops.std()
    return normalised(out)


def indicator(rng: Generator) -> Samples:
    """Tick and tock."""
    out, period = np.zeros(_LENGTH, np.float32), to_samples(rng.uniform(0.6, 0.9))
    for offset in (0, period // 2):
        ringing = np.exp(-time_axis(0.08) / log_uniform(rng, 0.002, 0.015))
        click = coloured_noise(rng, len(ringing), log_uniform(rng, 700, 4000)) * 0.5
        click += np.sin(2 * np.pi * log_uniform(rng, 600, 3000) * np.arange(len(ringing)) / RATE) * click.std() * 2
        for start in range(offset, _LENGTH, period):
            add_at(out, click * ringing, start)
    return normalised(out)
