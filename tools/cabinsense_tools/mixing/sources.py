"""The single sounds that windows are mixed from: a user's list, and what the project synthesises."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cabinsense.errors import CabinsenseError
from cabinsense.kernels.arrays import Samples
from cabinsense_tools.files.audio import read_mono
from cabinsense_tools.files.tables import Table, TableError, name_of, read_table
from cabinsense_tools.mixing.events import EVENTS, ROAD_NOISE, SPEECH, UNNAMED, SoundKind
from cabinsense_tools.mixing.signals import normalised, to_samples, trimmed
from cabinsense_tools.mixing.synthesis import (
    car,
    excitement,
    friction,
    melody,
    ringing,
    road,
    singing,
    street,
    unnamed,
)
from cabinsense_tools.progress import progress

SOURCE_COLUMNS = ("path", "kind")
_MIDI_BATCH = 100
_SYNTHESISERS: dict[str, Callable[[Generator], Samples]] = {
    "road": road.road_noise,
    "whine": car.whine,
    "wipers": friction.wipers,
    "juddering_wipers": friction.juddering_wipers,
    "creaks": friction.creaks,
    "wind": car.wind,
    "puffs": car.puffs,
    "rain": car.rain,
    "indicator": car.indicator,
    "siren": street.siren,
    "street_sirens": street.street_sirens,
    "coasting_siren": street.coasting_siren,
    "street": street.street,
    "honks": street.honks,
    "slow_melody": melody.slow_melody,
    "bell": ringing.bell_phone,
    "beeper": ringing.electronic_phone,
    "slow_trill": ringing.slow_trill,
    "start_beep": ringing.start_beep,
    "car_signal": ringing.car_signal,
    "scream": unnamed.scream,
    "noise_burst": unnamed.noise_burst,
}
_VOICE_CHANGES = {
    "singing": singing.sung,
    "excited": excitement.excited,
    "held_shout": unnamed.held_shout,
    "sneeze": unnamed.sneeze,
    "groaning_wipers": friction.groaning_wipers,
}


@dataclass(frozen=True)
class Clip:
    """A sound that is read or made when it is first needed."""

    group: str  # one person, artist or recording
    make: Callable[[], Samples]

    @cached_property
    def _stored(self) -> NDArray[np.int16]:
        samples = self.make()
        samples = trimmed(normalised(np.pad(samples, (0, max(0, to_samples(0.1) - len(samples))))))
        return (samples * 32767).astype(np.int16)

    def samples(self) -> Samples:
        return self._stored.astype(np.float32)


class Pool:
    """Clips of one kind. A group is drawn by the root of its size, so that no artist dominates."""

    def __init__(self, clips: list[Clip]) -> None:
        self.clips = clips
        self.groups: dict[str, list[Clip]] = defaultdict(list)
        for clip in clips:
            self.groups[clip.group].append(clip)
        self._edges = np.cumsum([len(self.groups[clip.group]) ** -0.5 for clip in clips])

    def draw(self, rng: Generator) -> Clip:
        return self.clips[int(np.searchsorted(self._edges, rng.random() * self._edges[-1]))]

    def draw_from(self, rng: Generator, group: str) -> Clip:
        return self.groups[group][rng.integers(len(self.groups[group]))]


def read_sources(path: Path) -> Table:
    table = read_table(path, SOURCE_COLUMNS)
    for row in table.rows:
        if not row["kind"]:
            raise table.error(row, "the kind is blank")
        if not table.file(row).is_file():
            raise table.error(row, f"there is no file {table.file(row)}")
    return table


class Sources:
    """The recorded pools by kind, the synthetic pools by name, and the events that they can make."""

    def __init__(self, table: Table, seed: int, synthetic_clips: int, sound_fonts: list[Path]) -> None:
        self.recorded = _recorded_pools(table)
        self.synthetic = _synthetic_pools(self.recorded[SPEECH], seed, synthetic_clips)
        if sound_fonts:
            self.synthetic |= _midi_pools(seed, synthetic_clips, sound_fonts)
        known = [name for name, kind in EVENTS.items() if self._can_make(kind)]
        self.events = known + sorted(set(self.recorded) - {*EVENTS, SPEECH, UNNAMED.name, ROAD_NOISE.name})

    @property
    def identity(self) -> str:
        """Enough to notice that a checkpoint was made from other sources."""
        return repr({kind: len(pool.clips) for kind, pool in self.recorded.items()})

    def _can_make(self, kind: SoundKind) -> bool:
        has_stand_ins = any(name in self.synthetic for name in kind.stand_ins)
        return kind.shape == "speech" or kind.name in self.recorded or has_stand_ins

    def draw(self, rng: Generator, kind: SoundKind) -> Clip:
        """A recording of this kind, or one of its synthetic stand-ins."""
        wanted = {**kind.stand_ins, **kind.supplements}
        stand_ins = {name: share for name, share in wanted.items() if name in self.synthetic}
        pools, shares = [self.synthetic[name] for name in stand_ins], list(stand_ins.values())
        if kind.name in self.recorded:
            pools.append(self.recorded[kind.name])
            shares.append(1 - sum(shares))
        return pools[rng.choice(len(pools), p=np.divide(shares, sum(shares)))].draw(rng)

    def load(self) -> None:
        """Read and make every clip now, so that processes forked later share them."""
        pools = [*self.recorded.values(), *self.synthetic.values()]
        for clip in progress([clip for pool in pools for clip in pool.clips], "sources"):
            clip.samples()


def _recorded_pools(table: Table) -> dict[str, Pool]:
    clips = defaultdict(list)
    for row in table.rows:
        clips[name_of(row["kind"])].append(Clip(row["group"] or row["path"], partial(read_mono, table.file(row))))
    pools = {kind: Pool(members) for kind, members in clips.items()}
    if SPEECH not in pools or len(pools[SPEECH].groups) < 2:
        raise TableError(f'{table.path} needs clips of the kind "{SPEECH}" from at least two groups')
    return pools


def _synthetic_pools(speech: Pool, seed: int, size: int) -> dict[str, Pool]:
    def seeded(name: str, index: int) -> Generator:
        return np.random.default_rng([seed, index, *name.encode()])

    def synthesised(name: str, index: int) -> Clip:
        return Clip(f"{name}:{index}", lambda: _SYNTHESISERS[name](seeded(name, index)))

    def from_speech(name: str, index: int) -> Clip:
        rng = seeded(name, index)
        spoken = speech.draw(rng)
        return Clip(spoken.group, lambda: _VOICE_CHANGES[name](rng, spoken.samples()))

    makers = dict.fromkeys(_SYNTHESISERS, synthesised) | dict.fromkeys(_VOICE_CHANGES, from_speech)
    return {name: Pool([make(name, index) for index in range(size)]) for name, make in makers.items()}


def _midi_pools(seed: int, size: int, sound_fonts: list[Path]) -> dict[str, Pool]:
    missing = [str(font) for font in sound_fonts if not font.is_file()]
    if not shutil.which("fluidsynth"):
        missing.append("FluidSynth")
    if missing:
        raise CabinsenseError(f"rendered MIDI needs {', '.join(missing)}; docs/training.md names the packages")
    batch_size = min(_MIDI_BATCH, size // len(sound_fonts) or 1)  # so that each font has a turn

    @cache
    def rendered(name: str, batch: int) -> list[Samples]:
        from cabinsense_tools.mixing.synthesis import midi

        rng = np.random.default_rng([seed, batch, *name.encode()])
        return midi.render(rng, getattr(midi, name), batch_size, sound_fonts[batch % len(sound_fonts)])

    def play(name: str, index: int) -> Samples:
        return rendered(name, index // batch_size)[index % batch_size]

    return {
        name: Pool([Clip(f"{name}:{index}", partial(play, name, index)) for index in range(size)])
        for name in ("song", "ringtone")
    }
