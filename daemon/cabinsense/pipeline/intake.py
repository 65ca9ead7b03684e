"""A caller's chunks, of any size, rate and layout, gathered into blocks of one channel at 16 kHz."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cabinsense.kernels.arrays import Samples
from cabinsense.pipeline.channels import check_layout, check_reference, pick_channel
from cabinsense.pipeline.levels import LevelMeter
from cabinsense.pipeline.playback.removal import PlaybackRemover
from cabinsense.pipeline.resampling import Resampler

# Each run of the kernels and the encoder has a fixed cost, but a longer block leaves more to do at the release.
BLOCK_SECONDS = 0.48  # a whole number of the spectrum kernel's 16 frames
_BLOCKS_AT_ONCE = 13  # of a long chunk: enough to be fast, few enough for small intermediate arrays


class Intake:
    """Calls `deliver(samples, last)` whenever a block or more has gathered."""

    def __init__(self, rate: int, channel: int | None, deliver: Callable[[Samples, bool], None]) -> None:
        self.levels = LevelMeter()
        self._channel, self._deliver = channel, deliver
        self._resampler = Resampler(rate)
        self._block = np.empty(round(BLOCK_SECONDS * rate), np.float32)  # not yet scaled
        self._filled = 0
        self._dtype: np.dtype[Any] = self._block.dtype
        self._layout: tuple[int, ...] | None = None

    @property
    def samples_wanted(self) -> int:
        return len(self._block) - self._filled

    def push(self, chunk: NDArray[Any]) -> None:
        if chunk.dtype != self._dtype or chunk.shape[1:] != self._layout:
            check_layout(chunk, self._channel)
            self.flush()  # what has gathered may be on another scale
            self._dtype, self._layout = chunk.dtype, chunk.shape[1:]
        samples = pick_channel(chunk, self._channel)
        end = self._filled + len(samples)
        if end < len(self._block):
            self._block[self._filled : end] = samples
            self._filled = end
            return
        piece = _BLOCKS_AT_ONCE * len(self._block)
        for start in range(0, len(samples), piece):
            self._process(samples[start : start + piece], last=False)

    def flush(self, last: bool = False) -> None:
        """Deliver what has gathered, and with `last` also what the resampler holds back."""
        if self._filled or last:
            self._process(self._block[:0], last)

    def _process(self, more: NDArray[Any], last: bool) -> None:
        samples = np.concatenate((self._block[: self._filled], more), dtype=np.float32)
        self._filled = 0
        self.levels.scale_and_add(samples, 1 / 32768 if self._dtype.kind == "i" else 1.0)
        self._deliver(self._resampler.push(samples, last), last)


class ReferenceIntake(Intake):
    """Gives the remover the reference, and then the same stretch of the microphone."""

    def __init__(self, rate: int, channel: int | None, reference_channel: int, remover: PlaybackRemover) -> None:
        check_reference(channel, reference_channel)
        super().__init__(rate, channel, remover.push_microphone)
        self._reference = Intake(rate, reference_channel, remover.push_reference)

    def push(self, chunk: NDArray[Any]) -> None:
        piece = _BLOCKS_AT_ONCE * len(self._block)
        for start in range(0, max(1, len(chunk)), piece):
            self._reference.push(chunk[start : start + piece])
            super().push(chunk[start : start + piece])

    def flush(self, last: bool = False) -> None:
        self._reference.flush(last)
        super().flush(last)
