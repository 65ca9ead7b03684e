"""The daemon's life: it accepts clients, reloads on SIGHUP, and tells systemd how it is."""

import asyncio
import gc
import logging
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from cabinsense.detector import Detector
from cabinsense.errors import CabinsenseError
from cabinsense.protocol.address import default_socket, listening
from cabinsense.protocol.framing import MAX_PAYLOAD_BYTES
from cabinsense.service import systemd
from cabinsense.service.config import Config
from cabinsense.service.connection import Connection
from cabinsense.service.daemon import Daemon
from cabinsense.service.microphone.device import Microphone

log = logging.getLogger(__name__)

_MICROPHONE_WAIT_SECONDS = 1.0
_ACCEPT_RETRY_SECONDS = 0.2
_SHUTDOWN_SECONDS = 0.5


async def serve(read_config: Callable[[], Config]) -> None:
    """Run until SIGTERM or SIGINT. `read_config` is called again for every SIGHUP."""
    loop = asyncio.get_running_loop()
    stop, reload = asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, reload)):
        loop.add_signal_handler(number, event.set)
    config = read_config()
    microphone = Microphone(config.microphone, loop)  # its capture process starts while the model loads
    try:
        daemon = Daemon(config, Detector.load(config.model, config), microphone)
        with suppress(TimeoutError):
            await asyncio.wait_for(microphone.started.wait(), _MICROPHONE_WAIT_SECONDS)
        gc.freeze()  # a full collection of the libraries' objects would stall a release
        passed = systemd.passed_socket()
        with nullcontext(passed) if passed else listening(config.socket or default_socket()) as listener:
            log.info("listening on %s with the model %s", listener.getsockname(), daemon.detector.name)
            async with asyncio.TaskGroup() as group:
                jobs = _accept_clients(daemon, listener), _feed_watchdog(), _reload(daemon, read_config, reload)
                tasks = [group.create_task(job) for job in jobs]
                systemd.notify("READY=1")
                await stop.wait()
                systemd.notify("STOPPING=1")
                for task in tasks:
                    task.cancel()
            await _close_connections(daemon)
    finally:
        microphone.shut_down()


async def _close_connections(daemon: Daemon) -> None:
    """Their clients get a moment to read the results of their open windows."""
    for connection in list(daemon.connections):
        connection.close()
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    while daemon.connections and time.monotonic() < deadline:
        await asyncio.sleep(0.005)


async def _accept_clients(daemon: Daemon, listener: socket.socket) -> None:
    """asyncio's own server would log a traceback for each attempt while the process has no free descriptor."""
    listener.setblocking(False)
    kept_waiting = True  # clients may have connected while the daemon was starting
    last_error = None
    while True:
        kept_waiting = kept_waiting and bool(select.select([listener], [], [], 0)[0])
        try:
            client, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError as error:
            if error.errno != last_error:
                log.warning("cannot accept clients for now: %s", error.strerror)
            last_error = error.errno
            kept_waiting = True
            await asyncio.sleep(_ACCEPT_RETRY_SECONDS)
            continue
        late_bytes = 0
        if kept_waiting:
            with suppress(OSError):
                late_bytes = len(client.recv(MAX_PAYLOAD_BYTES, socket.MSG_PEEK))
        else:
            last_error = None
        await asyncio.get_running_loop().connect_accepted_socket(partial(Connection, daemon, late_bytes), client)


async def _feed_watchdog() -> None:
    """It runs on the loop that does the work, so that systemd restarts a daemon whose loop is stuck."""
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
            daemon.reload_error = str(error)[:1000]
            continue
        if config.socket != daemon.config.socket:
            log.warning("the socket moves only with a restart")
        daemon.config = config
        daemon.detector = detector  # open windows keep the one they began with
        daemon.reload_error = None
        daemon.microphone.configure(config.microphone)
        log.info("reloaded, with the model %s", detector.name)
