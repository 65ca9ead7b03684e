"""Batches of freshly mixed windows."""

import numpy as np

from cabinsense_tools.mixing.mixer import Mixer
from cabinsense_tools.mixing.profiles import PROFILES, ProfileName
from cabinsense_tools.mixing.rendering import Mixture
from cabinsense_tools.mixing.scene import choose
from cabinsense_tools.training.labels import Labels

Batch = Labels  # with one row for each window

# Windows are numbered in ranges of their own, so that no network learns from those that the SVMs are fitted on.
ENCODER_WINDOWS, REFINEMENT_WINDOWS, TEACHER_WINDOWS = 1 << 32, 1 << 40, 1 << 48
_MAX_WINDOWS = 1 << 12


def mixed_windows(mixer: Mixer, first: int, number: int, seconds: float, profile: ProfileName) -> list[Mixture]:
    """The windows of batch `number`, which are the same in every run. They have one length, and `seconds` in all."""
    first += number * _MAX_WINDOWS
    length = choose(np.random.default_rng([mixer.settings.seed, first, 2]), PROFILES[profile].seconds)
    count = min(round(seconds / max(length, 2)), _MAX_WINDOWS)
    return [mixer.mix(first + offset, length, profile) for offset in range(count)]


def stacked(examples: list[Labels]) -> Batch:
    return {name: np.array([example[name] for example in examples]) for name in examples[0]}
