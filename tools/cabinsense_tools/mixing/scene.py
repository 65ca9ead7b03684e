"""Choosing a scene: which sounds a window holds, when, and how loud. Levels are in dB relative to the driver."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from cabinsense.kernels.arrays import Samples
from cabinsense.result import DRIVER, NOISE, OTHER
from cabinsense_tools.mixing.cabin import Response, high_pass, low_pass, resonances, ripple
from cabinsense_tools.mixing.events import ROAD_NOISE, UNNAMED, SoundKind, event_kind
from cabinsense_tools.mixing.profiles import Profile
from cabinsense_tools.mixing.signals import log_uniform, to_samples
from cabinsense_tools.mixing.sounds import SoundPicker
from cabinsense_tools.mixing.sources import Sources

_MOST_UNDER_NOISE_DB = 3  # an event that drowns in the noise would teach only guessing
_FAINT_LEVELS_DB = (-28, -15)
_PUFF_LEVELS_DB = (-38, -12)
_CAR_SOUND_RANGE_DB = 22
_DRY_DIRECT_DB = (8, 24)
_DRY_SNR_DB = (20, 50)
_RUN_IN = to_samples(0.1)  # so that the cabin already rings with the noise at the first sample


@dataclass(frozen=True)
class Placement:
    stem: str
    sound: Samples
    start: int  # may lie before the window
    level_db: float
    colour: Response
    direct_db: float  # direct over reverberant sound


@dataclass
class Scene:
    length: int
    snr_db: float
    speaker: str = ""
    unnamed_group: str = ""  # the recording of its sound that is no event
    placements: list[Placement] = field(default_factory=list)


def choose[Choice](rng: Generator, chances: Mapping[Choice, float]) -> Choice:
    edges = np.cumsum(list(chances.values()))
    return list(chances)[int(np.searchsorted(edges, rng.random() * edges[-1]))]


class SceneBuilder:
    """Makes one scene. The command and the events lie within its stage, which is mostly the whole window."""

    def __init__(self, sources: Sources, profile: Profile, rng: Generator, length: int) -> None:
        self._sources, self._profile, self._rng = sources, profile, rng
        self._sounds = SoundPicker(sources, profile, rng)
        self._scene = Scene(length, rng.uniform(*choose(rng, profile.snr_ranges_db)))
        self._stage_start, self._stage_length = 0, length
        if length > to_samples(5) and rng.random() < profile.long_hold:
            self._stage_length = to_samples(rng.uniform(2, 4.5))
            self._stage_start = int(rng.integers(length - self._stage_length))
        self._command = (0, self._stage_length)  # its start and end on the stage
        self._is_dry = bool(profile.dry_cabin) and rng.random() < profile.dry_cabin
        if self._is_dry and rng.random() < 0.5:
            self._scene.snr_db = rng.uniform(*_DRY_SNR_DB)

    def build(self) -> Scene:
        rng, profile = self._rng, self._profile
        events, is_silent = self._choose_events(), rng.random() < profile.silent_driver
        # Bare noise must be about as common as a command that drowns in it, or all noise is taken for one.
        is_bare = is_silent and rng.random() < 0.5
        events = [] if is_bare else events
        # A lone voice can only be taken for the driver's, so a passenger never talks to a silent driver.
        if not is_silent or any(event.shape == "speech" for event in events):
            self._add_driver()
        for event in events:
            self._add_event(event)
        if not is_bare and rng.random() < profile.unnamed_sound * (0.6 if events else 1.5):
            self._add_unnamed_sound()
        if rng.random() < profile.start_beep:
            start = to_samples(rng.uniform(-0.03, 0.25)) - self._stage_start
            beep = self._sounds.synthetic("start_beep")
            self._place(OTHER, beep, start, rng.uniform(-14, 12), ripple(rng, 1), rng.uniform(-4, 20))
        if profile.puffs and rng.random() < profile.puffs:
            puffs = self._sounds.excerpt(self._sounds.synthetic("puffs"), ROAD_NOISE, self._scene.length, loop=True)
            self._place(NOISE, puffs, -self._stage_start, rng.uniform(*_PUFF_LEVELS_DB), ripple(rng, 2), 30)
        self._add_background()
        return self._scene

    def _choose_events(self) -> list[SoundKind]:
        kinds = [event_kind(name) for name in self._sources.events]
        weights = np.array([kind.difficulty if self._profile.favour_hard_events else 1 for kind in kinds])
        if self._profile.talk and self._rng.random() < self._profile.talk:
            weights = weights * [1000 if kind.shape == "speech" else 1 for kind in kinds]
        count = choose(self._rng, self._profile.event_counts)
        if self._scene.snr_db < 0 and self._rng.random() < 0.6:
            count = 0
        return [kinds[index] for index in self._rng.choice(len(kinds), count, False, weights / weights.sum())]

    def _add_driver(self) -> None:
        rng, stage = self._rng, self._stage_length
        pool, self._scene.speaker = self._sounds.voice()
        length = max(to_samples(0.35), int(stage * rng.uniform(0.2, 0.9)))
        if stage == self._scene.length and self._profile.running_speech and rng.random() < self._profile.running_speech:
            length = int(stage * rng.uniform(1.2, 1.6))
        sound = self._sounds.utterance(pool, self._scene.speaker, length)
        start = int((stage - len(sound)) * rng.beta(1.6, 1.6))
        lost = int(len(sound) * rng.uniform(0.1, 0.6))
        if stage == self._scene.length and rng.random() < 2 * self._profile.cut_command:
            start = -lost if rng.random() < 0.5 else stage - len(sound) + lost
        self._command = (max(0, start), min(stage, start + len(sound)))
        self._place(DRIVER, sound, start, 0, ripple(rng, 2), self._direct_db(-2, 14))

    def _add_event(self, kind: SoundKind) -> None:
        rng, stage = self._rng, self._stage_length
        if kind.shape == "speech":
            sound = self._passenger_speech(kind)
        elif kind.shape == "burst":
            length = min(stage, to_samples(rng.uniform(0.9, 3.5)))
            sound = self._sounds.burst(kind, self._sounds.clip(kind), length)
        else:
            throughout = rng.random() < (0.7 if kind.repeats else 0.85)
            sound = self._sounds.lasting(kind, stage if throughout else min(stage, to_samples(rng.uniform(1.2, 5))))
        low, high = _FAINT_LEVELS_DB if rng.random() < self._profile.faint_event else kind.levels_db
        low = max(low, -self._scene.snr_db - _MOST_UNDER_NOISE_DB)
        level = rng.uniform(low, max(high, low + 4))
        self._place(kind.name, sound, self._choose_start(sound), level, self._colour(kind), self._direct_db(-7, 8))

    def _passenger_speech(self, kind: SoundKind) -> Samples:
        rng = self._rng
        pool, passenger = self._sounds.voice()
        while passenger == self._scene.speaker:
            pool, passenger = self._sounds.voice()
        is_brief = kind.can_be_brief and rng.random() < self._profile.brief_event
        if is_brief and self._sounds.is_spontaneous(2):
            return self._sounds.reply(pool, passenger)
        length = to_samples(rng.uniform(0.35, 1)) if is_brief else int(self._stage_length * rng.uniform(0.45, 1.1))
        return self._sounds.utterance(pool, passenger, length)

    def _add_unnamed_sound(self) -> None:
        rng, clip = self._rng, self._sounds.clip(UNNAMED)
        self._scene.unnamed_group = clip.group
        # It mostly starts or ends within the window, since a steady one is otherwise hard to tell from the background.
        length = min(int(min(1, rng.uniform(0.6, 1.1)) * self._stage_length), to_samples(rng.uniform(1, 4)))
        sound = self._sounds.burst(UNNAMED, clip, length)
        level = rng.uniform(*UNNAMED.levels_db)
        self._place(OTHER, sound, self._choose_start(sound), level, ripple(rng, 3), rng.uniform(-6, 10))

    def _add_background(self) -> None:
        rng, length = self._rng, self._scene.length
        sounds = self._profile.car_sounds
        chosen = [name for name, (chance, _) in sounds.items() if rng.random() < chance]
        over_road_db = np.array([sounds[name][1] - rng.uniform(0, _CAR_SOUND_RANGE_DB) for name in chosen])
        # The road's level, such that all of them together give the scene's SNR.
        level = -self._scene.snr_db - 10 * np.log10(1 + np.sum(10 ** (over_road_db / 10)))
        for name, over_road in zip(chosen, over_road_db, strict=True):
            sound = self._sounds.excerpt(self._sounds.synthetic(name), ROAD_NOISE, length + 2 * _RUN_IN, loop=True)
            start = -_RUN_IN - self._stage_start
            self._place(NOISE, sound, start, level + over_road, ripple(rng, 3), rng.uniform(-3, 20))
        if self._stage_length == length:
            self._add_road(0, length, level)
        else:  # other roads before and after, which must not count against an event that sounded in between
            stage_end = self._stage_start + self._stage_length
            self._add_road(0, self._stage_start, level + rng.uniform(-3, 4))
            self._add_road(self._stage_start, stage_end, level)
            self._add_road(stage_end, length, level + rng.uniform(-3, 4))
        if rng.random() < 0.25:
            # Half of these begin or end in the window, like another road surface or a fan that is switched on.
            shift = int(rng.uniform(-0.9, 0.9) * length) if rng.random() < 2 * self._profile.variation else 0
            self._add_road(max(0, shift), min(length, length + shift), level + rng.uniform(-12, 2))

    def _add_road(self, start: int, end: int, level_db: float) -> None:
        rng, samples = self._rng, self._sounds.clip(ROAD_NOISE).samples()
        run_in = _RUN_IN if start == 0 else 0
        sound = self._sounds.excerpt(samples, ROAD_NOISE, end - start + run_in + to_samples(0.01), loop=True)
        colour = ripple(rng, 3) * low_pass(log_uniform(rng, 200, 12000), 1)
        if rng.random() < 1.25 * self._profile.variation:
            colour *= resonances(rng)
        self._place(NOISE, sound, start - run_in - self._stage_start, level_db, colour, 0)

    def _colour(self, kind: SoundKind) -> Response:
        rng, colour = self._rng, ripple(self._rng, 3)
        if kind.path == "small_loudspeaker" and rng.random() < 0.6:  # perhaps in a pocket
            colour *= high_pass(log_uniform(rng, 250, 1000)) * low_pass(log_uniform(rng, 2500, 16000))
        if kind.path == "through_glass":
            colour *= low_pass(log_uniform(rng, 700, 9000), int(rng.integers(1, 3))) * high_pass(200)
        return colour

    def _direct_db(self, low: float, high: float) -> float:
        """In a dry cabin, the reverberation does not tell a passenger from the driver."""
        return self._rng.uniform(*_DRY_DIRECT_DB if self._is_dry else (low, high))

    def _choose_start(self, sound: Samples) -> int:
        """Mostly over the command, and otherwise anywhere, so also before it, after it or in its pauses."""
        rng, spare = self._rng, self._stage_length - len(sound)
        outside = int(0.15 * min(abs(spare), len(sound)))
        earliest, latest = min(0, spare) - outside, max(0, spare) + outside
        if rng.random() < 0.5:
            return int(np.clip(rng.uniform(*self._command) - len(sound) / 2, earliest, latest))
        return int(rng.integers(earliest, latest + 1))

    def _place(self, stem: str, sound: Samples, start: int, level_db: float, colour: Response, direct: float) -> None:
        """`start` counts from the start of the stage."""
        self._scene.placements.append(Placement(stem, sound, self._stage_start + start, level_db, colour, direct))
