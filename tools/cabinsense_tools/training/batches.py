"""Batches for the encoder: freshly mixed windows as the daemon's frames, with the mixer's labels."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from cabinsense.bundle.manifest import RATE, FeatureSettings
from cabinsense.kernels.arrays import Floats, Indices
from cabinsense.kernels.spectrum import band_energies
from cabinsense.pipeline.features import whole_frames
from cabinsense_tools.mixing.mixer import DRIVER, OTHER, Mixer, Mixture
from cabinsense_tools.training.network import STRIDE
from cabinsense_tools.training.recipe import EncoderRecipe

SHARE_BANDS = 16
_FIRST_INDEX = 1 << 32  # keeps these windows apart from those that the SVMs are fitted on
_BATCH_ROOM = 1 << 12

Halves = NDArray[np.float16]


class Batch(NamedTuple):
    frames: Halves  # (windows, frames, values)
    labels: Halves  # (windows, events + 1); the last is no_event
    activity: Halves  # (windows, steps, events)
    shares: Halves  # (windows, steps, (events + 2) · SHARE_BANDS)
    others: Indices  # (windows,): which recording of a sound that is no event, from 1; or 0


class Batches(torch.utils.data.Dataset[Batch]):
    """Batch number n is the same in every run. Its windows have one length."""

    def __init__(self, mixer: Mixer, features: FeatureSettings, recipe: EncoderRecipe) -> None:
        self._mixer, self._features, self._recipe = mixer, features, recipe
        self._others = {group: number for number, group in enumerate(mixer.others, 1)}

    def __getitem__(self, number: int) -> Batch:
        seconds = self._mixer.draw_seconds(np.random.default_rng([self._mixer.settings.seed, number, 2]))
        first = _FIRST_INDEX + number * _BATCH_ROOM
        size = min(round(self._recipe.batch_seconds / max(seconds, 2)), _BATCH_ROOM)
        mixer = self._mixer.for_finishing() if number >= self._recipe.rounds * self._recipe.batches else self._mixer
        mixtures = [mixer.mix(first + offset, seconds) for offset in range(size)]
        examples = zip(*map(self._example, mixtures), strict=True)
        frames, labels, activity, shares = (np.array(part, np.float16) for part in examples)
        return Batch(frames, labels, activity, shares, np.array([self._others.get(m.other, 0) for m in mixtures]))

    def _example(self, mixture: Mixture) -> tuple[Floats, ...]:
        events = self._mixer.events
        frames = whole_frames(self._features, mixture.samples)
        steps = len(frames) // STRIDE
        labels = [event in mixture.spans for event in events] + [not mixture.spans]
        moments = (np.arange(steps) + 0.5) * STRIDE * self._features.hop_samples / RATE
        moments -= self._recipe.spans.delay
        starts, ends = np.array([mixture.spans.get(event, (0, 0)) for event in events]).T
        activity = (starts <= moments[:, None]) & (moments[:, None] < ends)
        shares = self._shares(mixture, steps)
        return frames[: steps * STRIDE], np.array(labels, np.float32), activity.astype(np.float32), shares

    def _shares(self, mixture: Mixture, steps: int) -> Floats:
        """How much of each band belongs to each event, to a voice, and to other sounds, one step ago."""
        features, energies = self._features, {}
        for name, stem in mixture.stems.items():
            logs = band_energies(features, stem)[: steps * STRIDE]
            energies[name] = np.exp(logs).reshape(steps, STRIDE, -1).sum(axis=1)
        whole = np.sum(list(energies.values()), axis=0)
        if "talking" in energies:  # which voice is the driver's cannot be heard, but that there are two can
            voices = energies[DRIVER], energies["talking"]
            energies[DRIVER], energies["talking"] = voices[0] + voices[1], 2 * np.minimum(*voices)
        if "music" in energies or "phone" in energies:  # to tell these apart band by band, it would learn the clips
            energies["music"] = energies["phone"] = energies.get("music", 0) + energies.get("phone", 0)
        names = [*self._mixer.events, DRIVER, OTHER]
        shares = np.zeros((steps, len(names), SHARE_BANDS), np.float32)
        pool = np.repeat(np.eye(SHARE_BANDS, dtype=np.float32), features.bands // SHARE_BANDS, axis=0)
        for column, name in enumerate(names):
            if name in energies:
                shares[1:, column] = (energies[name] / whole)[:-1] @ (pool / pool.sum(axis=0))
        return shares.reshape(steps, -1)
