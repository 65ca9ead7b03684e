"""One client: its messages in order, and its one window at a time."""

import asyncio
import time
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import cast

from pydantic import ValidationError

from cabinsense.errors import AudioError, CabinsenseError, Refusal, describe
from cabinsense.protocol.framing import FramingError, Packet, PacketReader, encode
from cabinsense.protocol.messages import REQUESTS, AudioChunk, AudioStart, Error, Message, Ping, Stop, WindowStart
from cabinsense.result import Result, WindowId
from cabinsense.service.daemon import Daemon
from cabinsense.service.sessions import MicrophoneSession, Session, SessionContext, UploadSession

STALL_SECONDS = 5.0  # for a message to be completed, and for replies to be read
_STOPS = ("window-stop", "audio-stop", "window-cancel")
_INCOMING = memoryview(bytearray(1 << 16))  # shared by all connections, since each copies its bytes out at once


class State(Enum):
    IDLE = auto()
    OPEN = auto()
    STOPPING = auto()  # the stop has come, and later messages wait for its result
    EXPIRED = auto()  # the window ended by itself, so its late chunks and one stop are ignored


class Connection(asyncio.BufferedProtocol):
    """Nothing is read while a message waits, so a client can make the daemon hold little more than one."""

    def __init__(self, daemon: Daemon, late_bytes: int) -> None:
        """The first `late_bytes` were sent an unknown time before the daemon could accept the connection."""
        self._daemon, self._loop = daemon, asyncio.get_running_loop()
        self._packets = PacketReader()
        self._late_bytes = late_bytes
        self._received_bytes = 0
        self._arrived = 0.0  # when the message now being served came
        self._state = State.IDLE
        self._session: Session | None = None  # while OPEN or STOPPING
        self._is_backed_up = False  # the client has not read its replies
        self._scheduled: asyncio.Handle | None = None  # its next turn, or else its deadline

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        connections, limit = self._daemon.connections, self._daemon.config.max_connections
        if len(connections) < limit:
            connections.add(self)
        else:
            self._end_with(Refusal("too_many_connections", f"the daemon already has its limit of {limit} connections"))

    def get_buffer(self, sizehint: int) -> memoryview:
        return _INCOMING

    def buffer_updated(self, nbytes: int) -> None:
        self._arrived = time.monotonic()
        self._received_bytes += nbytes
        self._packets.buffer += _INCOMING[:nbytes]
        self._serve_one()

    def eof_received(self) -> None:
        if self._packets.buffer.strip():
            self._refuse(FramingError("bad_frame", "the connection ended in the middle of a message"))
        self.close()

    def pause_writing(self) -> None:
        self._is_backed_up = True

    def resume_writing(self) -> None:
        self._is_backed_up = False
        self._go_on()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()
        self._schedule(None)
        self._daemon.connections.discard(self)

    def close(self) -> None:
        """An open window is answered first."""
        if self._session:
            self._session.abandon("cancelled")
        self._transport.close()
        self._schedule(self._transport.abort, STALL_SECONDS)

    def _serve_one(self) -> None:
        is_late = self._received_bytes - len(self._packets.buffer) < self._late_bytes
        try:
            if packet := self._packets.next():
                self._handle(packet, is_late)
                self._go_on()
            else:
                self._await_rest()
        except FramingError as error:
            self._end_with(error)
        except Exception:
            self.close()  # its client must not wait for an answer that will never come
            raise

    def _go_on(self) -> None:
        """After a message, or when what held the next one back is over."""
        if self._transport.is_closing():
            return
        if self._is_backed_up:
            self._schedule(self._transport.abort, STALL_SECONDS)
        elif self._packets.buffer and self._state is not State.STOPPING:
            self._schedule(self._serve_one)  # other clients take their turn first
        else:
            self._schedule(None)
        if self._scheduled or self._state is State.STOPPING:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def _await_rest(self) -> None:
        if not self._packets.buffer:
            self._schedule(None)
        elif not isinstance(self._scheduled, asyncio.TimerHandle):  # more of the same message wins no more time
            error = FramingError("timeout", f"a message was left unfinished for {STALL_SECONDS:g} s")
            self._schedule(partial(self._end_with, error), STALL_SECONDS)
        self._transport.resume_reading()

    def _schedule(self, action: Callable[[], None] | None, delay: float = 0) -> None:
        """In place of whatever was scheduled."""
        if self._scheduled:
            self._scheduled.cancel()
        self._scheduled = action and (self._loop.call_later(delay, action) if delay else self._loop.call_soon(action))

    def _end_with(self, error: Refusal) -> None:
        self._refuse(error)
        self.close()

    def _handle(self, packet: Packet, is_late: bool) -> None:
        kind, data, payload = packet
        try:
            if kind not in REQUESTS:
                raise Refusal("unknown_type", f'"{kind[:64]}" is not a request; these are: {", ".join(REQUESTS)}')
            message = REQUESTS[kind].model_validate(data)
            if isinstance(message, Ping):
                self._send("pong", message)
            elif kind == "describe":
                self._send("info", self._daemon.info())
            elif kind == "get-status":
                self._send("status", self._daemon.status())
            elif isinstance(message, AudioStart | WindowStart):
                self._open_window(message, is_late)
            else:
                self._pass_to_window(kind, message, payload)
        except ValidationError as error:
            self._refuse(Refusal("bad_message", f"{kind}: {describe(error)}"), data.get("id"))
            if kind in _STOPS:  # the button was released all the same
                self._handle(Packet(kind, {}, b""), is_late)
            elif kind == "audio-chunk" and isinstance(self._session, UploadSession):
                self._session.mark_audio_lost()
        except CabinsenseError as error:
            self._refuse(error, data.get("id"))

    def _open_window(self, start: AudioStart | WindowStart, is_late: bool) -> None:
        if self._session:
            raise Refusal("window_open", "this connection already has an open window")
        daemon = self._daemon
        notify = partial(self._send, "event")
        context = SessionContext(daemon.detector, daemon.config.max_window, notify, self._refuse, self._send_result)
        if isinstance(start, AudioStart):
            self._session = UploadSession(context, start)
        else:
            self._session = MicrophoneSession(context, start, daemon.microphone, self._arrived)
        self._state = State.OPEN
        daemon.open_windows += 1
        if isinstance(self._session, MicrophoneSession):
            if is_late:
                self._session.mark_audio_lost()
            daemon.microphone.attach(self._session)  # last, since the pre-roll can end the window at once

    def _pass_to_window(self, kind: str, message: Message, payload: bytes | bytearray) -> None:
        session = self._session
        if self._state is State.EXPIRED:
            if kind in _STOPS:
                self._state = State.IDLE
        elif session is None:
            raise Refusal("no_window", f"{kind} needs an open window")
        elif isinstance(message, AudioChunk) and isinstance(session, UploadSession):
            session.add(message, payload)
        elif kind in ("window-pause", "window-resume"):
            session.pause(kind == "window-pause", self._arrived)
        elif kind == "window-cancel":
            self._state = State.STOPPING
            session.abandon("cancelled")
        elif isinstance(message, Stop) and kind == session.stop_type:
            self._state = State.STOPPING
            session.stop(message.speech, self._arrived)
        else:
            raise Refusal("wrong_window", f"{kind} does not belong to a window that ends with {session.stop_type}")

    def _send_result(self, result: Result, level_db: float | None) -> None:
        self._send("result", result)
        self._daemon.record(result, level_db)
        self._daemon.open_windows -= 1
        self._session = None
        if self._state is State.STOPPING:
            self._daemon.latencies.append(time.monotonic() - self._arrived)
            self._state = State.IDLE
            self._go_on()
        else:
            self._state = State.EXPIRED

    def _refuse(self, error: CabinsenseError, id: object = None) -> None:
        self._daemon.errors += 1
        if not isinstance(id, WindowId) or isinstance(id, bool):
            id = self._session.window.id if self._session else None
        code = "bad_audio" if isinstance(error, AudioError) else getattr(error, "code", "bad_message")
        self._send("error", Error(code=code, text=str(error)[:1000], id=id))

    def _send(self, kind: str, data: object) -> None:
        if not self._transport.is_closing():
            self._transport.write(encode(kind, data))
