"""A blocking client for the daemon's socket. It needs neither numpy nor numba."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Self, Unpack

from cabinsense.protocol.client_state import RECEIVE_BYTES, RETRY_SECONDS, ClientState, Pcm, Reply, StartOptions
from cabinsense.protocol.framing import encode
from cabinsense.protocol.messages import DaemonStatus, Info, Notice, Ping
from cabinsense.result import Result, Seconds, Span


class Client:
    """Connects when first used, and again after the daemon restarts. No call waits longer than `timeout`."""

    def __init__(self, path: str | Path | None = None, timeout: Seconds = 5.0) -> None:
        self._state = ClientState(path)
        self._timeout = timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._state.close()

    def start(self, *, age: Seconds = 0, **options: Unpack[StartOptions]) -> None:
        """Open a window on the daemon's microphone. The button was pressed `age` seconds ago."""
        self._state.drop_window()
        waited = self._connect()
        self._send(self._state.start(options, age + waited))

    def start_audio(self, rate: int = 16_000, channels: int = 1, **options: Unpack[StartOptions]) -> None:
        """Open a window for audio that `send` will bring."""
        self._state.drop_window()
        self._connect()
        self._send(self._state.start_audio(options, rate, channels))

    def send(self, pcm: Pcm) -> None:
        self._send(self._state.chunks(pcm))

    def pause(self) -> None:
        self._send(encode("window-pause"))

    def resume(self) -> None:
        self._send(encode("window-resume"))

    def stop(self, speech: Span | None = None) -> Result:
        return self._ask(self._state.stop(speech), Result)

    def cancel(self) -> Result:
        return self._ask(encode("window-cancel"), Result)

    def notices(self) -> list[Notice]:
        """The early notices that have come since the last call. It does not wait."""
        with self._state.closing_on_error(), suppress(BlockingIOError):
            self._receive(0)
        return self._state.take_notices()

    def describe(self) -> Info:
        return self._ask(encode("describe"), Info)

    def status(self) -> DaemonStatus:
        return self._ask(encode("get-status"), DaemonStatus)

    def ping(self) -> None:
        self._ask(encode("ping"), Ping)

    def _connect(self) -> Seconds:
        began = time.monotonic()
        with self._state.closing_on_error():
            while not self._state.connect(began + self._timeout):
                time.sleep(RETRY_SECONDS)
        return time.monotonic() - began

    def _send(self, data: bytes) -> None:
        if not self._state.socket:
            self._connect()
        assert self._state.socket
        with self._state.closing_on_error():
            self._state.socket.settimeout(self._timeout)
            try:
                self._state.socket.sendall(data)
            except BrokenPipeError:
                self._receive(0)  # read the daemon's error reply

    def _receive(self, timeout: Seconds) -> None:
        if connection := self._state.socket:
            connection.settimeout(timeout)
            self._state.receive(connection.recv(RECEIVE_BYTES))

    def _ask(self, request: bytes, kind: type[Reply]) -> Reply:
        self._connect()
        self._send(request)
        deadline = time.monotonic() + self._timeout
        with self._state.closing_on_error():
            while (reply := self._state.take(kind)) is None:
                self._receive(max(deadline - time.monotonic(), 1e-6))
        return reply
