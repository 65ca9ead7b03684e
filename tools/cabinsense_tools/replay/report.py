"""One drive as an HTML page."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image

from cabinsense.bundle.manifest import FeatureSettings
from cabinsense.kernels.arrays import Samples
from cabinsense.kernels.spectrum import band_energies
from cabinsense.result import Result
from cabinsense_tools.files.audio import duration, to_opus
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.files.segments import recordings
from cabinsense_tools.pages import COLOURS, data_url, write_page
from cabinsense_tools.progress import progress
from cabinsense_tools.replay.sliding import Replayed
from cabinsense_tools.replay.tally import Tally, mistakes

_SPECTRUM = FeatureSettings(bands=72, frame_samples=512, taper="hann", low_hz=100)
_COLUMNS = 480
_RANGE_NATS = 12.0  # about 52 dB
_PALETTE = colormaps["magma"](np.arange(256), bytes=True)[:, :3]


@dataclass(frozen=True)
class Card:
    number: int
    entry: Entry
    result: Result
    misses: list[str]
    false_alarms: list[str]
    spectrogram: str
    audio: str | None


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def _spectrogram(samples: Samples) -> str:
    energies = band_energies(_SPECTRUM, np.pad(samples, (0, _SPECTRUM.frame_samples)))
    columns = energies[:: -(-len(energies) // _COLUMNS)]
    shades = np.clip((columns.T[::-1] - np.percentile(columns, 99.5)) / _RANGE_NATS + 1, 0, 1)
    file = io.BytesIO()
    Image.fromarray(_PALETTE[(shades * 255).astype(np.uint8)]).save(file, "jpeg", quality=75)
    return data_url("image/jpeg", file.getvalue())


def _sound(samples: Samples) -> str:
    return data_url("audio/ogg", to_opus(samples))


def _cards(windows: list[Replayed], channel: int | None, with_audio: bool) -> Iterator[Card]:
    results = {id(entry): result for entry, result in windows}
    heard = progress(recordings([entry for entry, _ in windows], channel), "spectrograms", len(windows))
    for number, (entry, samples) in enumerate(heard, 1):
        result = results[id(entry)]
        audio = _sound(samples) if with_audio else None
        yield Card(number, entry, result, *mistakes(entry, result), _spectrogram(samples), audio)


def write_report(
    path: Path, drive: Path, windows: list[Replayed], tally: Tally, channel: int | None, with_audio: bool
) -> None:
    length = duration(drive, windows[0][0].raw if windows else None)
    cards = list(_cards(windows, channel, with_audio))
    wrong = [card for card in cards if card.misses or card.false_alarms]
    write_page(
        path,
        "drive.html",
        bool(tally.faults),
        drive=drive.name,
        length=length,
        tally=tally,
        cards=cards,
        wrong=wrong,
        rest=[card for card in cards if not (card.misses or card.false_alarms)],
        colours=dict(zip(tally.events, cycle(COLOURS))),
        with_audio=with_audio,
        clock=clock,
        found={name: [card for card in cards if name in card.result.detected] for name in tally.events},
    )
