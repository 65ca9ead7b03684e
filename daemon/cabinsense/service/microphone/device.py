"""The daemon's microphone: open only while someone listens, and brought back whenever it fails."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from cabinsense.protocol.framing import Packet
from cabinsense.protocol.messages import MicrophoneState
from cabinsense.service.config import MicrophoneSettings
from cabinsense.service.microphone import capture
from cabinsense.service.microphone.capture_process import START_SECONDS, CaptureProcess

log = logging.getLogger(__name__)

Phase = Literal["down", "starting", "closed", "opening", "open", "closing", "backing_off"]
# How long the capture process may stay silent in each phase before it counts as hung.
_TIMEOUTS: dict[Phase, float] = {"starting": START_SECONDS, "opening": 1.5, "open": 0.9, "closing": 0.5}
_RETRY_SECONDS = 0.3
_PRE_ROLL_RETRY_SECONDS = 3.0


@dataclass(frozen=True)
class Block:
    samples: NDArray[np.int16]  # (frames, channels)
    rate: int
    end: float  # on the monotonic clock
    follows_gap: bool  # the device overflowed

    def index(self, moment: float) -> int:
        """Where that moment falls among the samples, or the nearer end."""
        return round(min(len(self.samples), max(0, len(self.samples) - (self.end - moment) * self.rate)))


class Listener(Protocol):
    def on_audio(self, block: Block) -> None: ...

    def mark_audio_lost(self) -> None: ...


class Microphone:
    """A state machine. It has time only from `loop`, and packets only from the process that `spawn` makes."""

    def __init__(
        self,
        settings: MicrophoneSettings,
        loop: asyncio.AbstractEventLoop,
        spawn: type[CaptureProcess] = CaptureProcess,
    ) -> None:
        self.settings = self._next_settings = settings
        self._loop = loop
        self._spawn = spawn
        self.device: str | None = None  # once it is known, no other is opened until the settings change
        self.error: str | None = None
        self.busy = False
        self.opened_at = math.inf
        self.level_db: float | None = None
        self.started = asyncio.Event()  # once the first capture process is ready or has failed
        self._phase: Phase = "down"
        self._process: CaptureProcess | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._listeners: list[Listener] = []
        self._pre_roll: deque[Block] = deque()
        self._start_process()

    @property
    def state(self) -> MicrophoneState:
        if not self.settings.enabled:
            return "off"
        if self.error:
            return "busy" if self.busy else "missing"
        return self._phase if self._phase in ("starting", "opening", "open") else "closed"

    @property
    def is_down(self) -> bool:
        """True if no audio is on its way, and no attempt to get some."""
        return self._phase in ("down", "backing_off")

    def attach(self, listener: Listener) -> None:
        self._listeners.append(listener)
        for block in list(self._pre_roll):
            if listener in self._listeners:  # a block can end its window
                listener.on_audio(block)
        if self._phase == "backing_off":
            self._retry()
        self._advance()

    def detach(self, listener: Listener) -> None:
        if listener in self._listeners:
            self._listeners.remove(listener)
            self._advance()

    def flush(self) -> None:
        """Ask for audio as soon as it is captured, because a window waits for its last samples."""
        if self._process and self._phase in ("opening", "open"):
            self._process.send(capture.FLUSH)

    def configure(self, settings: MicrophoneSettings) -> None:
        """Takes effect once no window is listening."""
        self._next_settings = settings
        self._advance()

    def shut_down(self) -> None:
        if self._process:
            self._process.kill()
        self._process = None
        self._enter("down")

    def _enter(self, phase: Phase, after: float | None = None, then: Callable[[], None] | None = None) -> None:
        self._phase = phase
        if phase != "open":
            self.opened_at = math.inf
            self._pre_roll.clear()
        if self._timer:
            self._timer.cancel()
        after = after or _TIMEOUTS.get(phase)
        self._timer = self._loop.call_later(after, then or self._time_out) if after else None

    def _start_process(self) -> None:
        if not self.settings.enabled:
            self.started.set()
            return
        try:
            self._process = self._spawn(self.settings.model_dump() | {"in_use": self.device}, self._receive)
        except OSError as error:
            self._restart(f"cannot start the capture process: {error}")
        else:
            self._enter("starting")

    def _advance(self) -> None:
        """Take the next step towards open or closed, whichever is wanted."""
        if self._next_settings != self.settings and not self._listeners:
            self.shut_down()
            self.settings = self._next_settings
            self.device = self.error = None
            self.busy = False
            self._start_process()
        wanted = bool(self._listeners or self.settings.pre_roll)
        if wanted and self._phase == "down":
            self._start_process()
        elif self._process and wanted and self._phase == "closed":
            self._process.send(capture.OPEN)
            self._enter("opening")
        elif self._process and not wanted and self._phase == "open":
            self._process.send(capture.CLOSE)
            self._enter("closing")

    def _receive(self, packet: Packet | None) -> None:
        match packet:
            case Packet("audio", data, payload) if self._phase == "open":
                self._enter("open")
                samples = np.frombuffer(payload, "<i2").reshape(-1, data["channels"])
                self._deliver(Block(samples, data["rate"], data["end"], data["lost"]))
            case Packet("opened", data):
                if self.error:
                    log.info("the microphone is back")
                self.error, self.busy = None, False
                self.device = data["device"]
                self.opened_at = self._loop.time()
                self._enter("open")
            case Packet("ready" | "closed"):
                self.started.set()
                self._enter("closed")
            case Packet("failed", data):
                self._record_failure(data["text"], data["busy"])
                self._back_off(self._retry)
            case Packet("unusable", data):
                self._restart(data["text"])
            case None:
                self._restart(self.error or "the capture process ended")
        self._advance()

    def _deliver(self, block: Block) -> None:
        power = float(np.square(block.samples[:, self.settings.channel], dtype=np.float32).mean())
        self.level_db = 10 * math.log10(power / 32768**2) if power else None
        if self.settings.pre_roll:
            self._pre_roll.append(block)
            while self._pre_roll[0].end < block.end - self.settings.pre_roll:
                self._pre_roll.popleft()
        for listener in list(self._listeners):
            listener.on_audio(block)

    def _retry(self) -> None:
        self._enter("closed" if self._process else "down")
        self._advance()

    def _time_out(self) -> None:
        self._restart(f"the sound system stopped answering while the microphone was {self._phase}")

    def _back_off(self, then: Callable[[], None]) -> None:
        urgent = self._listeners or not self.settings.pre_roll
        self._enter("backing_off", _RETRY_SECONDS if urgent else _PRE_ROLL_RETRY_SECONDS, then)

    def _restart(self, reason: str) -> None:
        phase = self._phase
        self._record_failure(reason)
        self.shut_down()
        if phase in ("starting", "down"):  # the next would probably fail too, so it waits until it is needed
            self._back_off(self._retry)
        elif phase == "backing_off":  # a device that keeps failing must not keep a core busy
            self._back_off(self._start_process)
        else:
            self._start_process()

    def _record_failure(self, reason: str, busy: bool = False) -> None:
        if reason != self.error:
            log.warning("no microphone: %s", reason)
        self.error, self.busy = reason, busy
        self.started.set()
        for listener in list(self._listeners):
            listener.mark_audio_lost()
