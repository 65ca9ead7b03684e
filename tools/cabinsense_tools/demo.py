"""The whole path on the project's own clips: a daemon, its socket, and what a dialog system would say."""

from pathlib import Path

import click

from cabinsense.bundle.manifest import RATE
from cabinsense.protocol.client import Client
from cabinsense.result import NO_EVENT
from cabinsense_tools.files.audio import read_mono, to_pcm
from cabinsense_tools.local_daemon import local_daemon

CLIPS = Path(__file__).parent / "demo_clips"
COMMANDS = {  # by each clip's true event
    "phone": "Call my sister on her mobile",
    "talking": "Turn the temperature down a little",
    "siren": "Navigate to the nearest charging station",
    NO_EVENT: "Navigate to the nearest charging station",
}
_CHUNK_SAMPLES = RATE // 50


def run_demo(model: str | None) -> None:
    click.echo("Starting the daemon. The first start compiles its kernels.", err=True)
    with (
        local_daemon("--no-microphone", *(["--model", model] if model else [])) as daemon,
        Client(daemon.socket) as client,
    ):
        for truth, command in COMMANDS.items():
            samples = to_pcm(read_mono(CLIPS / f"{truth}.opus"))
            client.start_audio(RATE)
            for start in range(0, len(samples), _CHUNK_SAMPLES):
                client.send(samples[start : start + _CHUNK_SAMPLES])
            result = client.stop()
            heard = ", ".join(f"{name} ({result.events[name].score:+.1f})" for name in result.detected) or NO_EVENT
            because = f" because {result.explanation}" if result.explanation else ""
            click.echo(f'\ndriver: "{command}"   truth: {truth}   detected: {heard}')
            click.echo(f'   car: "Your command was not recognized{because}."')
