"""A window on a connection, fed by the client's audio or by the microphone. Each ends in exactly one result."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cabinsense.bundle.manifest import RATE
from cabinsense.detector import Detector
from cabinsense.errors import AudioError, CabinsenseError, SettingsError
from cabinsense.pipeline.channels import check_channels, highest_channel
from cabinsense.protocol.messages import AudioChunk, AudioStart, Notice, Start, WindowStart
from cabinsense.result import Result, Seconds, Span, Status
from cabinsense.service.microphone.device import Block, Microphone
from cabinsense.settings import WindowSettings
from cabinsense.window import LOOK_SECONDS

_LATE_OPEN_SECONDS = 0.1
_LAST_AUDIO_SECONDS = 0.6  # how long a release waits for the device
_SHORTFALL_SECONDS = 0.25  # more than buffering explains
_PAUSE_LEAD_SECONDS = 0.06  # timestamps err early, which would let a prompt's first sound in
_UPLOAD_GRACE_SECONDS = 1.0
_CHANNEL_KEYS = ("channel", "reference_channel")


@dataclass(frozen=True)
class SessionContext:
    """What a session needs of its daemon and its connection."""

    detector: Detector
    max_window: Seconds
    send_notice: Callable[[Notice], None]
    send_error: Callable[[CabinsenseError], None]
    send_result: Callable[[Result, float | None], None]  # with the window's level in dB


class Session:
    stop_type: str

    def __init__(self, context: SessionContext, start: Start, rate: int, lifetime: Seconds) -> None:
        self._context = context
        self._start = start
        self._open_window(rate)
        self._announced: set[str] = set()
        self._next_look = LOOK_SECONDS
        self._timer = asyncio.get_running_loop().call_later(lifetime, self._time_out)

    def pause(self, paused: bool, moment: float) -> None:
        raise NotImplementedError

    def stop(self, speech: Span | None, moment: float) -> None:
        raise NotImplementedError

    def abandon(self, status: Status) -> None:
        self._end(self.window.abandon(status))

    def mark_audio_lost(self) -> None:
        self.window.flag("audio_lost")

    def _open_window(self, rate: int) -> None:
        self._rate = rate
        keys = {"id", *_CHANNEL_KEYS, *WindowSettings.model_fields}
        self.window = self._context.detector.window(rate, **self._start.model_dump(include=keys, exclude_defaults=True))

    def _time_out(self) -> None:
        self.window.flag("timed_out")
        self.stop(None, time.monotonic())

    def _push(self, samples: NDArray[np.int16]) -> None:
        self.window.push(samples)
        if self._start.early and self.window.duration >= self._next_look:
            self._next_look = (round(self.window.duration / LOOK_SECONDS) + 1) * LOOK_SECONDS - 1e-6
            so_far = self.window.peek()
            for event in so_far.detected:
                if event not in self._announced:
                    self._announced.add(event)
                    score = so_far.events[event].score
                    self._context.send_notice(Notice(id=so_far.id, event=event, score=score, time=so_far.duration))

    def _finish(self, speech: Span | None) -> None:
        try:
            result = self.window.finish(speech)
        except SettingsError as error:  # `speech` is wrong, but the button was released all the same
            self._context.send_error(error)
            result = self.window.finish()
        self._end(result)

    def _end(self, result: Result) -> None:
        self._timer.cancel()
        self._context.send_result(result, self.window.level_db)


class UploadSession(Session):
    stop_type = "audio-stop"

    def __init__(self, context: SessionContext, start: AudioStart) -> None:
        check_channels(start.channels, highest_channel(start.channel, start.reference_channel))
        super().__init__(context, start, start.rate, context.max_window + _UPLOAD_GRACE_SECONDS)
        self._channels = start.channels
        self._frame_bytes = start.width * start.channels
        self._bytes_left = round(context.max_window * start.rate) * self._frame_bytes
        self._partial_frame = b""  # a chunk may end inside a sample

    def add(self, chunk: AudioChunk, pcm: bytes | bytearray) -> None:
        for key, value in chunk:
            if value not in (None, expected := getattr(self._start, key)):
                self.mark_audio_lost()
                raise AudioError(f"the chunk's {key} differs from the start's {expected}")
        received = self._partial_frame + pcm[: self._bytes_left]
        whole = len(received) - len(received) % self._frame_bytes
        self._partial_frame = received[whole:]
        self._push(np.frombuffer(received[:whole], "<i2").reshape(-1, self._channels))
        self._bytes_left -= len(pcm)
        if self._bytes_left < 0:
            self._time_out()

    def pause(self, paused: bool, moment: float) -> None:
        (self.window.pause if paused else self.window.resume)()

    def stop(self, speech: Span | None, moment: float) -> None:
        self._finish(speech)


class MicrophoneSession(Session):
    """Audio arrives later than the messages about it, so each message is applied at its moment in the audio."""

    stop_type = "window-stop"

    def __init__(self, context: SessionContext, start: WindowStart, microphone: Microphone, arrived: float) -> None:
        defaults = {key: getattr(microphone.settings, key) for key in _CHANNEL_KEYS if getattr(start, key) is None}
        start = start.model_copy(update=defaults)
        super().__init__(context, start, RATE, context.max_window)  # the first block brings the true rate
        self._microphone = microphone
        # The configured pre-roll is taken as far as there is any. What the client itself asks for must be there.
        self._needed_from = arrived - start.age - (start.pre_roll or 0)
        self._wanted_from = self._needed_from - (microphone.settings.pre_roll if start.pre_roll is None else 0)
        self._first_moment: float | None = None
        self._pauses: deque[tuple[float, bool]] = deque(maxlen=1024)
        self._released = math.inf
        self._speech: Span | None = None

    def pause(self, paused: bool, moment: float) -> None:
        self._pauses.append((moment - _PAUSE_LEAD_SECONDS if paused else moment, paused))

    def stop(self, speech: Span | None, moment: float) -> None:
        self._timer.cancel()
        self._speech = speech
        self._released = min(moment, self._released)
        if self._microphone.is_down:
            self._finish_capture()
        else:
            self._timer = asyncio.get_running_loop().call_later(_LAST_AUDIO_SECONDS, self._finish_without_last_audio)
            self._microphone.flush()

    def on_audio(self, block: Block) -> None:
        try:
            self._take(block)
        except AudioError as error:  # for example, the device lacks the channel that the start asked for
            self._context.send_error(error)
            self.abandon("no_microphone")

    def _take(self, block: Block) -> None:
        position = 0
        if self._first_moment is None:
            position = block.index(self._wanted_from)
            if position == len(block.samples):
                return
            self._begin(block, position)
        if block.follows_gap:
            self.mark_audio_lost()
        if block.rate != self._rate:  # the device was opened again, at another rate
            self.mark_audio_lost()
            return
        end = max(position, block.index(self._released))
        while self._pauses and self._pauses[0][0] <= block.end:
            moment, paused = self._pauses.popleft()
            cut = min(max(position, block.index(moment)), end)
            self._push(block.samples[position:cut])
            (self.window.pause if paused else self.window.resume)()
            position = cut
        self._push(block.samples[position:end])
        if block.end >= self._released:
            self._finish_capture()

    def _begin(self, block: Block, position: int) -> None:
        self._first_moment = block.end - (len(block.samples) - position) / block.rate
        if block.rate != self._rate:
            flags = self.window.abandon("cancelled").flags
            self._open_window(block.rate)
            for flag in flags:
                self.window.flag(flag)
        if max(self._microphone.opened_at, self._first_moment) > self._needed_from + _LATE_OPEN_SECONDS:
            self.mark_audio_lost()

    def _finish_without_last_audio(self) -> None:
        self.mark_audio_lost()
        self._finish_capture()

    def _finish_capture(self) -> None:
        if self._first_moment is None:
            self.abandon("microphone_busy" if self._microphone.busy else "no_microphone")
            return
        if self.window.duration < self._released - self._first_moment - _SHORTFALL_SECONDS:
            self.mark_audio_lost()
        self._finish(self._speech)

    def _end(self, result: Result) -> None:
        self._microphone.detach(self)
        super()._end(result)
