"""Frames from 16 kHz samples, as they arrive: FFBE or MFCC, with contrast and derivatives if asked."""

from functools import cache

import numpy as np

from cabinsense.bundle.manifest import FeatureSettings
from cabinsense.kernels.arrays import Floats, Frames, Samples
from cabinsense.kernels.features import floor_contrast, frequency_filter
from cabinsense.kernels.spectrum import band_energies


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
        static_width = settings.width // (1 + settings.derivatives)
        self._width = static_width - settings.bands * settings.energies
        self._derivatives = [_Derivative(static_width) for _ in range(settings.derivatives)]
        self._unframed = np.empty(0, np.float32)  # from the start of the first frame that is not yet whole
        self._floor = np.zeros(settings.bands, np.float32)
        self._floor_frames = 0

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
            self._floor_frames = floor_contrast(energies, self._floor, self._floor_frames, frames)
        if settings.energies:
            frames = np.concatenate((energies, frames), axis=1)
        for derivative in self._derivatives:
            frames = derivative.push(frames, last)
        return frames


def whole_frames(settings: FeatureSettings, samples: Samples) -> Frames:
    return FeatureStream(settings).push(samples, last=True)
