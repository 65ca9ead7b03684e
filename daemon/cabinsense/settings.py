"""What a caller may change about decisions. A window's settings lie over the detector's, and those over the
bundle's."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict, Field

Prior = Annotated[float, Field(gt=0, lt=1)]
Cost = Annotated[float, Field(gt=0)]
Playback = Literal["speech", "music", "off"]


class Settings(BaseModel):
    """A value read from a file that a person may have written, so a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class OperatingPoint(Settings):
    """How likely an event is beforehand, and what each wrong answer costs the caller."""

    prior: Prior = 0.5
    miss_cost: Cost = 1.0
    false_alarm_cost: Cost = 1.0

    @property
    def threshold(self) -> float:
        """The log-likelihood ratio above which yes is the cheaper answer."""
        cost_ratio = math.log(self.false_alarm_cost) - math.log(self.miss_cost)
        return cost_ratio + math.log1p(-self.prior) - math.log(self.prior)


class Target(OperatingPoint):
    """One thing that a bundle scores, with the settings in force for it."""

    name: str = Field(min_length=1)
    phrase: str | None = None
    enabled: bool = True


class EventSettings(Settings):
    """Changes to one event. What is left out stays as it was."""

    enabled: bool | None = None
    prior: Prior | None = None
    miss_cost: Cost | None = None
    false_alarm_cost: Cost | None = None
    phrase: str | None = None


class CauseSettings(Settings):
    """Changes to one cause. What is left out stays as it was."""

    enabled: bool | None = None
    min_level_db: float | None = Field(default=None, description="A sound counts from this level over the driver's.")
    phrase: str | None = None
    advice: str | None = None


class CommonSettings(Settings):
    """What can be set for a detector, and again for one window."""

    events: dict[str, EventSettings] = {}
    causes: dict[str, CauseSettings] = {}
    language: str | None = Field(default=None, description="Of the explanation and the advice, such as `de`.")


class DecisionSettings(CommonSettings):
    conjunction: str | None = Field(default=None, description="Joins all phrases, in place of the language's way.")


class WindowSettings(CommonSettings):
    playback: Playback | None = Field(default=None, description="What the car's own loudspeakers are playing.")
    has_command: bool = Field(default=True, description="False for audio in which no command is expected.")


class WindowOptions(TypedDict, total=False):
    """WindowSettings as keyword arguments."""

    events: Mapping[str, EventSettings | Mapping[str, Any]] | None
    causes: Mapping[str, CauseSettings | Mapping[str, Any]] | None
    language: str | None
    playback: Playback | None
    has_command: bool
