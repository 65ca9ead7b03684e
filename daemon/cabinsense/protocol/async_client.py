"""The client for asyncio programs, with the methods of `Client`."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import Self, Unpack

from cabinsense.protocol.client_state import RECEIVE_BYTES, RETRY_SECONDS, ClientState, Pcm, Reply, StartOptions
from cabinsense.protocol.framing import encode
from cabinsense.protocol.messages import DaemonStatus, Info, Notice, Ping
from cabinsense.result import Result, Seconds, Span


class AsyncClient:
    """Use it from one task at a time."""

    def __init__(self, path: str | Path | None = None, timeout: Seconds = 5.0) -> None:
        self._state = ClientState(path)
        self._timeout = timeout

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._state.close()

    async def start(self, *, age: Seconds = 0, **options: Unpack[StartOptions]) -> None:
        self._state.drop_window()
        waited = await self._connect()
        await self._send(self._state.start(options, age + waited))

    async def start_audio(self, rate: int = 16_000, channels: int = 1, **options: Unpack[StartOptions]) -> None:
        self._state.drop_window()
        await self._connect()
        await self._send(self._state.start_audio(options, rate, channels))

    async def send(self, pcm: Pcm) -> None:
        await self._send(self._state.chunks(pcm))

    async def pause(self) -> None:
        await self._send(encode("window-pause"))

    async def resume(self) -> None:
        await self._send(encode("window-resume"))

    async def stop(self, speech: Span | None = None) -> Result:
        return await self._ask(self._state.stop(speech), Result)

    async def cancel(self) -> Result:
        return await self._ask(encode("window-cancel"), Result)

    async def notices(self) -> list[Notice]:
        with self._state.closing_on_error(), suppress(BlockingIOError):
            if self._state.socket:
                self._state.receive(self._state.socket.recv(RECEIVE_BYTES))
        return self._state.take_notices()

    async def describe(self) -> Info:
        return await self._ask(encode("describe"), Info)

    async def status(self) -> DaemonStatus:
        return await self._ask(encode("get-status"), DaemonStatus)

    async def ping(self) -> None:
        await self._ask(encode("ping"), Ping)

    async def _connect(self) -> Seconds:
        began = time.monotonic()
        with self._state.closing_on_error():
            while not self._state.connect(began + self._timeout):
                await asyncio.sleep(RETRY_SECONDS)
        return time.monotonic() - began

    async def _send(self, data: bytes) -> None:
        if not self._state.socket:
            await self._connect()
        assert self._state.socket
        with self._state.closing_on_error():
            async with asyncio.timeout(self._timeout):
                try:
                    await asyncio.get_running_loop().sock_sendall(self._state.socket, data)
                except BrokenPipeError:
                    await self._receive()  # read the daemon's error reply

    async def _receive(self) -> None:
        assert self._state.socket
        self._state.receive(await asyncio.get_running_loop().sock_recv(self._state.socket, RECEIVE_BYTES))

    async def _ask(self, request: bytes, kind: type[Reply]) -> Reply:
        await self._connect()
        await self._send(request)
        with self._state.closing_on_error():
            async with asyncio.timeout(self._timeout):
                while (reply := self._state.take(kind)) is None:
                    await self._receive()
        return reply
