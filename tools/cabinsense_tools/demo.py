"""The whole path on the project's own clips: a daemon, its socket, and what a dialog system would say."""

from pathlib import Path

import click

from cabinsense.bundle.manifest import RATE
from cabinsense.protocol.client import Client
from cabinsense.result import NO_EVENT
from cabinsense_tools.files.audio import read_mono, to_pcm
from cabinsense_tools.local_daemon import local_daemon

CLIPS = Path(__file__).parent / "demo_clips"
_NAVIGATE = "Navigate to the nearest charging station"
# Each has its clip, the driver's words, what went wrong, and when the button is released.
PRESSES = [
    ("phone", "Call my sister on her mobile", "a phone rings", 4.0),
    ("talking", "Turn the temperature down a little", "a passenger talks", 4.0),
    ("siren", _NAVIGATE, "a siren passes", 4.0),
    (NO_EVENT, _NAVIGATE, "the button is released early", 1.6),
    (NO_EVENT, _NAVIGATE, "nothing disturbs", 4.0),
]
_CHUNK_SAMPLES = RATE // 50


def run_demo(model: str | None) -> None:
    click.echo("Starting the daemon. The first start compiles its kernels.", err=True)
    with (
        local_daemon("--no-microphone", *(["--model", model] if model else [])) as daemon,
        Client(daemon.socket) as client,
    ):
        for clip, words, truth, seconds in PRESSES:
            samples = to_pcm(read_mono(CLIPS / f"{clip}.opus"))[: round(seconds * RATE)]
            client.start_audio(RATE)
            for start in range(0, len(samples), _CHUNK_SAMPLES):
                client.send(samples[start : start + _CHUNK_SAMPLES])
            result = client.stop()
            because = f" because {result.explanation}. Please {result.advice}" if result.explanation else ""
            click.echo(f'\ndriver: "{words}"   truth: {truth}   causes: {", ".join(result.causes) or "none"}')
            click.echo(f'   car: "Your command was not recognized{because}."')
