"""What the encoder is taught about a mixed window, at each of its steps. The mixer's stems are the truth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cabinsense.bundle.manifest import RATE, FeatureSettings
from cabinsense.kernels.arrays import Doubles, Floats
from cabinsense.kernels.spectrum import band_energies, mel_corners
from cabinsense.pipeline.levels import LEVEL_ABOVE_HZ
from cabinsense.result import DRIVER, Seconds
from cabinsense_tools.mixing.events import measured_sources, source_of
from cabinsense_tools.mixing.rendering import Mixture

STRIDE = 4  # frames in a step
SHARE_BANDS = 16
MEASUREMENT_DELAY = 2  # steps that the encoder may hear beyond the one that it measures

_SPEECH_RANGE_DB = 28  # below the driver's loudest step
_SHORTEST_CUT: Seconds = 0.06

Labels = dict[str, NDArray[Any]]


def _band_pooling(features: FeatureSettings) -> Floats:
    return np.repeat(np.eye(SHARE_BANDS, dtype=np.float32), features.bands // SHARE_BANDS, axis=0)


def audible_power_weights(features: FeatureSettings) -> Doubles:
    """(bands, SHARE_BANDS): from a step's summed band energies to its mean square after a second-order high-pass."""
    tone = np.sqrt(2) * np.sin(2 * np.pi * np.arange(features.frame_samples) * 1000 / RATE)
    full_scale = np.exp(band_energies(features, tone.astype(np.float32))).sum() * STRIDE
    centres = mel_corners(features)[1:-1]
    response = 1 / (1 + (LEVEL_ABOVE_HZ / centres) ** 4)
    return np.asarray(_band_pooling(features) * response[:, None] / full_scale, np.float64)


def measurement_delay(features: FeatureSettings) -> Seconds:
    """A step's frames reach beyond its nominal end, which makes up for part of the delay."""
    overhang = (features.frame_samples - features.hop_samples) / 2
    return (MEASUREMENT_DELAY * STRIDE * features.hop_samples - overhang) / RATE


def event_labels(mixture: Mixture, events: list[str], moments: Doubles) -> Labels:
    """`present` has the events, then no event, then a sound with no name. `activity` is (moments, events)."""
    present = [event in mixture.spans for event in events] + [not mixture.spans, bool(mixture.scene.unnamed_group)]
    starts, ends = np.array([mixture.spans.get(event, (0, 0)) for event in events]).T
    return {"present": np.array(present), "activity": (starts <= moments[:, None]) & (moments[:, None] < ends)}


def measurement_labels(mixture: Mixture, events: list[str], features: FeatureSettings, steps: int) -> Labels:
    """Each source's share of each band, and the driver's speech."""
    sources, pooling = measured_sources(events), _band_pooling(features)
    energies = np.zeros((MEASUREMENT_DELAY + steps, len(sources), SHARE_BANDS), np.float32)
    for name, stem in mixture.stems.items():
        bands = np.exp(band_energies(features, stem)[: steps * STRIDE]).reshape(steps, STRIDE, -1).sum(axis=1)
        energies[MEASUREMENT_DELAY:, sources.index(source_of(name))] += bands @ pooling
    energies = energies[:steps]
    shares = energies / (energies.sum(axis=1, keepdims=True) + 1e-30)

    step = STRIDE * features.hop_samples / RATE
    heard_until = (np.arange(steps) + 1) * step + (features.frame_samples - features.hop_samples) / RATE
    measured_at = (np.arange(steps) + 1 - MEASUREMENT_DELAY) * step
    start, end = mixture.command or (np.inf, np.inf)
    in_command = (start <= measured_at) & (measured_at <= end)
    driver = energies[:, sources.index(DRIVER), 2:].sum(axis=1)  # the two lowest bands are mostly inaudible rumble
    return {
        "shares": shares.astype(np.float16),
        "in_command": in_command,
        "speaking": in_command & (driver > driver.max() * 10 ** (-_SPEECH_RANGE_DB / 10)),
        "cut_start": np.array(start < -_SHORTEST_CUT),
        "cut_end": (start + _SHORTEST_CUT < heard_until) & (heard_until < end - _SHORTEST_CUT),
    }
