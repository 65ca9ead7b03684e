"""Two short made-up drives with their logs, from the demo's clips, for trying replay before one has recordings."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense.result import NO_EVENT
from cabinsense_tools.demo import CLIPS
from cabinsense_tools.files.audio import read_mono, write_audio
from cabinsense_tools.files.outputs import refuse_occupied, replacing

_CHIME = "chime"  # an event that no shipped bundle knows
_BUS_CLOCK_OFFSET = 1000.0
_CUT_SECONDS = 1.8  # in the middle of the command
_NOISY_KMH = 130
_SPEAKERS = 4
_UNLABELLED = 4  # presses at the end of each drive, left for the user


@dataclass(frozen=True)
class _Drive:
    name: str
    speeds: tuple[int, int]  # km/h
    scenes: list[str]  # a clip's name, `cut` or `chime`, for each press


_DRIVES = (
    _Drive("city", (10, 60), [NO_EVENT, "phone", "talking", NO_EVENT, "cut"] * 6),
    _Drive("motorway", (80, 160), [NO_EVENT, _CHIME, "phone", _CHIME, "talking"] * 6),
)

_DBC = """\
VERSION ""

NS_ :

BS_:

BU_: Car

BO_ 256 SteeringWheel: 1 Car
 SG_ PTT : 0|1@1+ (1,0) [0|1] "" Vector__XXX

BO_ 512 Motion: 2 Car
 SG_ VehicleSpeed : 0|16@1+ (0.01,0) [0|655.35] "km/h" Vector__XXX
"""

_CONFIG = """\
# As the daemon's /etc/cabinsense.toml.
max_window = 10

[microphone]
pre_roll = 0.3

[events.music]
enabled = false
"""


@dataclass(frozen=True)
class _Press:
    start: float
    end: float
    scene: str
    speed: int


def write_sample(folder: Path) -> None:
    refuse_occupied(folder)
    rng = np.random.default_rng(0)
    with replacing(folder) as draft:
        (draft / "drives").mkdir(parents=True)
        for drive in _DRIVES:
            samples, presses = _render(drive, rng)
            write_audio(draft / "drives" / f"{drive.name}.wav", samples)
            _write_table(draft / "drives" / f"{drive.name}.csv", presses)
            if drive is _DRIVES[0]:
                (draft / "bus.log").write_text(_bus_log(presses, len(samples) / RATE))
        (draft / "car.dbc").write_text(_DBC)
        (draft / "car.toml").write_text(_CONFIG)


def _render(drive: _Drive, rng: np.random.Generator) -> tuple[Samples, list[_Press]]:
    clips = {name: read_mono(CLIPS / f"{name}.opus") for name in (NO_EVENT, "phone", "talking")}
    parts, presses = [], []
    position = 0.0
    for scene in drive.scenes:
        speed = int(rng.integers(*drive.speeds))
        pause = round(rng.uniform(1, 3), 1)
        clip = clips.get(scene, clips[NO_EVENT]) * rng.uniform(0.5, 1)
        if scene == _CHIME:
            clip = clip + _chime(len(clip), rng)
        part = np.concatenate([np.zeros(round(pause * RATE)), clip])
        parts.append(part + _road_noise(len(part), speed, rng))
        start = position + pause
        position += len(part) / RATE
        presses.append(_Press(start, start + _CUT_SECONDS if scene == "cut" else position, scene, speed))
    parts.append(_road_noise(RATE, drive.speeds[0], rng))
    return np.concatenate(parts).astype(np.float32), presses


def _chime(length: int, rng: np.random.Generator) -> Samples:
    time = np.arange(length) / RATE
    strikes = np.exp(-6 * (time % 0.8))
    return np.asarray(0.1 * strikes * np.sin(2 * np.pi * rng.uniform(760, 800) * time), np.float32)


def _road_noise(length: int, speed: int, rng: np.random.Generator) -> Samples:
    """It falls by 6 dB an octave above 200 Hz, and grows by 6 dB for every 30 km/h."""
    spectrum = np.fft.rfft(rng.normal(size=length)) / np.hypot(200, np.fft.rfftfreq(length, 1 / RATE))
    noise = np.fft.irfft(spectrum, length)
    return np.asarray(noise / noise.std() * 0.04 * 2 ** ((speed - _NOISY_KMH) / 30), np.float32)


def _write_table(path: Path, presses: list[_Press]) -> None:
    """No recogniser ran: `recognised` follows a rule. The speakers are made up too, so that there are folds."""
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["start", "end", "events", "speaker", "recognised", "speed"])
        for number, press in enumerate(presses):
            events = NO_EVENT if press.scene == "cut" else press.scene
            label = events if number < len(presses) - _UNLABELLED else ""
            failed = press.scene in ("cut", "talking") or press.speed >= _NOISY_KMH
            times = [f"{press.start:.2f}", f"{press.end:.2f}"]
            speaker = f"driver-{number * _SPEAKERS // len(presses) + 1}"
            table.writerow([*times, label, speaker, "no" if failed else "yes", press.speed])


def _bus_log(presses: list[_Press], seconds: float) -> str:
    """As `candump -l` writes it: the button at each change, and the speed twice a second."""
    frames = [(0.0, "100#00")]
    for press in presses:
        frames += [(press.start, "100#01"), (press.end, "100#00")]
    for time in np.arange(0, seconds, 0.5).tolist():
        speed = next((press for press in presses if time <= press.end), presses[-1]).speed
        frames.append((time, "200#" + (speed * 100).to_bytes(2, "little").hex().upper()))
    return "".join(f"({_BUS_CLOCK_OFFSET + round(time, 2):.6f}) can0 {frame}\n" for time, frame in sorted(frames))
