"""The protocol's messages. docs/protocol.schema.json is generated from them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt
from pydantic.json_schema import models_json_schema

from cabinsense.result import Result, Seconds, Span, WindowId
from cabinsense.settings import WindowSettings

PROTOCOL_VERSION = 1

MicrophoneState = Literal["off", "starting", "closed", "opening", "open", "missing", "busy"]


class Message(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class Empty(Message):
    """Needs no data."""


class Ping(Message):
    text: str | None = Field(default=None, description="The pong repeats it.")


class StartOrStop(Message):
    """A misspelt key would change the answer, so unknown keys are refused."""

    model_config = ConfigDict(extra="forbid")

    timestamp: Any = Field(default=None, description="Wyoming's; it is ignored.")


class Start(StartOrStop, WindowSettings):
    id: Annotated[str, Field(max_length=1024)] | StrictInt | None = None
    early: bool = Field(default=False, description="Send `event` as soon as an event is certain.")
    channel: int | None = Field(default=None, ge=0, description="Counted from 0.")
    reference_channel: int | None = Field(default=None, ge=0, description="Carries what the loudspeakers play.")


class WindowStart(Start):
    """Listen to the daemon's microphone."""

    age: Seconds = Field(default=0, ge=0, le=3600, description="How long ago the press or the wake word was.")
    pre_roll: Seconds | None = Field(default=None, ge=0, le=5, description="Replaces `microphone.pre_roll`.")


class AudioFormat(Message):
    rate: int
    width: Literal[2] = Field(description="Bytes in a sample: signed, little-endian.")
    channels: int


class AudioStart(Start, AudioFormat):
    """Listen to the client's audio."""


class AudioChunk(Message):
    """Its payload is interleaved PCM. A format, if given, must be the start's."""

    rate: int | None = None
    width: int | None = None
    channels: int | None = None


class Stop(StartOrStop):
    id: WindowId | None = Field(default=None, description="Comes back in an error about this message.")
    speech: Span | None = Field(default=None, description="The command's start and end in the window.")


class Notice(Message):
    """An event heard before the release."""

    id: WindowId | None
    event: str
    score: float
    time: Seconds = Field(description="How far into the window it became certain.")


class Limits(Message):
    line_bytes: int
    payload_bytes: int
    window_seconds: Seconds
    connections: int


class Info(Message):
    protocol: int
    model: str
    targets: list[str]
    limits: Limits


class Latencies(Message):
    """From a stop's arrival to its result, over the last 1,000 windows."""

    median_ms: float
    p99_ms: float


class DaemonStatus(Message):
    model: str
    reload_error: str | None = Field(default=None, description="Why the last reload failed, if it did.")
    uptime: Seconds
    microphone: MicrophoneState
    microphone_device: str | None = Field(default=None, description="Null until it has been opened.")
    microphone_error: str | None
    level_db: float | None = Field(description="Of the latest audio, in dB below full scale.")
    connections: int
    open_windows: int
    windows: dict[str, int] = Field(description="Results so far, by status.")
    events: dict[str, int] = Field(description="Detections so far.")
    causes: dict[str, int] = Field(default={}, description="Causes given so far.")
    errors: int
    latency: Latencies | None


class Error(Message):
    code: str
    text: str
    id: WindowId | None = None


REQUESTS: dict[str, type[Message]] = {
    "window-start": WindowStart,
    "window-stop": Stop,
    "audio-start": AudioStart,
    "audio-chunk": AudioChunk,
    "audio-stop": Stop,
    "window-cancel": Empty,
    "window-pause": Empty,
    "window-resume": Empty,
    "describe": Empty,
    "get-status": Empty,
    "ping": Ping,
}
REPLIES: dict[str, type[BaseModel]] = {
    "result": Result,
    "event": Notice,
    "info": Info,
    "status": DaemonStatus,
    "pong": Ping,
    "error": Error,
}


def json_schema() -> dict[str, Any]:
    """The JSON schema of a message's line, with its data inline."""
    models = REQUESTS | REPLIES
    references, schema = models_json_schema([(model, "validation") for model in models.values()])
    lines = [
        {"properties": {"type": {"const": name}, "data": references[model, "validation"]}}
        for name, model in models.items()
    ]
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "cabinsense message", "required": ["type"], "oneOf": lines} | schema
