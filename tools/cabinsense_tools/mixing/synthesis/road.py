"""Synthetic road noise, as heard inside a car."""

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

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

_OCTAVES = 31.25 * 2.0 ** np.arange(9)


def road_noise(rng: Generator) -> Samples:
    """Tyres and wind, and by chance an engine, booms, rattles, whines, bumps, rain and passing traffic."""
    length = to_samples(CLIP_SECONDS)
    slope = np.cumsum(rng.normal(-rng.uniform(3, 9), 3, len(_OCTAVES)))
    fine = np.geomspace(30, 8000, 60)
    curve = np.interp(np.log(fine), np.log(_OCTAVES), slope) + rng.normal(0, rng.uniform(0, 3), len(fine))
    noise = shaped(white(rng, length), fine, curve)
    noise *= 1 + rng.uniform(0, 0.2) * wander(rng, length, log_uniform(rng, 0.5, 12))
    audible = float(shaped(noise, [200, 300], [-60, 0]).std())

    def add(layer: Samples, low_db: float, high_db: float) -> None:
        noise[:] += layer * (audible * gain(rng.uniform(low_db, high_db)) / max(float(layer.std()), 1e-9))

    if rng.random() < 0.6:
        revs = log_uniform(rng, 12, 70) * np.exp(log_uniform(rng, 0.002, 0.15) * wander(rng, length, 0.4))
        orders = np.arange(1, 25)
        add(tone(revs, rng.lognormal(0, 1, 24) * (2 - orders % 2) / orders ** rng.uniform(0.5, 1.5)), -6, 12)
    if rng.random() < 0.3:  # the body booms at whichever of the engine's orders meets its resonances
        firing = log_uniform(rng, 25, 110) * np.exp(log_uniform(rng, 0.005, 0.08) * wander(rng, length, 0.4))
        for order in rng.choice(np.arange(2, 8), rng.integers(1, 4), replace=False):
            swelling = np.exp(rng.uniform(0.2, 1) * wander(rng, length, 0.8)).astype("f")
            boom_db = 14 - 8 * np.log2(order * firing.mean() / 100)
            add(tone(order * firing, [1]) * swelling, boom_db - 14, boom_db)
    if rng.random() < 0.2:  # rattling trim
        add(knocks(rng, log_uniform(rng, 3, 30), log_uniform(rng, 0.003, 0.02), log_uniform(rng, 800, 6000)), -8, 6)
    for _ in range(rng.poisson(0.5)):
        whine = log_uniform(rng, 200, 5000) * np.exp(log_uniform(rng, 0.0005, 0.03) * wander(rng, length, 0.4))
        add(tone(whine, [1, rng.uniform(0, 0.4)]) * (1 + 0.4 * wander(rng, length, 8)).astype("f"), -26, -8)
    if rng.random() < 0.35:
        add(knocks(rng, rng.uniform(0.2, 3), log_uniform(rng, 0.01, 0.08), log_uniform(rng, 100, 1500)), -12, 2)
    if rng.random() < 0.2:
        add(knocks(rng, log_uniform(rng, 5, 200), log_uniform(rng, 0.001, 0.005), 6000), -18, 0)
    if rng.random() < 0.3:
        swell = np.exp(-(((time_axis(CLIP_SECONDS) - rng.uniform(0, CLIP_SECONDS)) / rng.uniform(0.3, 2)) ** 2))
        add(shaped(white(rng, length), _OCTAVES, slope / 2) * swell.astype("f"), -8, 3)
    return normalised(noise)


def knocks(rng: Generator, per_second: float, decay: float, top_hz: float) -> Samples:
    strikes = np.zeros(to_samples(CLIP_SECONDS), np.float32)
    moments = rng.integers(0, len(strikes), 1 + rng.poisson(per_second * CLIP_SECONDS))
    strikes[moments] = rng.lognormal(0, 0.7, len(moments))
    time = time_axis(5 * decay)
    knocks = fftconvolve(strikes, white(rng, len(time)) * np.exp(-time / decay).astype("f"))[: len(strikes)]
    return shaped(knocks, [top_hz, 4 * top_hz], [0, -24])
