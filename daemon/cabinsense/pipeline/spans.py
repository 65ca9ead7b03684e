"""When each event sounded, from the encoder's activity track, in constant memory."""

import numpy as np

from cabinsense.bundle.manifest import SpanSettings
from cabinsense.kernels.arrays import Floats, Frames, Indices
from cabinsense.kernels.compiling import kernel
from cabinsense.result import Seconds, Span

MAX_SPANS = 128  # for one event; any more lengthen the last


@kernel
def _track(
    activity: Frames, first: int, threshold: float, bridge: int, runs: Indices, counts: Indices, peaks: Floats
) -> None:
    """Extend each event's runs of steps. Until it has one, slot 0 holds its most active step."""
    for event in range(len(counts)):
        for row in range(len(activity)):
            step, level, count = first + row, activity[row, event], counts[event]
            if level > threshold:
                if count == 0 or (step - runs[event, count - 1, 1] > bridge and count < runs.shape[1]):
                    runs[event, count, 0] = step
                    counts[event] += 1
                runs[event, counts[event] - 1, 1] = step + 1
            elif count == 0 and level > peaks[event]:
                peaks[event] = level
                runs[event, 0, 0], runs[event, 0, 1] = step, step + 1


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
        bridge = round(self._settings.bridge / self._step)
        _track(activity, self._steps, self._settings.threshold, bridge, self._runs, self._counts, self._peaks)
        self._steps += len(activity)

    def spans(self, event: str, duration: Seconds) -> list[Span]:
        """At least one span, since it is asked only of an event that was detected."""
        index, step, delay = self.events.index(event), self._step, self._settings.delay
        return [
            (max(0.0, start * step - delay), duration if end == self._steps else max(step, end * step - delay))
            for start, end in self._runs[index, : max(1, self._counts[index])].tolist()
        ]
