"""Starting the capture child, and reading what it says."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cabinsense.errors import CabinsenseError
from cabinsense.protocol.framing import FramingError, Packet, PacketReader

START_SECONDS = 5.0


def _spawn(settings: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "cabinsense.service.microphone.capture", settings]
    # ALSA prints a page of complaints whenever devices are listed. What matters comes back as packets.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, bufsize=0, start_new_session=True, **pipes)  # type: ignore[call-overload,no-any-return]


def list_devices() -> list[dict[str, Any]]:
    reader = PacketReader()
    with _spawn("null") as child:
        try:
            reader.buffer += child.communicate(timeout=START_SECONDS)[0]
        except subprocess.TimeoutExpired:
            child.kill()
    packet = reader.next()
    if not packet or packet.type != "ready":
        raise CabinsenseError(packet.data["text"] if packet else "the sound system does not answer")
    return list(packet.data["devices"])


class CaptureProcess:
    """Calls `receive` with each packet, and with None once if the child ends by itself."""

    def __init__(self, settings: str, receive: Callable[[Packet | None], None]) -> None:
        self._child, self._receive = _spawn(settings), receive
        assert self._child.stdin and self._child.stdout
        self._orders, self._packets = self._child.stdin, self._child.stdout
        os.set_blocking(self._orders.fileno(), False)
        self._reader = PacketReader()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._packets.fileno(), self._read)

    def order(self, order: bytes) -> None:
        with suppress(OSError):  # its end will be noticed on the other pipe
            self._orders.write(order)

    def kill(self) -> None:
        self._loop.remove_reader(self._packets.fileno())
        self._child.kill()
        self._orders.close()
        self._packets.close()
        self._reap()

    def _reap(self) -> None:
        # Waiting would block the loop for as long as a driver holds the process in the kernel.
        if self._child.poll() is None:
            self._loop.call_later(0.2, self._reap)

    def _read(self) -> None:
        received = self._packets.read(1 << 16)
        self._reader.buffer += received
        try:
            while not self._packets.closed and (packet := self._reader.next()):
                self._receive(packet)
        except FramingError:
            received = b""
        if not received:
            self._receive(None)
