"""The client for asyncio programs, whose logic the blocking client shares. It needs neither numpy nor numba."""

import asyncio
import select
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, Unpack

from pydantic import BaseModel

from cabinsense.errors import AudioError, CabinsenseError, Refusal
from cabinsense.protocol.address import default_socket
from cabinsense.protocol.framing import PacketReader, encode
from cabinsense.protocol.messages import REPLIES, DaemonStatus, Error, Info, Notice, Ping
from cabinsense.result import Result, Seconds, Span, WindowId
from cabinsense.settings import WindowOptions

_RETRY_SECONDS = 0.05
CHUNK_BYTES = 1 << 16


class DaemonUnavailable(CabinsenseError, ConnectionError):
    """The daemon cannot be reached, went away, or took too long. The next start connects again."""


class StartOptions(WindowOptions, total=False):
    id: WindowId | None
    early: bool
    channel: int | None
    reference_channel: int | None


class AsyncClient:
    """Connects when first used, and again after the daemon restarts. Use it from one task at a time."""

    def __init__(self, path: str | Path | None = None, timeout: Seconds = 5.0) -> None:
        self._path = Path(path or default_socket())
        self._timeout = timeout
        self._socket: socket.socket | None = None
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._packets = PacketReader()
        self._replies: list[BaseModel] = []
        self._stop_type: str | None = None  # of the open window
        self._channels: int | None = None  # of the audio that the open window expects

    async def start(
        self, *, age: Seconds = 0, pre_roll: Seconds | None = None, **options: Unpack[StartOptions]
    ) -> None:
        """Open a window on the daemon's microphone. It begins `pre_roll` before a press that was `age` seconds ago."""
        pressed = time.monotonic() - age
        await self._begin_window("window-stop")
        age = round(time.monotonic() - pressed, 3)  # connecting may have taken a while
        await self._send(encode("window-start", {**options, "age": age, "pre_roll": pre_roll}))

    async def start_audio(self, rate: int = 16_000, channels: int = 1, **options: Unpack[StartOptions]) -> None:
        """Open a window for audio that `send` will bring."""
        await self._begin_window("audio-stop")
        self._channels = channels
        await self._send(encode("audio-start", {"rate": rate, "width": 2, "channels": channels, **options}))

    async def send(self, pcm: Any) -> None:
        """Send interleaved bytes, or an int16 array of (n, channels). Mono may also be (n,)."""
        view = memoryview(pcm)
        if view.format.lstrip("<") == "h":
            frame_shape = view.shape[1:] if view.shape else None
            if self._channels and (frame_shape or (1,)) != (self._channels,):
                raise AudioError(f"this window takes arrays of the shape (n, {self._channels}), not {view.shape}")
        elif view.format.lstrip("<") != "B" or hasattr(pcm, "dtype"):  # an array of uint8 would be 8-bit audio
            raise AudioError("the socket takes 16-bit PCM: give bytes or an int16 array")
        flat = view.tobytes()
        chunks = (flat[start : start + CHUNK_BYTES] for start in range(0, len(flat), CHUNK_BYTES))
        await self._send(b"".join(encode("audio-chunk", None, chunk) for chunk in chunks))

    async def pause(self) -> None:
        await self._send(encode("window-pause"))

    async def resume(self) -> None:
        await self._send(encode("window-resume"))

    async def stop(self, speech: Span | None = None) -> Result:
        return await self._ask(encode(self._stop_type or "window-stop", {"speech": speech}), Result)

    async def cancel(self) -> Result:
        return await self._ask(encode("window-cancel"), Result)

    async def notices(self) -> list[Notice]:
        """The early notices that have come since the last call. It does not wait."""
        with self._closing_on_error():
            if self._socket and _is_readable(self._socket):
                await self._receive(self._socket, self._timeout)
        return list(iter(lambda: self._take(Notice), None))

    async def describe(self) -> Info:
        return await self._ask(encode("describe"), Info)

    async def status(self) -> DaemonStatus:
        return await self._ask(encode("get-status"), DaemonStatus)

    async def ping(self) -> None:
        await self._ask(encode("ping"), Ping)

    async def _begin_window(self, stop_type: str) -> None:
        if self._stop_type:  # the last window was never stopped, and its result must not be taken for this one's
            self.close()
        self._replies.clear()
        await self._connect()
        self._stop_type = stop_type

    async def _connect(self) -> socket.socket:
        if self._socket and not self._stop_type and _is_readable(self._socket):
            self.close()  # between windows, that means that the daemon has hung up
        deadline = time.monotonic() + self._timeout
        with self._closing_on_error():
            while not self._socket:
                self._socket = socket.socket(socket.AF_UNIX)
                self._socket.setblocking(False)
                try:
                    self._socket.connect(str(self._path))
                except FileNotFoundError, ConnectionRefusedError, BlockingIOError:
                    if time.monotonic() >= deadline:
                        raise
                    self.close()
                    await self._sleep(_RETRY_SECONDS)
        return self._socket

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        """Whatever interrupts an exchange ends the connection, so that no late reply is taken for the next."""
        try:
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                cause = "no answer in time" if isinstance(error, TimeoutError) else error.strerror or error
                raise DaemonUnavailable(f"the daemon at {self._path}: {cause}") from error
            raise

    async def _send(self, data: bytes) -> None:
        connection = self._socket or await self._connect()
        with self._closing_on_error():
            try:
                await self._write(connection, data)
            except BrokenPipeError:
                await self._receive(connection, self._timeout)  # read the daemon's error reply

    async def _receive(self, connection: socket.socket, timeout: Seconds) -> None:
        if not (received := await self._read(connection, timeout)):
            raise ConnectionError("it closed the connection")
        self._packets.buffer += received
        while packet := self._packets.next():
            if kind := REPLIES.get(packet.type):  # a newer daemon may say more
                reply = kind.model_validate(packet.data)
                if isinstance(reply, Error):
                    raise Refusal(reply.code, reply.text)
                self._replies.append(reply)

    async def _ask[Reply: BaseModel](self, request: bytes, kind: type[Reply]) -> Reply:
        connection = await self._connect()
        await self._send(request)
        deadline = time.monotonic() + self._timeout
        with self._closing_on_error():
            while (reply := self._take(kind)) is None:
                await self._receive(connection, max(deadline - time.monotonic(), 1e-6))
        if kind is Result:
            self._stop_type = self._channels = None
        return reply

    def _take[Reply: BaseModel](self, kind: type[Reply]) -> Reply | None:
        for index, reply in enumerate(self._replies):
            if isinstance(reply, kind):
                del self._replies[index]
                return reply
        return None

    async def _sleep(self, seconds: Seconds) -> None:
        await asyncio.sleep(seconds)

    async def _write(self, connection: socket.socket, data: bytes) -> None:
        async with asyncio.timeout(self._timeout):
            await asyncio.get_running_loop().sock_sendall(connection, data)

    async def _read(self, connection: socket.socket, timeout: Seconds) -> bytes:
        async with asyncio.timeout(timeout):
            return await asyncio.get_running_loop().sock_recv(connection, CHUNK_BYTES)


def _is_readable(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))
