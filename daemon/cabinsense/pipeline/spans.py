"""When each event sounded, from the encoder's activity track, in constant memory."""

import numpy as np

from cabinsense.bundle.manifest import SpanSettings
from cabinsense.kernels.arrays import Frames
from cabinsense.kernels.spans import extend_runs
from cabinsense.result import Seconds, Span

MAX_SPANS = 128  # for one event; any more lengthen the last


class SpanTracker:
    def __init__(self, events: list[str], settings: SpanSettings, step: Seconds) -> None:
        self.events, self._settings, self._step = events, settings, step
        self._runs = np.zeros((len(events), MAX_SPANS, 2), np.int64)
        self._counts = np.zeros(len(events), np.int64)
        self._peaks = np.full(len(events), -np.inf, np.float32)
        self._steps = 0

    def add(self, activity: Frames) -> None:
        if activity.shape[1] != len(self.events):
            raise ValueError(f"the encoder follows {activity.shape[1]} events, not {len(self.events)}")
        threshold, fade = self._settings.threshold, self._settings.fade
        bridge = round(self._settings.bridge / self._step)
        extend_runs(activity, self._steps, threshold, fade, bridge, self._runs, self._counts, self._peaks)
        self._steps += len(activity)

    def spans(self, event: str, duration: Seconds) -> list[Span]:
        """At least one span, since it is asked only of an event that was detected."""
        index, delay = self.events.index(event), self._settings.delay
        spans = []
        for start, end in self._runs[index, : max(1, self._counts[index])].tolist():
            onset = max(0.0, start * self._step - delay)
            offset = max(self._step, end * self._step - delay)
            spans.append((onset, duration if end == self._steps else offset))
        return spans
