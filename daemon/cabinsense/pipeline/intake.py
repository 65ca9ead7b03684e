"""A caller's chunks, of any size, rate and layout, gathered into blocks of 16 kHz mono."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from cabinsense.bundle.manifest import RATE
from cabinsense.errors import AudioError
from cabinsense.kernels.arrays import Floats, Samples
from cabinsense.kernels.compiling import helper, kernel
from cabinsense.kernels.lanes import LANES, largest, load, maximum, splat

MIN_RATE, MAX_RATE = 4_000, 384_000
MAX_CHANNELS = 64
# Waking the kernels and the encoder costs as much as two seconds of audio do, so they run once a block. A longer one
# leaves more to do at the release; but the first is longer, since that also has the start and the release to pay for.
FIRST_BLOCK_SECONDS = 2.88
BLOCK_SECONDS = 0.96

_BLOCKS_AT_ONCE = 6  # of a long chunk, so that its intermediate arrays stay small
_FULL_SCALE = 0.999
_CLIPPED_SHARE = 0.0005
_LOUDEST = 64.0  # beyond any headroom: such floats were scaled as integers
_QUIETEST_SWING = 2.5 / 32768  # no more than dither


@helper
def _extremes(samples: Samples) -> tuple[float, float]:
    highs, negated_lows = splat(-np.inf), splat(-np.inf)
    whole = len(samples) - len(samples) % LANES
    for at in range(0, whole, LANES):
        highs, negated_lows = maximum(load(samples, at), highs), maximum(0 - load(samples, at), negated_lows)
    low, high = -largest(negated_lows), largest(highs)
    for sample in samples[whole:]:
        low, high = min(low, sample), max(high, sample)
    return low, high


@kernel
def _mix_down(interleaved: Samples, scale: float, mono: Samples) -> tuple[float, float, float, float, int]:
    """Scale one channel, or the mean of two, into `mono`.

    Returns its lowest and highest sample and its energy, then the channels' own peak and their clipped samples.
    """
    energy = np.float32(0)
    if len(interleaved) == len(mono):
        for index in range(len(mono)):
            mono[index] = interleaved[index] * np.float32(scale)
    else:
        for index in range(len(mono)):
            mono[index] = (interleaved[2 * index] + interleaved[2 * index + 1]) * np.float32(scale / 2)
    for index in range(len(mono)):
        energy += mono[index] * mono[index]
    low, high = _extremes(interleaved)
    peak, clipped = max(high, -low) * scale, 0
    if peak >= _FULL_SCALE:
        for index in range(len(interleaved)):
            clipped += abs(interleaved[index]) * scale >= _FULL_SCALE
    low, high = _extremes(mono)
    return low, high, float(energy), peak, clipped


def check_rate(rate: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"the rate must be between {MIN_RATE} and {MAX_RATE} Hz, not {rate}")


def check_channels(channels: int, channel: int | None) -> None:
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError(f"samples must be (n,) or (n, channels) with 1 to {MAX_CHANNELS}, not {channels}")
    if channel is None and channels > 2:
        raise AudioError(f"the audio has {channels} channels; choose a channel from 0 to {channels - 1}")
    if channel is not None and not 0 <= channel < channels:
        raise AudioError(f"there is no channel {channel}: the audio has {channels}, counted from 0")


class Intake:
    """Calls `deliver(samples, last)` with each block, and keeps the levels that qualify an answer."""

    def __init__(self, rate: int, channel: int | None, deliver: Callable[[Samples, bool], None]) -> None:
        check_rate(rate)
        self._channel, self._deliver = channel, deliver
        self._resampler = soxr.ResampleStream(rate, RATE, 1) if rate != RATE else None
        self._block, self._later_block = round(FIRST_BLOCK_SECONDS * rate), round(BLOCK_SECONDS * rate)
        self._buffer: Floats = np.empty(0, np.float32)
        self._filled, self._scale = 0, 1.0
        self._dtype: np.dtype[Any] = np.dtype(np.float32)
        self._layout: tuple[int, ...] | None = None
        self._low, self._high, self._energy = math.inf, -math.inf, 0.0
        self._measured = self._clipped = 0

    @property
    def has_signal(self) -> bool:
        return self._high - self._low > _QUIETEST_SWING

    @property
    def is_clipped(self) -> bool:
        return self._clipped > _CLIPPED_SHARE * self._measured

    @property
    def level_db(self) -> float | None:
        return 10 * math.log10(self._energy / self._measured) if self._energy else None

    @property
    def wanted(self) -> int:
        """With fewer samples than these, `push` only gathers."""
        return self._block - self._filled

    def push(self, chunk: NDArray[Any]) -> None:
        if chunk.dtype != self._dtype or chunk.shape[1:] != self._layout:
            self._adopt(chunk)
        end = self._filled + len(chunk)
        if end < self._block:  # the common case, kept as short as it can be
            self._buffer[self._filled : end] = chunk
            self._filled = end
            return
        while len(chunk):
            room = len(self._buffer) - self._filled
            part, chunk = chunk[:room], chunk[room:]
            self._buffer[self._filled : self._filled + len(part)] = part
            self._filled += len(part)
            if self._filled >= self._block:
                self.drain()

    def drain(self, last: bool = False) -> None:
        """Deliver what has gathered, and with `last` also what the resampler holds back."""
        if not (self._filled or last):
            return
        gathered, self._filled, self._block = self._buffer[: self._filled], 0, self._later_block
        samples = self._mono(gathered)
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        self._deliver(samples, last)

    def _adopt(self, chunk: NDArray[Any]) -> None:
        if chunk.dtype.kind != "f" and chunk.dtype != np.int16:
            raise AudioError(f"samples must be floats in [-1, 1] or int16, not {chunk.dtype}")
        if chunk.ndim not in (1, 2):
            raise AudioError(f"samples must have the shape (n,) or (n, channels), not {chunk.shape}")
        check_channels(chunk.shape[1] if chunk.ndim == 2 else 1, self._channel)
        self.drain()
        self._dtype, self._layout = chunk.dtype, chunk.shape[1:]
        self._scale = 1 / 32768 if chunk.dtype == np.int16 else 1.0
        size = min(_BLOCKS_AT_ONCE * self._later_block, self._block + len(chunk))
        self._buffer = np.empty((size, *self._layout), np.float32)

    def _mono(self, gathered: Floats) -> Samples:
        if gathered.ndim == 2 and (self._channel is not None or gathered.shape[1] == 1):
            gathered = gathered[:, self._channel or 0]
        mono = np.empty(len(gathered), np.float32)
        low, high, energy, peak, clipped = _mix_down(gathered.ravel(), self._scale, mono)
        if math.isnan(energy) or peak == math.inf:
            raise AudioError("the audio holds samples that are not finite numbers")
        if peak > _LOUDEST:
            raise AudioError(f"float samples must lie in [-1, 1], but one reaches {peak:g}")
        self._low, self._high = min(self._low, low), max(self._high, high)
        self._energy += energy
        self._measured += len(mono)
        self._clipped += clipped
        return mono
