"""Named profiles: how varied the mixed windows are. A plain number is the chance of the thing that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

ProfileName = Literal["plain", "wide", "strong_augmentation", "finishing", "talkative"]


@dataclass(frozen=True)
class Profile:
    # Each mapping gives the chance of each choice.
    seconds: Mapping[float, float]
    event_counts: Mapping[int, float]
    snr_ranges_db: Mapping[tuple[float, float], float]
    favour_hard_events: bool = False

    parked: float = 0  # the window follows PARKED instead
    talk: float = 0  # of a window with events: a passenger's talk is one of them, whatever else is drawn
    long_hold: float = 0  # of a long window: the button is held well before and after the command
    silent_driver: float = 0
    cut_command: float = 0  # at each end
    running_speech: float = 0  # the driver talks from before the press until after the release
    excited_voice: float = 0
    spontaneous: float = 0  # of each habit of unread speech: a drawl, a mumbled phrase, a hummed reply
    brief_event: float = 0  # one cough, or a passenger's interjection
    faint_event: float = 0
    unnamed_sound: float = 0.25
    start_beep: float = 0
    puffs: float = 0  # breath or a vent's air on the microphone
    dry_cabin: float = 0  # everything is as if close to the microphone, and often far above the noise
    # Synthetic pools that join the road noise: each one's chance, and its highest level over the road's in dB.
    car_sounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    variation: float = 0  # of each change to a recording: its tempo, its bandwidth, a splice and so on
    effects: float = 0  # an echo, a hall or vibrato on a lasting event
    lasting_speed_exponent: float = 1  # widens the speeds of lasting events
    chain_faults: float = 0  # of each poor treatment in the head unit
    lossy_coding: float = 0


_PLAIN = Profile(
    seconds={3: 0.35, 3.6: 0.35, 4.4: 0.2, 5.6: 0.1},
    event_counts={0: 0.14, 1: 0.76, 2: 0.1},
    snr_ranges_db={(4, 26): 1},
)
_WIDE = Profile(
    seconds={0.8: 0.02, 1.4: 0.1, 2: 0.22, 2.6: 0.22, 3.2: 0.18, 4: 0.13, 5.2: 0.08, 8: 0.035, 14: 0.015},
    event_counts={0: 0.28, 1: 0.52, 2: 0.19, 3: 0.01},
    snr_ranges_db={(4, 26): 0.79, (20, 45): 0.11, (-14, 4): 0.1},
    parked=0.12,
    long_hold=0.6,
    silent_driver=0.11,
    cut_command=0.08,
    running_speech=0.04,
    excited_voice=0.18,
    brief_event=0.17,
    faint_event=0.05,
    unnamed_sound=0.3,
    start_beep=0.08,
    dry_cabin=0.15,
    car_sounds={
        "whine": (0.35, 6),
        "wipers": (0.1, 14),
        "groaning_wipers": (0.06, 16),
        "juddering_wipers": (0.14, 16),
        "creaks": (0.06, 8),
        "wind": (0.1, 6),
        "rain": (0.15, 8),
        "indicator": (0.05, 6),
    },
    variation=0.2,
    effects=0.15,
    chain_faults=0.06,
    lossy_coding=0.7,
)
# People chat in a quiet car. Without this, all that is faint and brief has only been heard beneath road noise.
PARKED = replace(
    _WIDE,
    event_counts={0: 0.5, 1: 0.42, 2: 0.08},
    snr_ranges_db={(20, 50): 1},
    talk=0.75,
    silent_driver=0.05,
    running_speech=0.25,
    spontaneous=0.35,
    brief_event=0.5,
    faint_event=0.15,
    unnamed_sound=0.1,
    puffs=0.6,
    dry_cabin=0.7,
    car_sounds={"rain": (0.05, 8), "indicator": (0.05, 6)},
)
# Pitch and pace are much of what tells a ringtone from music, so a run ends with them as they were recorded.
_FINISHING = replace(_WIDE, effects=0.25, favour_hard_events=True)

PROFILES: dict[ProfileName, Profile] = {
    "plain": _PLAIN,
    "wide": _WIDE,
    # Lasting events have few recordings, which a long run would memorise.
    "strong_augmentation": replace(_WIDE, effects=0.35, lasting_speed_exponent=2, favour_hard_events=True),
    "finishing": _FINISHING,
    # Only speech has so many recordings that further steps still help.
    "talkative": replace(_FINISHING, parked=0.3, talk=0.2, spontaneous=0.1),
}
