"""What a microphone hears of a car's loudspeakers, in simulation."""

import numpy as np
import soxr
from numpy.random import Generator

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense.pipeline.levels import LEVEL_ABOVE_HZ
from cabinsense_tools.mixing import cabin, signals

MAX_DELAY = 0.2


def distorted(rng: Generator, sound: Samples) -> Samples:
    """One of three faults, at 48 kHz so that its harmonics do not fold back."""
    fast = soxr.resample(signals.normalised(sound), RATE, 3 * RATE)
    fault = rng.integers(3)
    if fault == 0:  # saturation
        fast = np.tanh(rng.uniform(1, 3) * fast)
    elif fault == 1:  # an amplifier that clips, sooner on one side
        fast = np.clip(fast, -rng.uniform(0.4, 0.9), rng.uniform(0.4, 0.9))
    else:  # a cone whose force falls as the bass moves it out
        bass = signals.shaped(sound, [300, 1200], [0, -24])
        excursion = soxr.resample(signals.normalised(bass), RATE, 3 * RATE)
        fast = fast * (1 - rng.uniform(0, 0.2) * excursion - rng.uniform(0.1, 0.5) * excursion**2)
    return np.asarray(soxr.resample(fast, 3 * RATE, RATE), np.float32)


def level(samples: Samples) -> float:
    """RMS, without the rumble."""
    return float(signals.shaped(samples, [LEVEL_ABOVE_HZ - 1, LEVEL_ABOVE_HZ], [-100, 0]).std())


def played(rng: Generator, sound: Samples, length: int) -> tuple[Samples, Samples]:
    """The reference, and its echo at a level of one. Playback began before the window did."""
    lead = RATE // 2
    source = np.resize(np.roll(sound, -rng.integers(len(sound))), lead + length)
    colour = cabin.ripple(rng, 3) * cabin.high_pass(signals.log_uniform(rng, 50, 200))
    heard = cabin.Cabin.draw(rng).hear(rng, distorted(rng, source), colour, rng.uniform(-6, 6))
    echo = heard[lead - signals.to_samples(rng.uniform(0, MAX_DELAY)) :][:length]
    return signals.normalised(source[lead:]) * signals.gain(rng.uniform(-20, -1)), echo / level(echo)
