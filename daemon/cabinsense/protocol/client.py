"""The blocking client: the asyncio client's logic, with blocking waits."""

import socket
import time
from collections.abc import Callable, Coroutine
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, Self, cast

from cabinsense.protocol.async_client import CHUNK_BYTES, AsyncClient
from cabinsense.result import Seconds


class _BlockingWaits(AsyncClient):
    """It waits by blocking, so its coroutines never suspend and need no event loop."""

    async def _sleep(self, seconds: Seconds) -> None:
        time.sleep(seconds)

    async def _write(self, connection: socket.socket, data: bytes) -> None:
        connection.settimeout(self._timeout)
        connection.sendall(data)

    async def _read(self, connection: socket.socket, timeout: Seconds) -> bytes:
        connection.settimeout(timeout)
        return connection.recv(CHUNK_BYTES)


def _blocking[**Arguments, Returned](
    method: Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Returned]],
) -> Callable[Concatenate[Client, Arguments], Returned]:
    @wraps(method)
    def call(client: Client, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        try:
            method(client._waits, *args, **kwargs).send(None)
        except StopIteration as finished:
            return cast(Returned, finished.value)
        raise AssertionError("a blocking call was suspended")

    return call


class Client:
    """The methods of `AsyncClient` for a program without asyncio. No wait is longer than `timeout`."""

    def __init__(self, path: str | Path | None = None, timeout: Seconds = 5.0) -> None:
        self._waits = _BlockingWaits(path, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._waits.close()

    start = _blocking(AsyncClient.start)
    start_audio = _blocking(AsyncClient.start_audio)
    send = _blocking(AsyncClient.send)
    pause = _blocking(AsyncClient.pause)
    resume = _blocking(AsyncClient.resume)
    stop = _blocking(AsyncClient.stop)
    cancel = _blocking(AsyncClient.cancel)
    notices = _blocking(AsyncClient.notices)
    describe = _blocking(AsyncClient.describe)
    status = _blocking(AsyncClient.status)
    ping = _blocking(AsyncClient.ping)
