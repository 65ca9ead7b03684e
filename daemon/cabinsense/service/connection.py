"""One client: its messages in order, and its one window at a time."""

import asyncio
import time
from contextlib import suppress
from enum import Enum, auto
from functools import partial

from pydantic import ValidationError

from cabinsense.errors import AudioError, CabinsenseError, Refusal, describe
from cabinsense.protocol.framing import FramingError, Packet, PacketReader, encode
from cabinsense.protocol.messages import REQUESTS, AudioChunk, AudioStart, Error, Message, Ping, Stop, WindowStart
from cabinsense.result import Result, WindowId
from cabinsense.service.daemon import Daemon
from cabinsense.service.sessions import MicrophoneSession, Session, SessionContext, UploadSession

STALL_SECONDS = 5.0  # for a message to be completed, and for replies to be read
_STOPS = ("window-stop", "audio-stop", "window-cancel")


class State(Enum):
    IDLE = auto()
    OPEN = auto()
    STOPPING = auto()  # the stop has come, and later messages wait for its result
    EXPIRED = auto()  # the window ended by itself, so its late chunks and one stop are ignored


class Connection:
    def __init__(
        self, daemon: Daemon, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, late_bytes: int
    ) -> None:
        """The first `late_bytes` were sent an unknown time before the daemon could accept the connection."""
        self._daemon = daemon
        self._reader, self._writer = reader, writer
        self._packets = PacketReader()
        self._late_bytes = late_bytes
        self._received_bytes = 0
        self._arrived = 0.0  # when the message now being served came
        self._state = State.IDLE
        self._session: Session | None = None  # while OPEN or STOPPING
        self._result_sent = asyncio.Event()

    def start(self) -> None:
        """Serve the client in a task of its own. Cancelling the task closes the connection."""
        connections, limit = self._daemon.connections, self._daemon.config.max_connections
        if len(connections) >= limit:
            self._refuse(Refusal("too_many_connections", f"the daemon already has its limit of {limit} connections"))
            self._writer.close()
            return
        task = asyncio.create_task(self._serve())
        connections.add(task)
        task.add_done_callback(connections.discard)

    async def _serve(self) -> None:
        try:
            while True:
                is_late = self._received_bytes - len(self._packets.buffer) < self._late_bytes
                self._handle(await self._next_packet(), is_late)
                if self._state is State.STOPPING:
                    await self._result_sent.wait()
                if self._writer.transport.get_write_buffer_size():
                    await asyncio.wait_for(self._writer.drain(), STALL_SECONDS)
                if self._packets.buffer:
                    await asyncio.sleep(0)  # other clients take their turn
        except FramingError as error:
            self._refuse(error)
        except EOFError:
            pass
        except OSError:  # the client is gone, or does not read its replies
            self._writer.transport.abort()
        finally:
            await self._close()

    async def _next_packet(self) -> Packet:
        deadline = None
        while not (packet := self._packets.next()):
            if self._packets.buffer and not deadline:
                deadline = time.monotonic() + STALL_SECONDS
            try:
                async with asyncio.timeout_at(deadline):
                    received = await self._reader.read(1 << 16)
            except TimeoutError:
                raise FramingError("timeout", f"a message was left unfinished for {STALL_SECONDS:g} s") from None
            if not received:
                if self._packets.buffer.strip():
                    raise FramingError("bad_frame", "the connection ended in the middle of a message")
                raise EOFError
            self._arrived = time.monotonic()
            self._received_bytes += len(received)
            self._packets.buffer += received
        return packet

    async def _close(self) -> None:
        if self._session:
            self._session.abandon("cancelled")
        self._writer.close()
        with suppress(OSError):
            await asyncio.wait_for(self._writer.wait_closed(), STALL_SECONDS)
        self._writer.transport.abort()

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
        self._result_sent.clear()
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
        if self._state is State.STOPPING:
            self._daemon.latencies.append(time.monotonic() - self._arrived)
        self._state = State.IDLE if self._state is State.STOPPING else State.EXPIRED
        self._session = None
        self._result_sent.set()

    def _refuse(self, error: CabinsenseError, id: object = None) -> None:
        self._daemon.errors += 1
        if not isinstance(id, WindowId) or isinstance(id, bool):
            id = self._session.window.id if self._session else None
        code = "bad_audio" if isinstance(error, AudioError) else getattr(error, "code", "bad_message")
        self._send("error", Error(code=code, text=str(error)[:1000], id=id))

    def _send(self, kind: str, data: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode(kind, data))
