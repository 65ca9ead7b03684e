"""The daemon: one loop that accepts clients, reloads on SIGHUP, and tells systemd how it is."""

import asyncio
import gc
import logging
import signal
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np

from cabinsense.detector import Detector
from cabinsense.errors import CabinsenseError
from cabinsense.protocol.address import BACKLOG, default_socket, listening
from cabinsense.protocol.framing import MAX_LINE_BYTES, MAX_PAYLOAD_BYTES
from cabinsense.protocol.messages import PROTOCOL_VERSION, DaemonStatus, Info, Latencies, Limits
from cabinsense.result import Result, Seconds
from cabinsense.service import systemd
from cabinsense.service.config import Config
from cabinsense.service.connection import Connection
from cabinsense.service.microphone.device import Microphone

log = logging.getLogger(__name__)

_MICROPHONE_WAIT_SECONDS = 1.0
_FAREWELL_SECONDS = 0.5


class Daemon:
    """What all connections share."""

    def __init__(self, config: Config, detector: Detector, microphone: Microphone) -> None:
        self.config, self.detector, self.microphone = config, detector, microphone
        self.connections: set[Connection] = set()
        self.errors = 0
        self._started = time.monotonic()
        self._windows, self._events = Counter[str](), Counter[str]()
        self._latencies: deque[Seconds] = deque(maxlen=1000)
        self._level_db: float | None = None

    def count(self, result: Result, level_db: float | None, latency: Seconds | None) -> None:
        self._windows[result.status] += 1
        self._events.update(result.detected)
        if result.status != "cancelled":  # its audio may never have been measured
            self._level_db = level_db
        if latency:
            self._latencies.append(latency)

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
        latency, microphone = None, self.microphone
        if self._latencies:
            median, p99 = np.percentile(self._latencies, [50, 99]) * 1000
            latency = Latencies(median_ms=round(median, 3), p99_ms=round(p99, 3))
        return DaemonStatus(
            model=self.detector.name,
            uptime=round(time.monotonic() - self._started, 1),
            microphone=microphone.state,
            microphone_error=microphone.error,
            level_db=microphone.level_db if microphone.state == "open" else self._level_db,
            connections=len(self.connections),
            open_windows=sum(connection.session is not None for connection in self.connections),
            windows=self._windows,
            events=self._events,
            errors=self.errors,
            latency=latency,
        )


def serve(read_config: Callable[[], Config]) -> None:
    """Until SIGTERM or SIGINT. `read_config` is called again for every SIGHUP."""
    asyncio.run(_serve(read_config))


async def _serve(read_config: Callable[[], Config]) -> None:
    loop, stop, reload = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, reload)):
        loop.add_signal_handler(number, event.set)
    config = read_config()
    microphone = Microphone(config.microphone)  # its child starts while the model loads
    try:
        daemon = Daemon(config, Detector.load(config.model, config), microphone)
        with suppress(TimeoutError):
            await asyncio.wait_for(microphone.settled.wait(), _MICROPHONE_WAIT_SECONDS)
        gc.freeze()  # a full collection of numba's objects would stall a release for tens of milliseconds
        passed = systemd.passed_socket()
        with nullcontext(passed) if passed else listening(config.socket or default_socket()) as listener:
            log.info("listening on %s with the model %s", listener.getsockname(), daemon.detector.name)
            for client, queued_bytes in list(_queued_clients(listener)):
                await loop.connect_accepted_socket(partial(Connection, daemon, queued_bytes), client)
            # Not create_unix_server, which from Python 3.13 on would remove systemd's socket file at the end.
            server = await loop.create_server(partial(Connection, daemon), sock=listener.dup(), backlog=BACKLOG)
            async with asyncio.TaskGroup() as group:
                chores = [group.create_task(_feed_watchdog()), group.create_task(_reload(daemon, read_config, reload))]
                systemd.notify("READY=1")
                await stop.wait()
                systemd.notify("STOPPING=1")
                for chore in chores:
                    chore.cancel()
            server.close()
            await _say_farewell(daemon)
    finally:
        microphone.shut_down()


def _queued_clients(listener: socket.socket) -> Iterator[tuple[socket.socket, int]]:
    """Those who connected while the daemon was starting, with how much each has sent already."""
    listener.setblocking(False)
    for _ in range(BACKLOG):
        try:
            client = listener.accept()[0]
        except BlockingIOError:
            return
        queued = b""
        with suppress(OSError):
            queued = client.recv(MAX_PAYLOAD_BYTES, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        yield client, len(queued)


async def _feed_watchdog() -> None:
    """From the loop that does the work, so that systemd restarts a daemon whose loop is stuck."""
    interval = systemd.watchdog_interval()
    while interval:
        systemd.notify("WATCHDOG=1")
        await asyncio.sleep(interval)


async def _reload(daemon: Daemon, read_config: Callable[[], Config], asked: asyncio.Event) -> None:
    while await asked.wait():
        asked.clear()
        try:
            config = read_config()
            detector = await asyncio.to_thread(Detector.load, config.model, config)
        except (CabinsenseError, OSError) as error:
            log.error("the reload failed, so the old model and settings stay: %s", error)
            continue
        if config.socket != daemon.config.socket:
            log.warning("the socket moves only with a restart")
        daemon.config, daemon.detector = config, detector  # open windows keep the detector they began with
        daemon.microphone.configure(config.microphone)
        log.info("reloaded, with the model %s", detector.name)


async def _say_farewell(daemon: Daemon) -> None:
    for connection in list(daemon.connections):
        connection.close()
    deadline = time.monotonic() + _FAREWELL_SECONDS
    while daemon.connections and time.monotonic() < deadline:
        await asyncio.sleep(0.01)
