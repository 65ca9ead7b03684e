"""What the microphone hears of the reference: distortion, then a filter in each bin, then a volume for each frame.

The three are fitted in turn by least squares. Each point in time and frequency is weighted by the inverse of what
remained of it last time, so that the driver's words hardly disturb the fit. Unlike an adaptive filter, the fit is
applied to the same frames that it was made from, and so needs no time to converge.
"""

import numpy as np

from cabinsense.kernels.arrays import Floats, Frames, Samples
from cabinsense.kernels.echo import Spectra, apply_filter, fit_filter
from cabinsense.kernels.lanes import LANES
from cabinsense.pipeline.playback.delay import MAX_LAG, LagFinder
from cabinsense.pipeline.playback.spectra import (
    BINS,
    FRAME,
    HOP,
    TINY,
    band_mean,
    blurred,
    inner,
    level_powers,
    shift_in,
    smoothed,
)

BLOCK = 32  # frames between fits: 0.512 s
OPEN = 2 * BLOCK  # the newest frames, whose echo and weights are still revised
HISTORY = 5 * BLOCK  # the frames that the filter is fitted to
EARLY_TAPS = 2  # frames overlap, so the direct sound begins this much before its lag

# The expected share of power at each tap, from the end of a cabin's reverberation to the early taps.
_TAP_SHARES = np.array([[0.001, 0.003, 0.005, 0.01, 0.025, 0.075, 0.15, 0.25, 0.05, 0.003]], np.float32).T
_TAPS = len(_TAP_SHARES)
_EDGE = FRAME // HOP - 1  # frames that straddle a given moment
_CHANCE_FIT = 6.0  # the weighted power that a bin's filter explains, at most, when there is no echo
_INERTIA = 30.0  # how much weighted power it takes to move the volume or the distortion half way
_MAX_VOLUME = 4.0
_AUDIBLE_SHARE = 0.03  # of all that is heard; after a fainter echo, the fit starts afresh
_UNDISTORTED = np.array([1, 0, 0, 0], np.float32)


def distortion_terms(reference: Samples) -> Floats:
    """A weighted sum of these stands for what a loudspeaker makes of its signal."""
    square = reference * reference
    return np.stack((reference, reference * np.abs(reference), square, square * reference))


