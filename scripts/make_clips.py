"""Make the repository's own audio: the demo's windows, and the dry speech that the tests mix.

usage: python scripts/make_clips.py PIPER VOICES

PIPER is the `piper` command, and VOICES a folder that holds, at any depth, its public-domain voices
en_US-ljspeech-medium and en_US-john-medium (huggingface.co/rhasspy/piper-voices).
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense_tools.demo import CLIPS
from cabinsense_tools.files.audio import read_mono
from cabinsense_tools.mixing.cabin import Cabin, high_pass, low_pass
from cabinsense_tools.mixing.signals import add_at, gain, normalised, to_samples
from cabinsense_tools.mixing.synthesis import ringing, road, street

SPEECH = Path(__file__).parent.parent / "tests" / "speech"
SECONDS = 4.0
LINES = {
    "ljspeech-1": "Navigate to the nearest charging station.",
    "ljspeech-2": "Turn the temperature down a little.",
    "john-1": "Call my sister on her mobile.",
    "john-2": "I think we should have taken the last exit, you know.",
}
# For each window: the driver's line, and what else sounds.
WINDOWS = {"no_event": "ljspeech-1", "phone": "john-1", "talking": "ljspeech-2", "siren": "ljspeech-1"}


def speak(piper: str, voices: Path, name: str) -> Samples:
    voice = next(voices.rglob(f"en_US-{name.partition('-')[0]}-medium.onnx"))
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run([piper, "-m", voice, "-f", file.name], input=LINES[name].encode(), check=True)
        return read_mono(Path(file.name))


def window(seed: int, event: str, speech: dict[str, Samples]) -> Samples:
    rng = np.random.default_rng(seed)
    cabin, flat, out = Cabin.draw(rng), high_pass(20), np.zeros(to_samples(SECONDS), np.float32)
    add_at(out, cabin.hear(rng, speech[WINDOWS[event]], flat, 8), to_samples(0.7))
    add_at(out, cabin.hear(rng, road.road_noise(rng), flat, 0) * gain(-16), -to_samples(1))
    others = {
        "phone": (ringing.bell_phone(rng), high_pass(500)),
        "siren": (street.siren(rng), low_pass(2500)),
        "talking": (speech["john-2"], flat),
    }
    if event in others:
        add_at(out, cabin.hear(rng, *others[event], 0) * gain(-4), to_samples(0.2))
    return normalised(out) / 2


def main(piper: str, voices: str) -> None:
    speech = {name: speak(piper, Path(voices), name) for name in LINES}
    files = {SPEECH / f"{name}.opus": samples for name, samples in speech.items()}
    files |= {CLIPS / f"{event}.opus": window(seed, event, speech) for seed, event in enumerate(WINDOWS)}
    for path, samples in files.items():
        soundfile.write(path, samples, RATE, "OPUS", format="OGG", compression_level=0.85)


if __name__ == "__main__":
    main(*sys.argv[1:])
