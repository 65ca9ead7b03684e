"""Two clocks of one window: the audio received, and the part of it that was listened to between pauses."""

from cabinsense.result import Seconds, Span


class Timeline:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._heard = 0
        self._skipped: dict[int, int] = {}  # samples heard before a pause: samples that it kept out

    @property
    def heard(self) -> Seconds:
        return self._heard / self._rate

    @property
    def received(self) -> Seconds:
        return (self._heard + sum(self._skipped.values())) / self._rate

    def hear(self, samples: int) -> None:
        self._heard += samples

    def skip(self, samples: int) -> None:
        self._skipped[self._heard] = self._skipped.get(self._heard, 0) + samples

    def as_received(self, span: Span) -> Span:
        """A pause at either end of the span stays outside it."""
        start, end = span
        return round(start + self._skipped_before(start, 1), 2), round(end + self._skipped_before(end, 0), 2)

    def as_heard(self, span: Span) -> Span:
        return self._heard_time(span[0]), self._heard_time(span[1])

    def _skipped_before(self, heard: Seconds, extra_samples: int) -> Seconds:
        sample = round(heard * self._rate) + extra_samples
        return sum(count for before, count in self._skipped.items() if before < sample) / self._rate

    def _heard_time(self, received: Seconds) -> Seconds:
        sample = received * self._rate
        for before, count in self._skipped.items():
            sample -= min(count, max(0, sample - before))
        return sample / self._rate
