"""A client's side of the protocol, without any waiting: what the blocking and the asyncio client share."""

import select
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from pydantic import BaseModel

from cabinsense.errors import AudioError, CabinsenseError, Refusal
from cabinsense.protocol.address import default_socket
from cabinsense.protocol.framing import PacketReader, encode
from cabinsense.protocol.messages import REPLIES, Error, Notice
from cabinsense.result import Result, Span, WindowId

Reply = TypeVar("Reply", bound=BaseModel)
Pcm = Any  # interleaved bytes, or an int16 array of (n, channels); mono may also be (n,)

RETRY_SECONDS = 0.05
RECEIVE_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 16


class DaemonUnavailable(CabinsenseError, ConnectionError):
    """The daemon cannot be reached, went away, or took too long. The next start connects again."""


class StartOptions(TypedDict, total=False):
    id: WindowId | None
    early: bool
    events: dict[str, Any]
    channel: int | None


class ClientState:
    def __init__(self, path: str | Path | None) -> None:
        self.path = Path(path or default_socket())
        self.socket: socket.socket | None = None
        self._reset()

    def _reset(self) -> None:
        self._reader = PacketReader()
        self._replies: list[BaseModel] = []
        self._stop_type: str | None = None  # of the open window
        self._channels: int | None = None  # of the audio that the open window expects

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        self.socket = None
        self._reset()

    def connect(self, deadline: float) -> bool:
        """Try once to connect, unless the connection is live. False means that it is worth trying again."""
        if self.socket and not self._stop_type:
            poll = select.poll()
            poll.register(self.socket, select.POLLIN)
            if poll.poll(0):  # between windows, only a daemon that hung up has anything to say
                self.close()
        if not self.socket:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.setblocking(False)
            try:
                self.socket.connect(str(self.path))
            except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
                self.close()
                if time.monotonic() >= deadline:
                    raise
        return self.socket is not None

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """Whatever interrupts an exchange ends the connection, so that no late reply is taken for the next."""
        try:
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                cause = "no answer in time" if isinstance(error, TimeoutError) else error.strerror or error
                raise DaemonUnavailable(f"the daemon at {self.path}: {cause}") from error
            raise

    def drop_window(self) -> None:
        """Give up a window that was never stopped. Its result may be on its way, so its connection is closed."""
        if self._stop_type:
            self.close()
        self._replies.clear()

    def start(self, options: StartOptions, age: float) -> bytes:
        self._stop_type = "window-stop"
        return encode("window-start", {**options, "age": round(age, 3)})

    def start_audio(self, options: StartOptions, rate: int, channels: int) -> bytes:
        self._stop_type = "audio-stop"
        self._channels = channels
        return encode("audio-start", {"rate": rate, "width": 2, "channels": channels, **options})

    def chunks(self, pcm: Pcm) -> bytes:
        view = memoryview(pcm)
        if view.format.lstrip("<") == "h":
            frame_shape = view.shape[1:] if view.shape else None
            if self._channels and (frame_shape or (1,)) != (self._channels,):
                raise AudioError(f"this window takes arrays of the shape (n, {self._channels}), not {view.shape}")
        elif view.format.lstrip("<") != "B" or hasattr(pcm, "dtype"):  # an array of uint8 would be 8-bit audio
            raise AudioError("the socket takes 16-bit PCM: give bytes or an int16 array")
        flat = view.tobytes()
        starts = range(0, len(flat), _CHUNK_BYTES)
        return b"".join(encode("audio-chunk", None, flat[start : start + _CHUNK_BYTES]) for start in starts)

    def stop(self, speech: Span | None) -> bytes:
        return encode(self._stop_type or "window-stop", None if speech is None else {"speech": speech})

    def receive(self, data: bytes) -> None:
        if not data:
            raise ConnectionError("it closed the connection")
        self._reader.buffer += data
        while packet := self._reader.next():
            if kind := REPLIES.get(packet.type):  # a newer daemon may say more
                reply = kind.model_validate(packet.data)
                if isinstance(reply, Error):
                    raise Refusal(reply.code, reply.text)
                self._replies.append(reply)

    def take(self, kind: type[Reply]) -> Reply | None:
        for index, reply in enumerate(self._replies):
            if isinstance(reply, kind):
                del self._replies[index]
                if kind is Result:
                    self._stop_type = self._channels = None
                return reply
        return None

    def take_notices(self) -> list[Notice]:
        return list(iter(lambda: self.take(Notice), None))
