"""The command's times and each source's energy within them, from the encoder's measurements, in constant memory."""

from dataclasses import dataclass

import numpy as np

from cabinsense.bundle.manifest import CUT_START_STEPS, SPEECH_TRACKS, MeasurementSettings
from cabinsense.kernels.arrays import Frames
from cabinsense.result import CUT_END, CUT_START, DRIVER, NOISE, Seconds, Span

_ROWS = 1536  # a minute of steps; in a longer window, each row holds several
_SPEAKING, _CUT_START, _CUT_END = range(len(SPEECH_TRACKS))
# A step joins the command if speech is likelier than this, so a word outweighs a pause of several times its length.
_PAUSE_COST = 0.12
_EDGE_SHARE = 0.45  # of the surest step's probability, at which the command starts and ends
_SPEECH_RANGE = 10 ** (-25 / 10)  # below the driver's loudest step
_SHORTEST_WORD = 5  # steps
_NOISE_MARGIN: Seconds = 1.2  # before and after the command
_NEAR_EDGE: Seconds = 0.25  # a command that is further from the window's edge was not cut there


@dataclass(frozen=True)
class Measurement:
    span: Span | None  # None without speech
    powers: dict[str, float]  # each source's mean square within the span, or else within the window
    cuts: dict[str, float]  # the probability of each cut that is past its threshold


def _steady_power(sources: Frames, column: int) -> float:
    """The background is hard to measure under other sounds, so the steps that it has to itself count most."""
    weights = (sources[:, column] / (sources.sum(axis=1) + 1e-30)) ** 3 + 1e-9
    return float((weights * sources[:, column]).sum() / weights.sum())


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
        first = min(round((start + settings.delay) / row_seconds), len(rows) - 1)
        last = max(first + 1, round((end + settings.delay) / row_seconds))
        margin = round(_NOISE_MARGIN / row_seconds)
        sources, noise = rows[:, len(SPEECH_TRACKS) :], settings.sources.index(NOISE)
        powers = sources[first:last].sum(axis=0) / len(sources[first:last])
        powers[noise] = _steady_power(sources[max(0, first - margin) : last + margin], noise)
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
        """The stretch with the most speech, less its pauses."""
        speaking = rows[:, _SPEAKING] / self._steps_per_row
        if sum(sorted(speaking.tolist())[-_SHORTEST_WORD:]) <= _SHORTEST_WORD * self.settings.speech_threshold:
            return None
        # The encoder cannot know that a faint voice will be followed by a far louder one, which is the driver's.
        power = speaking * rows[:, len(SPEECH_TRACKS) + self.settings.sources.index(DRIVER)]
        speaking = speaking * (power >= _SPEECH_RANGE * power.max())
        totals = np.concatenate(([0], np.cumsum(speaking - _PAUSE_COST * speaking.max())))
        end = int((totals - np.minimum.accumulate(totals)).argmax())
        first = int(totals[:end].argmin())
        spoken = np.flatnonzero(speaking[first:end] >= _EDGE_SHARE * speaking[first:end].max()) + first
        start = max(0.0, int(spoken[0]) * row_seconds - self.settings.delay)
        return start, max(start + self._step, int(spoken[-1] + 1) * row_seconds - self.settings.delay)
