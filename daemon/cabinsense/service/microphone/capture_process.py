"""Starting the capture process, and reading its packets."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cabinsense.errors import CabinsenseError
from cabinsense.protocol.framing import FramingError, Packet, PacketReader

START_SECONDS = 5.0


def _spawn(settings: dict[str, Any] | None) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "cabinsense.service.microphone.capture", json.dumps(settings)]
    # ALSA prints a page of complaints whenever devices are listed. What matters comes back as packets.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, bufsize=0, start_new_session=True, **pipes)  # type: ignore[call-overload,no-any-return]


def list_devices() -> list[dict[str, Any]]:
    reader = PacketReader()
    with _spawn(None) as process:
        try:
            reader.buffer += process.communicate(timeout=START_SECONDS)[0]
        except subprocess.TimeoutExpired:
            process.kill()
    packet = reader.next()
    if not packet or packet.type != "ready":
        raise CabinsenseError(packet.data["text"] if packet else "the sound system does not answer")
    return list(packet.data["devices"])


class CaptureProcess:
    """Calls `receive` with each packet, and with None once if the process ends by itself."""

    def __init__(self, settings: dict[str, Any], receive: Callable[[Packet | None], None]) -> None:
        self._process = _spawn(settings)
        self._receive = receive
        assert self._process.stdin and self._process.stdout
        self._commands, self._packets = self._process.stdin, self._process.stdout
        os.set_blocking(self._commands.fileno(), False)
        self._reader = PacketReader()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._packets.fileno(), self._read)

    def send(self, command: bytes) -> None:
        with suppress(OSError):  # its end will be noticed on the other pipe
            self._commands.write(command)

    def kill(self) -> None:
        self._loop.remove_reader(self._packets.fileno())
        self._process.kill()
        self._commands.close()
        self._packets.close()
        self._reap()

    def _reap(self) -> None:
        # Waiting would block the loop for as long as a driver holds the process in the kernel.
        if self._process.poll() is None:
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
