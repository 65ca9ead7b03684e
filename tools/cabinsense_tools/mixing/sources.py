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
from cabinsense_tools.mixing.signals import count, normalised, trimmed
from cabinsense_tools.mixing.synthesis import ringing, road, street
from cabinsense_tools.mixing.synthesis.singing import sung

SOURCE_COLUMNS = ("path", "kind")
_MIDI_BATCH = 100


@dataclass(frozen=True)
class Clip:
    """A sound that is read or made when it is first needed."""

    group: str  # one person, artist or recording
    make: Callable[[], Samples]

    @cached_property
    def _stored(self) -> NDArray[np.int16]:
        samples = self.make()
        samples = trimmed(normalised(np.pad(samples, (0, max(0, count(0.1) - len(samples))))))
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


def recorded_pools(table: Table) -> dict[str, Pool]:
    clips = defaultdict(list)
    for row in table.rows:
        clips[name_of(row["kind"])].append(Clip(row["group"] or row["path"], partial(read_mono, table.file(row))))
    pools = {kind: Pool(members) for kind, members in clips.items()}
    if "speech" not in pools or len(pools["speech"].groups) < 2:
        raise TableError(f'{table.path} needs clips of the kind "speech" from at least two groups')
    return pools


def synthetic_pools(speech: Pool, seed: int, size: int, sound_fonts: list[Path]) -> dict[str, Pool]:
    missing = [str(font) for font in sound_fonts if not font.is_file()]
    if sound_fonts and not shutil.which("fluidsynth"):
        missing.append("FluidSynth")
    if missing:
        raise CabinsenseError(f"rendered MIDI needs {', '.join(missing)}; docs/training.md names the packages")
    makers: dict[str, Callable[[Generator], Samples]] = {
        "road": road.road_noise,
        "siren": street.siren,
        "street_sirens": street.street_sirens,
        "coasting_siren": street.coasting_siren,
        "street": street.street,
        "honks": street.honks,
        "bell": ringing.bell_phone,
        "beeper": ringing.electronic_phone,
        "slow_trill": ringing.slow_trill,
        "start_beep": ringing.start_beep,
        "car_signal": ringing.car_signal,
        "singing": lambda rng: sung(rng, speech.draw(rng).samples()),
    }

    def make(name: str, index: int) -> Samples:
        return makers[name](np.random.default_rng([seed, index, *name.encode()]))

    batch_size = min(_MIDI_BATCH, size // len(sound_fonts) or 1) if sound_fonts else 0  # so that each font has a turn

    @cache
    def rendered(name: str, batch: int) -> list[Samples]:
        from cabinsense_tools.mixing.synthesis import midi

        rng = np.random.default_rng([seed, batch, *name.encode()])
        return midi.render(rng, getattr(midi, name), batch_size, sound_fonts[batch % len(sound_fonts)])

    def play(name: str, index: int) -> Samples:
        return rendered(name, index // batch_size)[index % batch_size]

    sources = dict.fromkeys(makers, make) | dict.fromkeys(["song", "ringtone"] if sound_fonts else [], play)
    return {
        name: Pool([Clip(f"{name}:{index}", partial(source, name, index)) for index in range(size)])
        for name, source in sources.items()
    }
