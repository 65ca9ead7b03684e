"""Labelled windows to train on: those of a key, or as many as a recipe mixes from sources."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cabinsense.kernels.arrays import Samples
from cabinsense.result import NO_EVENT
from cabinsense_tools.files.keys import Entry, read_key
from cabinsense_tools.files.segments import recordings
from cabinsense_tools.files.tables import read_table
from cabinsense_tools.mixing.dataset import key_cells
from cabinsense_tools.mixing.events import SPEECH
from cabinsense_tools.mixing.mixer import Mixer
from cabinsense_tools.mixing.profiles import ProfileName
from cabinsense_tools.mixing.sources import SOURCE_COLUMNS, read_sources
from cabinsense_tools.training.recipe import Recipe

_LONG_SECONDS = 12


@dataclass(frozen=True)
class Corpus:
    size: int
    windows: Callable[[Iterable[int]], Iterator[tuple[Entry, Samples]]]  # by number, in any order
    targets: list[str]
    speakers: list[str]
    mixer: Mixer | None = None


def keyed_corpus(key: list[Entry], channel: int | None = None) -> Corpus:
    entries = [entry for entry in key if entry.events]
    labels = frozenset[str]().union(*(entry.events for entry in entries))
    targets = sorted(labels, key=lambda label: (label == NO_EVENT, label))
    speakers = sorted({entry.cells.get("speaker", "") for entry in entries} - {""})
    return Corpus(len(entries), lambda rows: recordings([entries[row] for row in rows], channel), targets, speakers)


def mixed_corpus(mixer: Mixer, recipe: Recipe) -> Corpus:
    size = recipe.windows + recipe.long_windows
    profile: ProfileName | None = "finishing" if recipe.encoder and recipe.encoder.finishing_rounds else None

    def window(index: int) -> tuple[Entry, Samples]:
        mixture = mixer.mix(index, _LONG_SECONDS if index >= recipe.windows else None, profile)
        events = frozenset(mixture.spans or [NO_EVENT])
        return Entry(Path(), str(index), None, events, key_cells(mixture)), mixture.samples

    return Corpus(
        size,
        lambda rows: map(window, rows),
        [*mixer.sources.events, NO_EVENT],
        sorted(mixer.sources.recorded[SPEECH].groups),
        mixer,
    )


def read_corpus(path: Path, recipe: Recipe, channel: int | None = None) -> Corpus:
    if "events" in read_table(path, ("path", "events"), SOURCE_COLUMNS).columns:
        return keyed_corpus(read_key(path), channel)
    return mixed_corpus(Mixer(read_sources(path), recipe.mixing), recipe)
