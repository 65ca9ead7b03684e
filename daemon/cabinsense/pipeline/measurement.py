"""The command's times and each source's energy within them, from the encoder's measurements, in constant memory."""

from dataclasses import dataclass

import numpy as np

from cabinsense.bundle.manifest import CUT_START_STEPS, SHORTEST_WORD_STEPS, SPEECH_TRACKS, MeasurementSettings
from cabinsense.kernels.arrays import Frames
from cabinsense.kernels.measurement import find_command, source_powers
from cabinsense.result import CUT_END, CUT_START, DRIVER, NOISE, Seconds, Span

_ROWS = 1536  # a minute of steps; in a longer window, each row holds several
_SPEAKING, _CUT_START, _CUT_END = range(len(SPEECH_TRACKS))
_NOISE_MARGIN: Seconds = 1.2  # before and after the command
_NEAR_EDGE: Seconds = 0.25  # a command that is further from the window's edge was not cut there


@dataclass(frozen=True)
class Measurement:
    span: Span | None  # None without speech
    powers: dict[str, float]  # each source's mean square within the span, or else within the window
    cuts: dict[str, float]  # the probability of each cut that is past its threshold


class CommandMeter:
    def __init__(self, settings: MeasurementSettings, step: Seconds) -> None:
        self.settings, self._step = settings, step
        self._rows = np.zeros((_ROWS, len(SPEECH_TRACKS) + len(settings.sources)), np.float32)
        self._steps, self._steps_per_row = 0, 1
        self._cut_start = self._cut_end = 0.0

    def add(self, measured: Frames) -> None:
        """Each step's probabilities of SPEECH_TRACKS, and then its power of each source."""
        first, end = self._steps, self._steps + len(measured)
        while end > _ROWS * self._steps_per_row:
            self._rows[: _ROWS // 2] = self._rows[0::2] + self._rows[1::2]
            self._rows[_ROWS // 2 :] = 0
            self._steps_per_row *= 2
        if self._steps_per_row == 1:
            self._rows[first:end] = measured
        else:
            np.add.at(self._rows, np.arange(first, end) // self._steps_per_row, measured)
        if first < CUT_START_STEPS.stop and end > CUT_START_STEPS.start:
            opening = self._rows[:end, _CUT_START][CUT_START_STEPS].tolist()
            self._cut_start = sum(opening) / len(opening)
        self._cut_end = float(measured[-1, _CUT_END])
        self._steps = end

    def measure(self, duration: Seconds, speech: Span | None) -> Measurement:
        """`speech` is the caller's own times of the command, which win over the encoder's."""
        settings, row_seconds = self.settings, self._step * self._steps_per_row
        rows = self._rows[: -(-self._steps // self._steps_per_row)]
        span = speech or self._find_command(rows, row_seconds)
        start, end = span or (0.0, duration)
        first = max(0, min(round((start + settings.delay) / row_seconds), len(rows) - 1))
        last = min(max(first + 1, round((end + settings.delay) / row_seconds)), len(rows))
        powers = np.empty(len(settings.sources))
        source_powers(rows, first, last, round(_NOISE_MARGIN / row_seconds), settings.sources.index(NOISE), powers)
        powers /= self._steps_per_row

        cuts = {}
        if span and start < _NEAR_EDGE and self._cut_start > settings.cut_start_threshold:
            cuts[CUT_START] = self._cut_start
        if span and end > duration - _NEAR_EDGE and self._cut_end > settings.cut_end_threshold:
            cuts[CUT_END] = self._cut_end
        if span and not speech:
            span = (0.0 if CUT_START in cuts else start, duration if CUT_END in cuts else min(end, duration))
        return Measurement(span, dict(zip(settings.sources, powers.tolist(), strict=True)), cuts)

    def _find_command(self, rows: Frames, row_seconds: Seconds) -> Span | None:
        surest = sum(sorted(rows[:, _SPEAKING].tolist())[-SHORTEST_WORD_STEPS:]) / SHORTEST_WORD_STEPS
        if surest / self._steps_per_row <= self.settings.speech_threshold:
            return None
        found = np.empty(2, np.int64)
        find_command(rows, len(SPEECH_TRACKS) + self.settings.sources.index(DRIVER), found)
        start, end = (max(0.0, row * row_seconds - self.settings.delay) for row in found.tolist())
        return start, max(start + self._step, end)
