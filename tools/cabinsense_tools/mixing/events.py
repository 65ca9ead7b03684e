"""Every kind of sound that the mixer knows, as data. A new event is one more entry in `EVENTS`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from cabinsense.result import DRIVER, NOISE, OTHER

SPEECH = "speech"  # the kind of recording that the driver and the passengers both come from


@dataclass(frozen=True)
class SoundKind:
    name: str
    phrase: str | None = None
    shape: Literal["lasting", "burst", "speech"] = "burst"
    levels_db: tuple[float, float] = (-16, 7)  # relative to the driver
    max_speed: float = 1.35  # a recording is replayed up to this much faster or slower
    stand_ins: Mapping[str, float] = field(default_factory=dict)  # synthetic pools, and how often each is used
    supplements: Mapping[str, float] = field(default_factory=dict)  # the same, but too narrow to make it alone
    overlays: Mapping[str, float] = field(default_factory=dict)  # synthetic pools that may sound on top of it
    path: Literal["direct", "small_loudspeaker", "through_glass"] = "direct"
    repeats: bool = False  # a short figure comes again after a rest
    can_be_brief: bool = False  # one pulse or word of it is still this event
    stacks: bool = False  # two recordings at once are still this event
    difficulty: float = 1.0  # how much more often a profile that favours hard events draws it
    source: str | None = None  # the name under which the encoder measures its energy, if not its own


# The encoder measures music and phones as one source: to tell them apart in every band, it would memorise the clips.
_TUNES = "tunes"

EVENTS = {
    event.name: event
    for event in (
        SoundKind(
            "music",
            "music was playing",
            "lasting",
            max_speed=1.15,
            stand_ins={"song": 0.25},
            supplements={"slow_melody": 0.15},
            overlays={"singing": 0.35},
            stacks=True,
            difficulty=1.5,
            source=_TUNES,
        ),
        SoundKind(
            "phone",
            "a phone was ringing",
            "lasting",
            max_speed=1.14,
            stand_ins={"bell": 0.07, "beeper": 0.08, "slow_trill": 0.03, "ringtone": 0.25},
            path="small_loudspeaker",
            repeats=True,
            difficulty=1.5,
            source=_TUNES,
        ),
        SoundKind(
            "talking",
            "someone else was talking",
            "speech",
            levels_db=(-15, 3),
            can_be_brief=True,
            difficulty=2,
        ),
        SoundKind("coughing", "someone was coughing", max_speed=1.25, can_be_brief=True),
        SoundKind("laughing", "someone was laughing", max_speed=1.25, difficulty=1.4),
        SoundKind(
            "siren",
            "a siren was sounding",
            "lasting",
            max_speed=1.3,
            stand_ins={"siren": 0.36, "street_sirens": 0.26, "coasting_siren": 0.06},
            path="through_glass",
            stacks=True,
            difficulty=1.2,
        ),
        SoundKind("crying", "a baby was crying", max_speed=1.2, difficulty=1.1),
        SoundKind("barking", "a dog was barking", can_be_brief=True),
    )
}

VOICE = SoundKind(SPEECH, shape="speech", max_speed=1.17)
UNNAMED = SoundKind(
    OTHER,
    levels_db=(-14, 11),
    stand_ins={
        "car_signal": 0.05,
        "street": 0.03,
        "honks": 0.18,
        "scream": 0.1,
        "held_shout": 0.08,
        "sneeze": 0.1,
        "noise_burst": 0.08,
    },
)
ROAD_NOISE = SoundKind("car_noise", shape="lasting", stand_ins={"road": 0.65})


def event_kind(name: str) -> SoundKind:
    """An event that the project does not know is taken to be a burst."""
    return EVENTS.get(name) or SoundKind(name)


def source_of(stem: str) -> str:
    return event_kind(stem).source or stem


def measured_sources(events: list[str]) -> list[str]:
    """The parts into which the encoder divides a window's energy."""
    return list(dict.fromkeys([DRIVER, NOISE, OTHER, *map(source_of, events)]))
