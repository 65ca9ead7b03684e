"""One client: its messages in order, and its one window at a time."""

import asyncio
import time
from functools import partial
from typing import TYPE_CHECKING, cast

from pydantic import ValidationError

from cabinsense.errors import AudioError, Refusal, SettingsError, describe
from cabinsense.protocol.framing import FramingError, Packet, PacketReader, encode
from cabinsense.protocol.messages import REQUESTS, AudioStart, Error, Message, Stop, WindowStart
from cabinsense.result import Result, WindowId
from cabinsense.service.sessions import Host, MicrophoneSession, Session, UploadSession

if TYPE_CHECKING:
    from cabinsense.service.server import Daemon

STALL_SECONDS = 5.0  # for a message to be completed, and for replies to be read
_TURN_SECONDS = 0.002  # after this much work, other clients go first
_STOPS = ("window-stop", "audio-stop", "window-cancel")


class Connection(asyncio.Protocol):
    def __init__(self, daemon: "Daemon", queued_bytes: int = 0) -> None:
        """`queued_bytes` were sent before the daemon was ready, nobody knows how long before."""
        self.session: Session | None = None
        self._daemon, self._loop = daemon, asyncio.get_running_loop()
        self._reader = PacketReader()
        self._queued_bytes, self._received_bytes = queued_bytes, 0
        self._arrived = 0.0  # when the bytes now being served came
        self._stopped: float | None = None  # when the open window's stop came
        self._overrun = False  # the last window ended by itself, and its stop is still to come
        self._unread = self._deferred = self._at_end = False
        self._stall: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        limit = self._daemon.config.max_connections
        if len(self._daemon.connections) >= limit:
            self._refuse("too_many_connections", f"the daemon already has its limit of {limit} connections")
            self._transport.close()
        else:
            self._daemon.connections.add(self)

    def data_received(self, data: bytes) -> None:
        self._received_bytes += len(data)
        self._reader.buffer += data
        self._arrived = time.monotonic()
        self._serve(self._arrived)

    def eof_received(self) -> bool:
        self._at_end = True
        self._serve(time.monotonic())
        return True  # a client that has finished writing may still be waiting for its result

    def connection_lost(self, exc: Exception | None) -> None:
        self._daemon.connections.discard(self)
        self._stop_stall_timer()
        if self.session:
            self.session.abandon("cancelled")

    def pause_writing(self) -> None:
        self._unread = True

    def resume_writing(self) -> None:
        self._unread = False
        self._defer()

    def close(self) -> None:
        """With a last result for an open window."""
        if self.session:
            self.session.abandon("cancelled")
        self._transport.close()
        self._stop_stall_timer()
        self._stall = self._loop.call_later(STALL_SECONDS, self._transport.abort)

    def _serve(self, began: float) -> None:
        reader, packet = self._reader, None
        while reader.buffer and not (self._stopped or self._unread or self._transport.is_closing()):
            was_queued = self._received_bytes - len(reader.buffer) < self._queued_bytes
            try:
                packet = reader.next()
            except FramingError as error:
                self._refuse(error.code, str(error))
                self.close()
                return
            if packet is None:
                break
            if self._stall:
                self._stop_stall_timer()
            self._handle(packet, was_queued)
            if reader.buffer and time.monotonic() - began > _TURN_SECONDS:
                self._defer()
                return
        if reader.buffer or self._at_end or self._unread:
            self._wait()

    def _wait(self) -> None:
        """Nothing more can be served now: for a result, for the client to read, or for a message's rest."""
        if self._transport.is_closing():
            return
        if self._stopped or self._unread:
            self._transport.pause_reading()
        elif self._at_end:
            if self._reader.buffer.strip():
                self._refuse("bad_frame", "the connection ended in the middle of a message")
            self.close()
            return
        if not (self._stall or self._stopped):
            self._stall = self._loop.call_later(STALL_SECONDS, self._give_up)

    def _defer(self) -> None:
        self._transport.pause_reading()
        if not self._deferred:
            self._deferred = True
            self._loop.call_soon(self._resume)

    def _resume(self) -> None:
        self._deferred = False
        self._serve(time.monotonic())
        if not (self._deferred or self._stopped or self._unread or self._at_end):
            self._transport.resume_reading()

    def _stop_stall_timer(self) -> None:
        if self._stall:
            self._stall.cancel()
            self._stall = None

    def _give_up(self) -> None:
        self._stall = None
        if self._unread:
            self._transport.abort()
        elif self._reader.buffer:
            self._refuse("timeout", f"a message was left unfinished for {STALL_SECONDS:g} s")
            self.close()

    def _handle(self, packet: Packet, was_queued: bool) -> None:
        kind, data, payload = packet
        try:
            if kind == "audio-chunk" and type(self.session) is UploadSession:
                self.session.add(data, payload)
            elif kind not in REQUESTS:
                raise Refusal("unknown_type", f'"{kind[:64]}" is not a request; these are: {", ".join(REQUESTS)}')
            else:
                self._obey(kind, REQUESTS[kind].model_validate(data, extra="ignore"), was_queued)
        except ValidationError as error:
            self._refuse("bad_message", f"{kind}: {describe(error)}"[:1000], data.get("id"))
            if kind in _STOPS:  # the button was released all the same
                self._handle(Packet(kind, {}, b""), was_queued)
        except (Refusal, AudioError, SettingsError) as error:
            code = "bad_audio" if isinstance(error, AudioError) else getattr(error, "code", "bad_message")
            self._refuse(code, str(error)[:1000], data.get("id"))

    def _obey(self, kind: str, message: Message, was_queued: bool) -> None:
        session = self.session
        if kind == "ping":
            self._send("pong", None)
        elif kind == "describe":
            self._send("info", self._daemon.info())
        elif kind == "get-status":
            self._send("status", self._daemon.status())
        elif isinstance(message, AudioStart | WindowStart):
            self._start(message, was_queued)
        elif session is None:
            if not self._overrun:
                raise Refusal("no_window", f"{kind} needs an open window")
            self._overrun = kind not in _STOPS
        elif kind in ("window-pause", "window-resume"):
            session.pause(kind == "window-pause", self._arrived)
        elif kind == "window-cancel":
            self._stopped = self._arrived
            session.abandon("cancelled")
        elif isinstance(message, Stop) and kind == session.stop_type:
            self._stopped = self._arrived
            session.stop(message.speech, self._arrived)
        else:
            raise Refusal("wrong_window", f"{kind} does not belong to a window that ends with {session.stop_type}")

    def _start(self, start: AudioStart | WindowStart, was_queued: bool) -> None:
        if self.session:
            raise Refusal("window_open", "this connection already has an open window")
        daemon = self._daemon
        announce = partial(self._send, "event")
        host = Host(daemon.detector, daemon.config.max_window, announce, self._conclude)
        if isinstance(start, AudioStart):
            self.session = UploadSession(host, start)
            return
        self.session = listener = MicrophoneSession(host, start, daemon.microphone, self._arrived)
        if was_queued:
            listener.lose_audio()
        daemon.microphone.attach(listener)

    def _conclude(self, result: Result) -> None:
        self._send("result", result)
        assert self.session
        session, stopped = self.session, self._stopped
        self.session, self._stopped, self._overrun = None, None, stopped is None
        self._daemon.count(result, session.window.level_db, stopped and time.monotonic() - stopped)
        if isinstance(session, MicrophoneSession) and not self._transport.is_closing():
            self._defer()  # messages may have waited for this result

    def _refuse(self, code: str, text: str, id: object = None) -> None:
        self._daemon.errors += 1
        if not isinstance(id, WindowId) or isinstance(id, bool):
            id = self.session.window.id if self.session else None
        self._send("error", Error(code=code, text=text, id=id))

    def _send(self, kind: str, data: object) -> None:
        if not self._transport.is_closing():
            self._transport.write(encode(kind, data))
