"""What all connections share: the model, the settings, the microphone, and the counts for `status`."""

import math
import time
from collections import Counter, deque
from typing import Protocol

from cabinsense.detector import Detector
from cabinsense.protocol.framing import MAX_LINE_BYTES, MAX_PAYLOAD_BYTES
from cabinsense.protocol.messages import PROTOCOL_VERSION, DaemonStatus, Info, Latencies, Limits
from cabinsense.result import Result, Seconds
from cabinsense.service.config import Config
from cabinsense.service.microphone.device import Microphone


class Closable(Protocol):
    def close(self) -> None: ...


class Daemon:
    def __init__(self, config: Config, detector: Detector, microphone: Microphone) -> None:
        self.config = config
        self.detector = detector
        self.microphone = microphone
        self.connections: set[Closable] = set()
        self.open_windows = 0
        self.errors = 0
        self.reload_error: str | None = None
        self.latencies: deque[Seconds] = deque(maxlen=1000)
        self._started = time.monotonic()
        self._windows = Counter[str]()
        self._events = Counter[str]()
        self._causes = Counter[str]()
        self._level_db: float | None = None

    def record(self, result: Result, level_db: float | None) -> None:
        self._windows[result.status] += 1
        self._events.update(result.detected)
        self._causes.update(result.causes)
        if result.status != "cancelled":  # its audio may never have been measured
            self._level_db = level_db

    def info(self) -> Info:
        limits = Limits(
            line_bytes=MAX_LINE_BYTES,
            payload_bytes=MAX_PAYLOAD_BYTES,
            window_seconds=self.config.max_window,
            connections=self.config.max_connections,
        )
        targets = [target.name for target in self.detector.targets]
        return Info(protocol=PROTOCOL_VERSION, model=self.detector.name, targets=targets, limits=limits)

    def status(self) -> DaemonStatus:
        latency = None
        if milliseconds := sorted(round(seconds * 1000, 3) for seconds in self.latencies):
            median, p99 = (milliseconds[math.ceil(share * len(milliseconds)) - 1] for share in (0.5, 0.99))
            latency = Latencies(median_ms=median, p99_ms=p99)
        return DaemonStatus(
            model=self.detector.name,
            reload_error=self.reload_error,
            uptime=round(time.monotonic() - self._started, 1),
            microphone=self.microphone.state,
            microphone_device=self.microphone.device,
            microphone_error=self.microphone.error,
            level_db=self.microphone.level_db if self.microphone.state == "open" else self._level_db,
            connections=len(self.connections),
            open_windows=self.open_windows,
            windows=self._windows,
            events=self._events,
            causes=self._causes,
            errors=self.errors,
            latency=latency,
        )
