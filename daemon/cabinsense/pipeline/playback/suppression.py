"""Subtracting the echo, and turning down what the subtraction probably missed."""

import numpy as np

from cabinsense.kernels.arrays import Frames
from cabinsense.kernels.echo import Spectra
from cabinsense.pipeline.playback.echo import BLOCK, HISTORY, OPEN, EchoModel
from cabinsense.pipeline.playback.spectra import BINS, TINY, band_mean, blurred, inner

_MIN_LEAK, _MAX_LEAK = 0.01, 1.0  # the share of the echo's power that is taken to remain
_CLEAR_ECHO = 4.0  # over the noise floor's power; a fainter echo says nothing about the leak
_QUIET_SHARE = 0.25  # of all points, at which nothing is taken to sound but noise and the leak
_FLOOR_MARGIN, _LEAK_MARGIN = 2.0, 6.0  # from that quantile to the mean, and to well above it
_START_MARGIN = 5.0  # over the mean echo, since a syllable may be that much louder
_START_FRAMES = 4  # past the lag, in which the echo is still partly of sound from before the window


class Suppressor:
    def __init__(self) -> None:
        self._powers: Frames = np.empty((0, BINS), np.float32)  # of the remainder in earlier frames

    def remainder(self, model: EchoModel) -> Spectra:
        """The model's open frames without playback. Call it once for each block."""
        remainder = model.microphone - model.echo
        power = blurred(inner(remainder, remainder))
        recent = np.concatenate((self._powers, power))
        self._powers = recent[:-BLOCK][OPEN - HISTORY :]
        if not model.echo.any():
            return remainder
        sounding = recent[recent[:, BINS // 8] > 0][::2]
        quantile = int(_QUIET_SHARE * len(sounding))
        floor = _FLOOR_MARGIN * np.sort(sounding, axis=0)[quantile] if len(sounding) else power[0]

        echo = blurred(inner(model.echo, model.echo))
        clear = echo > _CLEAR_ECHO * floor + TINY
        leak = np.quantile((power - floor / _FLOOR_MARGIN)[clear] / echo[clear], _QUIET_SHARE) if clear.any() else 0
        missed = float(np.clip(_LEAK_MARGIN * leak, _MIN_LEAK, _MAX_LEAK)) * echo
        if model.frames_seen == OPEN:
            # No reference came before the window, so the first echo is taken to be like that which follows it.
            known = model.lag + _START_FRAMES
            missed[:known] += _START_MARGIN * band_mean(echo[known : known + BLOCK].mean(axis=0), 7)

        # Never below the floor, since the model would take holes in the noise for an event.
        kept = np.maximum(np.clip(1 - missed / (power + TINY), 0, 1) ** 2 * power, floor)
        kept = np.minimum(kept, 2 * blurred(inner(model.microphone, model.microphone)))  # a wrong echo adds sound
        return np.asarray(remainder * np.sqrt(np.minimum(1, kept / (power + TINY)))[:, None])
