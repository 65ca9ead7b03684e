"""From what sounded and how loud it was, to what probably harmed recognition."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cabinsense.bundle.manifest import MeasurementSettings
from cabinsense.pipeline.measurement import Measurement
from cabinsense.result import CUT_END, CUT_START, DRIVER, NO_SPEECH, NOISE, OTHER, PLAYBACK

_LEVEL_RANGE_DB = 40.0  # an estimate further from the driver's level means nothing
_MAX_SCORE = 50.0
# A loud sound at the window's edge is easily taken for the driver, so beside one a cut must be this likely.
_SURE_CUT = 0.85
# Of the energy that the encoder gave to events that were not there; the rest was mostly the driver's.
_STRAY_SHARE = 0.5
_NOISE_HANDICAP_DB = 3.0  # the steady part of any other sound is measured as noise too
_DOUBT_DB = 6.0  # an undetected event that is this far above all known sounds may be the true cause
_REMAINDER_DB = 12.0  # a sound this far below the playback may be what its removal left


@dataclass(frozen=True)
class Cause:
    min_level_db: float = -10.0  # relative to the driver; from about here on, a recogniser fails far more often
    enabled: bool = True
    phrase: str = ""
    advice: str = ""


GENERAL_CAUSES = {
    NOISE: Cause(),
    OTHER: Cause(),
    PLAYBACK: Cause(),
    CUT_START: Cause(),
    CUT_END: Cause(),
    NO_SPEECH: Cause(),
}
# A second voice harms a recogniser sooner than other sounds do, and a ringing phone later.
EVENT_MIN_LEVELS_DB = {"talking": -12.0, "phone": -9.0}


def decibels(power: float) -> float:
    return 10 * math.log10(max(power, 1e-20))


def level_over(power: float, driver: float) -> float:
    return max(decibels(power) - decibels(driver), -_LEVEL_RANGE_DB)


def stray_powers(
    measured: Measurement, settings: MeasurementSettings, sought: Iterable[str], detected: Iterable[str]
) -> list[float]:
    """What the encoder, which must name a sound at once, gave to the sources of events that were sought in vain."""
    sources = settings.event_sources
    absent = set(map(sources.get, sought)) - set(map(sources.get, detected))
    return [power for source, power in measured.powers.items() if source in absent]


def sound_levels(
    measured: Measurement, settings: MeasurementSettings, scores: Mapping[str, float], strays: Sequence[float] = ()
) -> dict[str, float]:
    """In dB over the driver: of the noise, of what has no name, and of the detected events, whose scores are given."""
    powers = measured.powers
    driver, noise = powers[DRIVER], powers[NOISE]
    # An event that a user added was a sound with no name when the encoder learnt.
    sources = {event: settings.event_sources.get(event, OTHER) for event in scores}
    odds = {event: math.exp(min(max(score, -_MAX_SCORE), _MAX_SCORE)) for event, score in scores.items()}
    stray = _STRAY_SHARE * sum(strays)
    own = {}
    for event, source in sources.items():  # events with one source, such as music and phones, share it by their odds
        rivals = sum(odds[rival] for rival in odds if sources[rival] == source)
        own[event] = odds[event] * (powers[source] / rivals + stray / sum(odds.values()))
    # Energy strays there too, so a sound with no name is believed only if it would rank above all others.
    if OTHER not in sources.values() and powers[OTHER] > max([noise / 10 ** (_NOISE_HANDICAP_DB / 10), *own.values()]):
        own[OTHER] = powers[OTHER]
    return {name: level_over(power, driver) for name, power in (own | {NOISE: noise}).items()}


def with_playback(levels: Mapping[str, float], playback: float) -> dict[str, float]:
    """The levels of what can be believed beside playback that has been removed."""
    clear = {name: level for name, level in levels.items() if name == NOISE or level > playback - _REMAINDER_DB}
    return clear | {PLAYBACK: playback}


def rank_causes(
    measured: Measurement, levels: Mapping[str, float], causes: Mapping[str, Cause], strays: Sequence[float] = ()
) -> list[str]:
    """Worst first. A cut command nearly always fails, so cuts lead. Sounds follow, by their lead over their limit."""
    if not measured.span:
        found = [NO_SPEECH]
    else:
        excess = {name: level - causes[name].min_level_db for name, level in levels.items()}
        loud = [name for name in excess if excess[name] >= 0]
        loud.sort(key=lambda name: _NOISE_HANDICAP_DB * (name == NOISE) - excess[name])
        if strays and level_over(max(strays), measured.powers[DRIVER]) > max(levels.values()) + _DOUBT_DB:
            loud = []  # a wrong reason is worse than none
        found = [cut for cut, probability in measured.cuts.items() if not loud or probability > _SURE_CUT] + loud
    return [name for name in found if causes[name].enabled]