class EchoModel:
    """`microphone` and `echo` hold the OPEN frames."""

    def __init__(self) -> None:
        self.microphone = np.zeros((OPEN, 2, BINS), np.float32)
        self.echo = np.zeros_like(self.microphone)
        self.lag, self.frames_seen = EARLY_TAPS, 0
        self._lag_finder = LagFinder()
        self._terms = np.zeros((len(_UNDISTORTED), HISTORY + MAX_LAG + _TAPS, 2, BINS), np.float32)
        self._distortion = _UNDISTORTED
        self._filter = np.zeros((_TAPS, 2, BINS), np.float32)
        self._volume = np.ones((OPEN, 1), np.float32)
        # Each frame's part in the filter's normal equations.
        self._weights = np.zeros((HISTORY, BINS), np.float32)
        self._weighted_power = np.zeros_like(self._weights)
        self._target = np.zeros((HISTORY, 2, BINS), np.float32)

    def add(self, microphone: Spectra, terms: Floats, last: bool) -> None:
        """Take a BLOCK of the microphone, and of each of the reference's `distortion_terms`."""
        echo_energy, heard_energy = (level_powers(spectra).sum() for spectra in (self.echo, self.microphone))
        was_audible = echo_energy > _AUDIBLE_SHARE * heard_energy
        self.frames_seen += BLOCK
        shift_in(self.microphone, microphone)
        for history, term in zip(self._terms, terms, strict=True):
            shift_in(history, term)
        for values in (self.echo, self._weights, self._weighted_power, self._target):
            shift_in(values, np.zeros_like(values[:BLOCK]))
        shift_in(self._volume, np.ones_like(self._volume[:BLOCK]))
        if not self._terms[0, -OPEN - MAX_LAG - _TAPS :].any():
            return
        if was_audible:
            self._predict()  # so that the new frames get weights
        else:  # the volume may just have been turned up, and earlier frames would outvote these
            self._weights[:], self._weighted_power[:], self._target[:], self._volume[:-BLOCK] = 0, 0, 0, 0
        self.lag = max(EARLY_TAPS, self._lag_finder.add(microphone, self._terms[0]))
        for _ in range(2 if last or not was_audible else 1):
            self._fit_filter()
            if not self._filter.any():
                self.echo[:], self._volume[:] = 0, 1
                return
            self._predict()

    def _lagged_terms(self, frames: int) -> Floats:
        """The reference's frames that the microphone's newest `frames` are predicted from."""
        end = self._terms.shape[1] - self.lag + EARLY_TAPS
        return self._terms[:, end - frames - _TAPS + 1 : end]

    def _open_weights(self) -> Frames:
        remainder = self.microphone - self.echo
        weights = 1 / (blurred(inner(remainder, remainder)) + 1e-3 * inner(self.echo, self.echo) + TINY)
        weights[: max(0, OPEN - self.frames_seen + self.lag + _EDGE)] = 0  # played before the reference began
        is_muted = ~self.microphone.any(axis=(1, 2))  # or past the window's end
        weights[np.convolve(is_muted, np.ones(2 * _EDGE + 3), "same") > 0] = 0
        return np.asarray(weights, np.float32)

    def _fit_filter(self) -> None:
        weights = self._open_weights()
        self._weights[-OPEN:] = weights * self._volume**2
        self._weighted_power[-OPEN:] = weights * inner(self.microphone, self.microphone)
        self._target[-OPEN:] = self.microphone * (weights * self._volume)[:, None]

        frames = min(self.frames_seen, HISTORY)
        weights, target = self._weights[-frames:], self._target[-frames:]
        played = np.einsum("d,dfpb->fpb", self._distortion, self._lagged_terms(frames))
        direct = played[_TAPS - 1 - EARLY_TAPS : -EARLY_TAPS]
        # The echo is no louder than all that the microphone hears, which bounds the filter.
        inverse_gain = (weights * inner(direct, direct)).sum(axis=0) / (self._weighted_power.sum(axis=0) + 1)
        ridge = (band_mean(np.asarray(inverse_gain, np.float32), 3) + 1e-4) / _TAP_SHARES
        column = np.empty((frames, 2, LANES), np.float32)
        system = np.empty((_TAPS * (_TAPS + 1), 2, LANES), np.float32)
        fit_filter(played, target, weights, ridge, column, system, self._filter)

        echo = np.empty_like(target)
        apply_filter(played, self._filter, echo)
        explained = band_mean(np.einsum("fpb,fpb->b", echo, target), 11)
        self._filter *= np.clip(explained / _CHANCE_FIT - 1, 0, 1)

    def _predict(self) -> None:
        echoes = np.empty((len(self._terms), OPEN, 2, BINS), np.float32)
        for term, echo in zip(self._lagged_terms(OPEN), echoes, strict=True):
            apply_filter(term, self._filter, echo)
        distortion = self._fit_distortion(echoes)
        echo = np.einsum("d,dfpb->fpb", distortion, echoes)
        scale = max(distortion[0], 0.5)  # goes into the filter, or the two would drift apart
        self._distortion = np.append(_UNDISTORTED[0], distortion[1:] / scale)
        self._filter *= scale

        self.echo = echo * self._volume[:, None]
        weights = self._open_weights()
        heard, expected = (smoothed(smoothed((weights * inner(x, echo)).sum(axis=1))) for x in (self.microphone, echo))
        self._volume = np.clip((heard + _INERTIA) / (expected + _INERTIA), 0, _MAX_VOLUME)[:, None]
        self.echo = echo * self._volume[:, None]

    def _fit_distortion(self, echoes: Floats) -> Floats:
        roots = np.sqrt(self._open_weights())[:, None]
        design = (echoes * (roots * self._volume[:, None])).reshape(len(echoes), -1)
        products = np.einsum("in,jn->ij", design, design).astype(float)
        powers = products.diagonal()
        ridge = powers * (1e-4 + _INERTIA / (powers[0] + 1)) + 1e-20
        right = np.einsum("in,n->i", design, (self.microphone * roots).ravel()) + ridge * self._distortion
        return np.linalg.solve(products + np.diag(ridge), right).astype(np.float32)
