"""The short-time Fourier transform in which the echo is removed, and its inverse."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Floats, Frames, Samples
from cabinsense.kernels.echo import Spectra
from cabinsense.pipeline.levels import LEVEL_ABOVE_HZ

# With less overlap, neighbouring bins would alias into each other, and a filter within one bin could not follow.
FRAME, HOP = 1024, 256
OVERLAP = FRAME - HOP
BINS = 528  # the transform's 513, and zeros up to a multiple of the kernels' lanes
TINY = 1e-14  # a power far below that of 16-bit rounding

_USED = FRAME // 2 + 1
_TAPER = np.hanning(FRAME + 1)[:-1].astype(np.float32)
# Scaled so that the bins' powers add up to the frame's mean square.
_SCALE = float(np.sqrt(2 / (FRAME * np.sum(_TAPER**2))))
_ANALYSIS, _SYNTHESIS = _TAPER * _SCALE, _TAPER / (1.5 * _SCALE)


def analyse(samples: Floats) -> Floats:
    """From (..., samples) to (..., frames, 2, BINS)."""
    transform = np.fft.rfft(sliding_window_view(samples, FRAME, axis=-1)[..., ::HOP, :] * _ANALYSIS)
    spectra = np.zeros((*transform.shape[:-1], 2, BINS), np.float32)
    spectra[..., 0, :_USED], spectra[..., 1, :_USED] = transform.real, transform.imag
    return spectra


def synthesise(spectra: Spectra, tail: Samples) -> tuple[Samples, Samples]:
    """The samples that these frames complete, and the OVERLAP samples that are the next call's `tail`."""
    frames = np.fft.irfft(as_complex(spectra)[:, :_USED]) * _SYNTHESIS
    samples = np.concatenate((tail, np.zeros(len(frames) * HOP, np.float32)))
    for start in range(0, FRAME, HOP):
        samples[start : start + len(frames) * HOP] += frames[:, start : start + HOP].ravel()
    return samples[:-OVERLAP], samples[-OVERLAP:]


def as_complex(spectra: Spectra) -> NDArray[np.complex64]:
    return np.asarray(spectra[:, 0] + 1j * spectra[:, 1])


def inner(a: Spectra, b: Spectra) -> Frames:
    """The real part of a times the conjugate of b; so `inner(a, a)` is the power."""
    return np.asarray(a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1])


def level_powers(spectra: Spectra) -> Floats:
    """Each frame's mean square without the rumble. The cut is sharp, since rumble hides a faint echo."""
    return np.asarray(inner(spectra, spectra)[:, LEVEL_ABOVE_HZ * FRAME // RATE :].sum(axis=1))


def smoothed(values: Floats) -> Floats:
    """By (1/4, 1/2, 1/4) along the first axis."""
    padded = np.concatenate((values[:1], values, values[-1:]))
    return np.asarray((padded[:-2] + padded[2:] + 2 * values) / 4)


def shift_in(history: Floats, new: Floats) -> None:
    """Drop the oldest frames to make room for the new ones."""
    history[: -len(new)] = history[len(new) :]
    history[-len(new) :] = new


def blurred(power: Frames) -> Frames:
    """Smoothed over three frames and three bins."""
    return smoothed(smoothed(power.T).T)


def band_mean(values: Floats, bins: int) -> Floats:
    """Each bin's mean with its neighbours."""
    return np.convolve(values, np.full(bins, 1 / bins, np.float32), "same")
