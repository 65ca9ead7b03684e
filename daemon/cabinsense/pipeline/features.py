"""Frames from 16 kHz samples, as they arrive: FFBE or MFCC, with contrast and derivatives if asked."""

import math
from functools import cache

import numpy as np

from cabinsense.bundle.manifest import FeatureSettings
from cabinsense.kernels.arrays import Floats, Frames, Samples
from cabinsense.kernels.compiling import kernel
from cabinsense.kernels.spectrum import ENERGY_FLOOR, band_energies

# The share of the way that a noise floor moves towards a frame: it drops into pauses and creeps up in sound.
FLOOR_FALL, FLOOR_RISE = 0.08, 0.005
_SETTLING_FRAMES = 4
_SILENCE = math.log(2 * ENERGY_FLOOR)


@kernel
def frequency_filter(energies: Frames, out: Frames) -> None:
    """H(z) = z - 1/z along the bands, into the first columns of `out`. Beyond the ends, bands count as 0."""
    last = energies.shape[1] - 1
    for frame in range(len(energies)):
        row, filtered = energies[frame], out[frame]
        for band in range(last - 1):
            filtered[band + 1] = row[band + 2] - row[band]
        filtered[0] = row[1]
        filtered[last] = -row[last - 1]


@kernel
def floor_contrast(energies: Frames, floor: Floats, heard: int, out: Frames) -> int:
    """Each band's height above its running floor, into the last columns of `out`. Returns the new `heard`."""
    bands = len(floor)
    for frame in range(len(energies)):
        row, contrast = energies[frame], out[frame, out.shape[1] - bands :]
        if row[bands // 4] < _SILENCE:  # a muted microphone says nothing about the cabin's noise
            contrast[:] = 0
            continue
        heard += 1
        settling = 1 / heard if heard <= _SETTLING_FRAMES else 0.0
        fall, rise = np.float32(max(FLOOR_FALL, settling)), np.float32(max(FLOOR_RISE, settling))
        for band in range(bands):
            height = row[band] - floor[band]
            floor[band] += height * (rise if height > 0 else fall)
            contrast[band] = row[band] - floor[band]
    return heard


@cache
def _cosine_basis(bands: int, cepstra: int) -> Floats:
    """The orthonormal DCT-II, (bands, cepstra)."""
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(cepstra)))
    return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)


class _Derivative:
    """Appends the regression slope over five frames of the last `width` columns. It runs two frames late."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._context: Frames | None = None

    def push(self, frames: Frames, last: bool) -> Frames:
        if self._context is None and len(frames):
            self._context = frames[[0, 0]]
        if self._context is not None:
            frames = np.concatenate([self._context, frames])
            if last:
                frames = np.concatenate([frames, frames[[-1, -1]]])
            self._context = frames[-4:]
        source = frames[:, -self._width :]
        slope = (source[3:-1] - source[1:-3] + 2 * (source[4:] - source[:-4])) / 10
        return np.concatenate([frames[2:-2], slope], axis=1)


class FeatureStream:
    def __init__(self, settings: FeatureSettings) -> None:
        self._settings = settings
        self._width = settings.width // (1 + settings.derivatives)
        self._derivatives = [_Derivative(self._width) for _ in range(settings.derivatives)]
        self._unframed = np.empty(0, np.float32)  # from the start of the first frame that is not yet whole
        self._floor = np.zeros(settings.bands, np.float32)
        self._heard = 0

    def push(self, samples: Samples, last: bool = False) -> Frames:
        """The frames that these samples complete, (frames, settings.width)."""
        settings = self._settings
        samples = np.concatenate((self._unframed, samples), dtype=np.float32)
        energies = band_energies(settings, samples)
        self._unframed = samples[len(energies) * settings.hop_samples :]
        frames = np.empty((len(energies), self._width), np.float32)
        if settings.kind == "ffbe":
            frequency_filter(energies, frames)
        else:
            frames[:, : settings.cepstra] = energies @ _cosine_basis(settings.bands, settings.cepstra)
        if settings.contrast:
            self._heard = floor_contrast(energies, self._floor, self._heard, frames)
        for derivative in self._derivatives:
            frames = derivative.push(frames, last)
        return frames


def whole_frames(settings: FeatureSettings, samples: Samples) -> Frames:
    return FeatureStream(settings).push(samples, last=True)
