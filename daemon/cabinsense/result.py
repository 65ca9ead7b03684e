"""The answer for one window, the same through every interface."""

from typing import Literal

from pydantic import BaseModel, Field

NO_EVENT = "no_event"
# The causes that are not events.
NOISE, OTHER, PLAYBACK = "noise", "other", "playback"
CUT_START, CUT_END, NO_SPEECH = "cut_start", "cut_end", "no_speech"
DRIVER = "driver"  # among the sources whose energy a model measures

WindowId = str | int
Seconds = float
Span = tuple[Seconds, Seconds]
Status = Literal["ok", "too_short", "no_signal", "cancelled", "no_microphone", "microphone_busy"]
Flag = Literal["clipped", "audio_lost", "timed_out"]


def _absent(value: object) -> bool:
    return value is None


class EventResult(BaseModel):
    detected: bool
    score: float = Field(description="A calibrated natural-log likelihood ratio.")
    spans: list[Span] = Field(default=[], description="When a detected event sounded, in seconds.")
    level_db: float | None = Field(default=None, description="A detected event's energy over the driver's.")
    overlaps: bool | None = Field(
        default=None, exclude_if=_absent, description="Whether it sounded during `speech`, if that was given."
    )


class Command(BaseModel):
    """The driver's speech."""

    start: Seconds = Field(description="From the window's first sample.")
    end: Seconds
    level_db: float = Field(description="Relative to full scale, above 300 Hz.")
    snr_db: float = Field(description="Over the steady background, above 300 Hz.")
    playback_db: float | None = Field(
        default=None, exclude_if=_absent, description="The car's own sound over the driver's, where that is known."
    )


class Result(BaseModel):
    id: WindowId | None = None
    status: Status
    model: str
    duration: Seconds = Field(description="The audio received, pauses included.")
    flags: list[Flag] = []
    causes: list[str] = Field(default=[], description="What probably harmed recognition, worst first.")
    explanation: str | None = Field(default=None, description="The causes in words.")
    advice: str | None = Field(default=None, description="What the driver can do about the first cause.")
    command: Command | None = Field(default=None, description="Null without speech, or if the model cannot measure.")
    events: dict[str, EventResult] = Field(default={}, description="Empty unless the status is `ok`.")
    start: Seconds | None = Field(default=None, exclude_if=_absent, description="In a replayed drive.")
    end: Seconds | None = Field(default=None, exclude_if=_absent, description="In a replayed drive.")

    @property
    def detected(self) -> list[str]:
        """The detected events, highest score first, without `no_event`."""
        names = [name for name, event in self.events.items() if event.detected and name != NO_EVENT]
        return sorted(names, key=lambda name: -self.events[name].score)
