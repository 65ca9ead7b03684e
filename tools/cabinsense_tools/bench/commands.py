"""Whole processes: a long drive beside its peer."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense_tools.bench.measure import Row, command_cpu_seconds

CABINSENSE = [sys.executable, "-c", "from cabinsense_tools.cli import main; main()"]


def replay_rows(audio: Samples, yamnet: Path, minutes: float) -> Iterator[Row]:
    loop, left = soxr.resample(audio, RATE, 48_000).clip(-1, 1), round(minutes * 60 * 48_000)
    with tempfile.TemporaryDirectory() as folder:
        drive = Path(folder, "drive.wav")
        with soundfile.SoundFile(drive, "w", 48_000, 2, "PCM_16") as file:
            for start in range(0, left, len(loop)):
                file.write(np.stack([loop, loop * 0.8], axis=1)[: left - start])
        commands: list[list[str | Path]] = [
            [*CABINSENSE, "replay", drive, "--json"],
            [sys.executable, "-m", "cabinsense_tools.bench.yamnet", yamnet, drive],
        ]
        ours, theirs = np.median([list(map(command_cpu_seconds, commands)) for _ in range(3)], axis=0)
    what = f"replay of {minutes:g} min of 48 kHz stereo, with no log"
    yield Row(what=what, unit="s CPU", ours=ours, peer="decoding, resampling and YAMNet", theirs=theirs)
