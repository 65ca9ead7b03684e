"""Rendering a scene in a cabin: the window's samples, with everything that is true of them."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense.result import DRIVER, NOISE, OTHER, Span
from cabinsense_tools.mixing.cabin import Cabin, record
from cabinsense_tools.mixing.codec import through_opus
from cabinsense_tools.mixing.profiles import Profile
from cabinsense_tools.mixing.scene import Scene
from cabinsense_tools.mixing.signals import add_at, gain, log_uniform

_BIT_RATES = (17_000, 34_000)  # above these, the coder leaves no trace that matters


@dataclass(frozen=True)
class Mixture:
    samples: Samples
    scene: Scene
    car: int
    stems: dict[str, Samples]  # each part alone, before the head unit's processing
    spans: dict[str, Span]  # of each event
    command: Span | None  # a cut command reaches beyond the window


def render(rng: Generator, scene: Scene, cabin: Cabin, car: int, profile: Profile) -> Mixture:
    stems: dict[str, Samples] = {}
    spans, command = {}, None
    for placed in scene.placements:
        heard = cabin.hear(rng, placed.sound, placed.colour, placed.direct_db) * gain(placed.level_db)
        add_at(stems.setdefault(placed.stem, np.zeros(scene.length, np.float32)), heard, placed.start)
        start, end = placed.start / RATE, (placed.start + len(placed.sound)) / RATE
        if placed.stem == DRIVER:
            command = (start, end)
        elif placed.stem not in (NOISE, OTHER):
            spans[placed.stem] = (max(0, start), min(scene.length / RATE, end))
    samples = record(rng, np.sum(list(stems.values()), axis=0), profile.chain_faults)
    if profile.lossy_coding and rng.random() < profile.lossy_coding:
        samples = through_opus(samples, round(log_uniform(rng, *_BIT_RATES)), complexity=int(rng.integers(1, 6)))
    return Mixture(samples, scene, car, stems, spans, command)
