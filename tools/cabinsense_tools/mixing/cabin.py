"""The way from a sound to the samples: a cabin, a microphone, and what a head unit does to the signal."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import soxr
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.signal import istft, lfilter, stft

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense.pipeline.levels import LEVEL_ABOVE_HZ
from cabinsense_tools.mixing.signals import (
    active_share,
    frame_powers,
    gain,
    log_uniform,
    reverberant_tail,
    to_samples,
    wander,
)

_TAPS = 4096
_BLOCK = 3 * _TAPS
_HERTZ = np.maximum(fft.rfftfreq(_TAPS, 1 / RATE), 1).astype(np.float32)
_OCTAVES = np.log2(_HERTZ)
_LEAD = 64  # samples before the direct sound, which leave room for the filters' ringing
_NEPERS_IN_60_DB = 6.9

Response = Samples  # a gain for each of _HERTZ


def ripple(rng: Generator, decibels: float) -> Response:
    """A smooth random colouring, with a tilt."""
    knots = np.linspace(6, 13, rng.integers(5, 14))
    curve = rng.normal(0, decibels, len(knots)) + rng.normal(0, decibels / 2) * (knots - 10)
    return np.asarray(10 ** (np.interp(_OCTAVES, knots, curve) / 20), np.float32)


def resonances(rng: Generator) -> Response:
    """A few narrow peaks, as of panels, ducts and tyre cavities."""
    peaks = [
        rng.uniform(3, 12) * np.exp(-(((_OCTAVES - rng.uniform(7, 11.5)) / log_uniform(rng, 0.02, 0.2)) ** 2))
        for _ in range(rng.integers(1, 7))
    ]
    return np.asarray(10 ** (np.max(peaks, axis=0) / 20), np.float32)


def high_pass(hertz: float, order: int = 2) -> Response:
    return np.asarray(1 / np.sqrt(1 + (hertz / _HERTZ) ** (2 * order)), np.float32)


def low_pass(hertz: float, order: int = 2) -> Response:
    return np.asarray(1 / np.sqrt(1 + (_HERTZ / hertz) ** (2 * order)), np.float32)


@dataclass(frozen=True)
class Cabin:
    reverberation: float  # seconds to fall by 60 dB
    microphone: Response

    @classmethod
    def draw(cls, rng: Generator) -> Self:
        microphone = ripple(rng, rng.uniform(0.5, 4)) * high_pass(log_uniform(rng, 40, 350), int(rng.integers(1, 4)))
        if rng.random() < 0.3:
            microphone *= low_pass(rng.uniform(3500, 7800), int(rng.integers(1, 7)))
        return cls(log_uniform(rng, 0.035, 0.2), microphone)

    def hear(self, rng: Generator, sound: Samples, colour: Response, direct_db: float) -> Samples:
        """The sound at the microphone, with an active level of one. `direct_db` is direct over reverberant."""
        tail = reverberant_tail(rng, self.reverberation, _NEPERS_IN_60_DB)
        tail[rng.integers(8, 200, 6)] *= 3  # windscreen, roof and windows
        tail[:8] = 0
        tail *= gain(-direct_db) / np.linalg.norm(tail)
        tail[0] = 1
        room = fft.rfft(np.concatenate([np.zeros(_LEAD, np.float32), tail]), _TAPS)
        impulse = fft.irfft(room * colour * self.microphone)
        # Overlap-add: many short transforms of one size are several times faster than a long one.
        blocks = np.zeros(((len(sound) + _TAPS) // _BLOCK + 1, _BLOCK), np.float32)
        blocks.reshape(-1)[: len(sound)] = sound
        spectra = fft.rfft(blocks, _BLOCK + _TAPS) * fft.rfft(impulse, _BLOCK + _TAPS)
        audible = spectra[:, (_BLOCK + _TAPS) * LEVEL_ABOVE_HZ // RATE :].view(np.float32)
        energy = 2 * float(np.einsum("ij,ij->", audible, audible)) / (_BLOCK + _TAPS)
        heard = fft.irfft(spectra)
        heard[1:, :_TAPS] += heard[:-1, _BLOCK:]
        level = max(energy / (len(sound) * active_share(sound)), 1e-20) ** 0.5
        return np.asarray(heard[:, :_BLOCK].reshape(-1)[_LEAD : _LEAD + len(sound) + len(tail)] / level)


def through_rate(samples: Samples, rate: int) -> Samples:
    """Down to a lower rate and back, as over a hands-free link."""
    back = soxr.resample(soxr.resample(samples, RATE, rate), rate, RATE)
    return np.asarray(np.pad(back, (0, 4))[: len(samples)])


def suppress_noise(samples: Samples, depth_db: float) -> Samples:
    """A Wiener-like gate on each band's distance from its quietest quarter."""
    spectrum = stft(samples, nperseg=512)[2]
    power = uniform_filter1d(np.abs(spectrum) ** 2, 3, axis=1)
    noise = 2.5 * np.percentile(power, 25, axis=1, keepdims=True)
    gate = np.maximum(1 - noise / (power + 1e-20), gain(-depth_db))
    return np.asarray(istft(spectrum * gate, nperseg=512)[1][: len(samples)], np.float32)


def automatic_gain(samples: Samples, seconds: float, range_db: float) -> Samples:
    """Lifts quiet stretches by up to `range_db`, following the level with this time constant."""
    powers = frame_powers(samples)
    keep = np.exp(-0.02 / seconds)
    followed = np.maximum(lfilter([1 - keep], [1, -keep], powers, zi=[keep * powers.mean()])[0], powers / 4)
    lift = np.minimum(np.sqrt(followed.max() / (followed + 1e-20)), gain(range_db))
    positions = np.linspace(0, len(samples), len(lift))
    return np.asarray(samples * np.interp(np.arange(len(samples)), positions, lift), np.float32)


def record(rng: Generator, sound: Samples, faults: float) -> Samples:
    """As samples in [-1, 1] at a random gain. Each poor treatment happens with the probability `faults`."""
    if rng.random() < faults:
        sound = suppress_noise(sound, rng.uniform(6, 20))
    if rng.random() < faults:
        sound = automatic_gain(sound, log_uniform(rng, 0.1, 1.5), rng.uniform(5, 20))
    if rng.random() < faults:  # a gain that pumps
        swing = rng.uniform(0.1, 0.45) * wander(rng, len(sound), log_uniform(rng, 0.7, 8))
        sound = sound * np.exp(swing).astype(np.float32)
    peak_db = rng.uniform(0, 14) if rng.random() < faults else rng.uniform(-45 if faults else -25, -1)
    sound = np.clip(sound * (gain(peak_db) / max(float(np.abs(sound).max()), 1e-9)), -1, 1)
    if rng.random() < 2 * faults:
        sound = np.clip(through_rate(sound, int(rng.choice([8000, 8000, 8000, 11025]))), -1, 1)
    if rng.random() < faults / 2:
        sound[: to_samples(rng.uniform(0.01, 0.2))] = 0  # a device that starts muted
    return sound if rng.random() < 3 * faults else np.asarray(np.round(sound * 32767) / 32768, np.float32)
