"""Whisper beside the daemon: the car explains itself only when recognition fails.

usage: python whisper_dialog.py SOCKET COMMAND.wav...

It needs `pip install ".[whisper]"`, and downloads the recogniser from the Hugging Face Hub when it first runs.
Each file stands in for one press of the button.
"""

import argparse
import difflib
import re
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
import transformers

from cabinsense import CabinsenseError, Client

RATE = 16_000  # Whisper's
COMMANDS = [
    "call my sister on her mobile",
    "turn the temperature down a little",
    "navigate to the nearest charging station",
]


def match_command(transcript: str, commands: list[str]) -> str | None:
    """Whisper always writes something, so recognition has failed when that is close to no command."""
    words = " ".join(re.findall(r"\w+", transcript.lower()))
    return next(iter(difflib.get_close_matches(words, commands, n=1, cutoff=0.85)), None)


def reason_and_advice(detector: Client, samples: np.ndarray) -> str:
    """What to add to the apology. It is empty if the daemon knows no cause, or is away."""
    try:
        detector.start_audio(RATE)
        detector.send((samples * 32768).clip(-32768, 32767).astype("int16"))
        result = detector.stop()
    except CabinsenseError as error:
        print(error, file=sys.stderr)
        return ""
    return f" because {result.explanation}. Please {result.advice}" if result.causes else ""


def main() -> None:
    parser = argparse.ArgumentParser(description="Recognise commands, and explain those that fail.")
    parser.add_argument("socket")
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", help="a name on the Hub, or a folder")
    parser.add_argument("--command", action="append", type=str.lower, help="a command that the car knows; repeatable")
    options = parser.parse_args()

    transformers.logging.set_verbosity_error()
    recogniser = transformers.pipeline("automatic-speech-recognition", options.model)
    decoding = {"language": "en", "num_beams": 1, "max_new_tokens": 40}
    with Client(options.socket, timeout=2) as detector:
        for recording in options.recordings:
            channels, rate = soundfile.read(recording, dtype="float32", always_2d=True)
            samples = soxr.resample(channels[:, 0], rate, RATE)
            # The daemon hears every command, since nobody knows yet which will fail.
            reason = reason_and_advice(detector, samples)
            transcript = recogniser(samples, generate_kwargs=decoding)["text"].strip()
            print(f'heard: "{transcript}"')
            if command := match_command(transcript, options.command or COMMANDS):
                print(f"   do: {command}")
            else:
                print(f'  say: "Your command was not recognized{reason}."')


if __name__ == "__main__":
    main()
