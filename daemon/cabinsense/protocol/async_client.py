"""The client for asyncio programs, with the methods of `Client`."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import Self, Unpack

from cabinsense.protocol.dialogue import RECEIVE_BYTES, RETRY_SECONDS, Dialogue, Pcm, Reply, StartOptions
from cabinsense.protocol.framing import encode
from cabinsense.protocol.messages import DaemonStatus, Empty, Info, Notice
from cabinsense.result import Result, Seconds, Span


class AsyncClient:
    """Use it from one task at a time."""

    def __init__(self, path: str | Path | None = None, timeout: Seconds = 5.0) -> None:
        self._dialogue, self._timeout = Dialogue(path), timeout

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._dialogue.close()

    async def start(self, **options: Unpack[StartOptions]) -> None:
        waited = await self._connect()
        await self._send(self._dialogue.start(options, waited))

    async def start_audio(self, rate: int = 16_000, channels: int = 1, **options: Unpack[StartOptions]) -> None:
        await self._connect()
        await self._send(self._dialogue.start_audio(options, rate, channels))

    async def send(self, pcm: Pcm) -> None:
        await self._send(self._dialogue.chunks(pcm))

    async def pause(self) -> None:
        await self._send(encode("window-pause"))

    async def resume(self) -> None:
        await self._send(encode("window-resume"))

    async def stop(self, speech: Span | None = None) -> Result:
        return await self._ask(self._dialogue.stop(speech), Result)

    async def cancel(self) -> Result:
        return await self._ask(encode("window-cancel"), Result)

    async def notices(self) -> list[Notice]:
        with self._dialogue.guarded(), suppress(BlockingIOError):
            if self._dialogue.socket:
                self._dialogue.receive(self._dialogue.socket.recv(RECEIVE_BYTES))
        return self._dialogue.take_notices()

    async def describe(self) -> Info:
        return await self._ask(encode("describe"), Info)

    async def status(self) -> DaemonStatus:
        return await self._ask(encode("get-status"), DaemonStatus)

    async def ping(self) -> None:
        await self._ask(encode("ping"), Empty)

    async def _connect(self) -> Seconds:
        began = time.monotonic()
        with self._dialogue.guarded():
            while not self._dialogue.connect(began + self._timeout):
                await asyncio.sleep(RETRY_SECONDS)
        return time.monotonic() - began

    async def _send(self, data: bytes) -> None:
        if not self._dialogue.socket:
            await self._connect()
        assert self._dialogue.socket
        with self._dialogue.guarded():
            async with asyncio.timeout(self._timeout):
                try:
                    await asyncio.get_running_loop().sock_sendall(self._dialogue.socket, data)
                except BrokenPipeError:
                    await self._receive()  # its last words say why

    async def _receive(self) -> None:
        assert self._dialogue.socket
        self._dialogue.receive(await asyncio.get_running_loop().sock_recv(self._dialogue.socket, RECEIVE_BYTES))

    async def _ask(self, request: bytes, kind: type[Reply]) -> Reply:
        await self._connect()
        await self._send(request)
        with self._dialogue.guarded():
            async with asyncio.timeout(self._timeout):
                while (reply := self._dialogue.take(kind)) is None:
                    await self._receive()
        return reply
