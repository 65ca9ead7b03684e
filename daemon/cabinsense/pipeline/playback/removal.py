"""From the microphone and the reference, as they arrive, to the cabin's sound without the car's own."""

import math
from collections.abc import Callable

import numpy as np

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Frames, Samples
from cabinsense.kernels.echo import Spectra
from cabinsense.pipeline.playback.echo import BLOCK, EARLY_TAPS, EchoModel, distortion_terms
from cabinsense.pipeline.playback.spectra import HOP, OVERLAP, analyse, level_powers, synthesise
from cabinsense.pipeline.playback.suppression import Suppressor
from cabinsense.result import Span

_STEP = BLOCK * HOP
_PADDING = OVERLAP + EARLY_TAPS * HOP  # before the microphone's first sample, so that its early taps have a reference
_MAX_ROWS = 4096  # a minute of frames; in a longer window, each row holds several


class PlaybackMeter:
    """The power of the echo and of the remainder over time, in constant memory."""

    def __init__(self) -> None:
        self._totals = np.zeros((1, 2))  # up to every `_stride`th frame
        self._total = np.zeros(2)
        self._frames, self._stride = 0, 1

    def add(self, powers: Frames) -> None:
        totals = self._total + np.cumsum(powers, axis=0, dtype=float)
        self._totals = np.concatenate((self._totals, totals[(-self._frames - 1) % self._stride :: self._stride]))
        self._total, self._frames = totals[-1], self._frames + len(powers)
        if len(self._totals) > _MAX_ROWS:
            self._totals, self._stride = self._totals[::2], 2 * self._stride

    def powers(self, span: Span) -> tuple[float, float]:
        """The mean squares of the echo and of the remainder."""
        rows = (np.array(span) * RATE + _PADDING - OVERLAP / 2) / (HOP * self._stride)
        totals = (np.interp(rows, np.arange(len(column)), column) for column in self._totals.T)
        echo, remainder = ((end - start) / max((rows[1] - rows[0]) * self._stride, 1) for start, end in totals)
        return float(echo), float(remainder)


class PlaybackRemover:
    """Calls `deliver(samples, last)` half a second to a second late. Its blocks are fixed, so chunks change nothing."""

    def __init__(self, deliver: Callable[[Samples, bool], None]) -> None:
        self.meter = PlaybackMeter()
        self._deliver = deliver
        self._model, self._suppressor = EchoModel(), Suppressor()
        self._microphone = np.zeros(_PADDING, np.float32)
        self._reference = np.zeros(OVERLAP, np.float32)
        self._tail = np.zeros(OVERLAP, np.float32)
        self._received, self._position = 0, -_PADDING  # of the next sample to be delivered

    @property
    def has_delivered(self) -> bool:
        return self._position > 0

    def push_reference(self, samples: Samples, last: bool) -> None:
        """Comes before the microphone's samples of the same time."""
        self._reference = np.concatenate((self._reference, samples))

    def push_microphone(self, samples: Samples, last: bool) -> None:
        self._microphone = np.concatenate((self._microphone, samples))
        self._received += len(samples)
        if last:  # pad to whole blocks, with at least one frame of silence, by which the model knows the end
            length = math.ceil((len(self._microphone) + HOP) / _STEP) * _STEP + OVERLAP
            self._microphone, self._reference = (
                np.pad(signal, (0, max(0, length - len(signal)))) for signal in (self._microphone, self._reference)
            )
        while (available := min(len(self._microphone), len(self._reference)) - OVERLAP) >= _STEP:
            self._process_block(last and available < 2 * _STEP)

    def _process_block(self, last: bool) -> None:
        microphone, reference = self._microphone[: _STEP + OVERLAP], self._reference[: _STEP + OVERLAP]
        self._microphone, self._reference = self._microphone[_STEP:], self._reference[_STEP:]
        spectra, terms = analyse(microphone), analyse(distortion_terms(reference))
        self._model.add(spectra, terms, last)
        if last and self._model.frames_seen == BLOCK:  # a window of one block
            self._model.add(np.zeros_like(spectra), np.zeros_like(terms), last)
        if self._model.frames_seen > BLOCK:
            ready = slice(None if last else BLOCK)
            self._emit(self._model.echo[ready], self._suppressor.remainder(self._model)[ready], last)

    def _emit(self, echo: Spectra, remainder: Spectra, last: bool) -> None:
        self.meter.add(np.stack([level_powers(echo), level_powers(remainder)], axis=1))
        samples, self._tail = synthesise(remainder, self._tail)
        start, self._position = self._position, self._position + len(samples)
        self._deliver(samples[max(0, -start) : max(0, self._received - start)], last)
