"""One press of the button: audio goes in while it arrives, and one result comes out."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cabinsense.errors import AudioError, CabinsenseError, SettingsError
from cabinsense.kernels.arrays import Floats, Samples
from cabinsense.pipeline.answer import Fields, Heard, answer
from cabinsense.pipeline.branch import BranchStream
from cabinsense.pipeline.decisions import Policy
from cabinsense.pipeline.intake import Intake, ReferenceIntake
from cabinsense.pipeline.playback.removal import PlaybackRemover
from cabinsense.pipeline.scoring import Model
from cabinsense.pipeline.timeline import Timeline
from cabinsense.result import Flag, Result, Seconds, Span, Status, WindowId

MIN_SECONDS = 0.3
LOOK_SECONDS = 0.32  # between the daemon's calls of `peek`; a bundle's early margin is measured for it
_MAX_SPEECH_OVERRUN = 60.0  # seconds past the window's end; any command's end in milliseconds is further out


def _feed(streams: list[BranchStream], samples: Samples, last: bool) -> None:
    for stream in streams:
        stream.push(samples, last)


class Window:
    """Made by `Detector.window`. Use one window from one thread at a time."""

    def __init__(
        self,
        model: Model,
        policy: Policy,
        rate: int,
        channel: int | None,
        reference_channel: int | None,
        id: WindowId | None,
    ) -> None:
        self.id = id
        self._model, self._policy = model, policy
        self._streams = [BranchStream(frontend) for frontend in model.frontends]
        # A method of this window would close a cycle, and the buffers would wait for the garbage collector.
        feed = partial(_feed, self._streams)
        self._remover: PlaybackRemover | None = None
        if reference_channel is None:
            self._intake = Intake(rate, channel, feed)
        else:
            self._remover = PlaybackRemover(feed)
            self._intake = ReferenceIntake(rate, channel, reference_channel, self._remover)
        self._flags: list[Flag] = []
        self._timeline = Timeline(rate)
        self._paused = self._ended = False

    @property
    def duration(self) -> Seconds:
        """The audio received so far, pauses included."""
        return self._timeline.received

    @property
    def level_db(self) -> float | None:
        """The RMS level of the blocks computed so far, in dB below full scale; None in digital silence."""
        return self._intake.levels.level_db

    @property
    def samples_wanted(self) -> int:
        """How much more audio completes a block. Until then, `push` computes nothing."""
        return self._intake.samples_wanted

    def push(self, chunk: ArrayLike) -> None:
        """Take floats in [-1, 1] or int16, (n,) or (n, channels). The chunk may be reused afterwards."""
        if self._ended:
            raise CabinsenseError("this window has ended; open a new one")
        samples = np.asarray(chunk)
        if not samples.ndim:
            raise AudioError("samples must be an array of the shape (n,) or (n, channels)")
        if self._paused:
            self._timeline.skip(len(samples))
            return
        try:
            self._intake.push(samples)
        except AudioError:
            self._ended = True  # part of its audio is gone, so any answer would mislead
            raise
        self._timeline.hear(len(samples))

    def pause(self) -> None:
        """Until `resume`, pushed audio counts as time but is not listened to."""
        self._paused = True

    def resume(self) -> None:
        self._paused = False

    def flag(self, flag: Flag) -> None:
        if flag not in self._flags:
            self._flags.append(flag)

    def peek(self) -> Result:
        """The answer so far. Its thresholds are stricter, so that repeated looks add no false alarms."""
        self._flush(last=False)
        return self._answer(None, self._model.manifest.early_margin)

    def finish(self, speech: Span | None = None) -> Result:
        """End the window. `speech` is the command's start and end, in seconds from the first sample.

        If `speech` is refused, the window stays open.
        """
        if speech is not None:
            speech = self._checked_speech(speech)
        self._flush(last=True)
        return self._answer(speech, None)

    def abandon(self, status: Status) -> Result:
        """End the window without an answer, for the reason given."""
        self._ended = True
        return self._result(status)

    def vectors(self) -> list[Floats]:
        """What each branch's head is given: after `finish`, the window's supervectors."""
        return [stream.accumulator.vector() for stream in self._streams]

    def heard(self) -> Heard:
        """All that an answer is made from, beside the scores."""
        return Heard(self._streams, self._remover.meter if self._remover else None, self._timeline)

    def _checked_speech(self, speech: Span) -> Span:
        if not (len(speech) == 2 and 0 <= speech[0] < speech[1]):
            raise SettingsError(f"speech must be a start and a later end in seconds, not {speech}")
        start, end = speech
        is_outside = start >= self.duration or end > self.duration + _MAX_SPEECH_OVERRUN
        if is_outside and self.duration >= MIN_SECONDS:  # otherwise `too_short` says more
            raise SettingsError(
                f"speech from {start:g} to {end:g} lies outside this window of {self.duration:.2f} s; "
                "give it in seconds from the window's first sample"
            )
        return start, end

    def _flush(self, last: bool) -> None:
        if self._ended:
            raise CabinsenseError("this window has ended; open a new one")
        self._ended = True  # and stays so if the audio is refused
        self._intake.flush(last)
        self._ended = last

    def _answer(self, speech: Span | None, early_margin: float | None) -> Result:
        if self._timeline.heard < MIN_SECONDS or (self._remover and not self._remover.has_delivered):
            return self._result("too_short")
        if not self._intake.levels.has_signal:
            return self._result("no_signal")
        scores = self._model.scores(self.vectors())
        return self._result("ok", answer(scores, self.heard(), self._policy, speech, early_margin))

    def _result(self, status: Status, body: Fields | None = None) -> Result:
        flags: list[Flag] = ["clipped"] if self._intake.levels.is_clipped else []
        flags += [flag for flag in self._flags if flag not in flags]
        window = {"id": self.id, "status": status, "model": self._model.manifest.name, "duration": self.duration}
        return Result.model_validate(window | {"flags": flags} | (body or {}))
