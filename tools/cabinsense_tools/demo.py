"""The whole path on the project's own clips: a daemon, its socket, and what a dialog system would say."""

from pathlib import Path

import click
import soundfile

from cabinsense.protocol.client import Client
from cabinsense.result import NO_EVENT
from cabinsense_tools.local_daemon import local_daemon

CLIPS = Path(__file__).parent / "demo_clips"
COMMANDS = {  # by each clip's true event
    "phone": "Call my sister on her mobile",
    "talking": "Turn the temperature down a little",
    "siren": "Navigate to the nearest charging station",
    NO_EVENT: "Navigate to the nearest charging station",
}
_CHUNK_SECONDS = 0.02


def run_demo(model: str | None) -> None:
    click.echo("Starting the daemon. The first start compiles its kernels.", err=True)
    with (
        local_daemon("--no-microphone", *(["--model", model] if model else [])) as daemon,
        Client(daemon.socket) as client,
    ):
        for truth, command in COMMANDS.items():
            samples, rate = soundfile.read(CLIPS / f"{truth}.opus", dtype="int16")
            client.start_audio(rate)
            for start in range(0, len(samples), step := round(_CHUNK_SECONDS * rate)):
                client.send(samples[start : start + step])
            result = client.stop()
            heard = ", ".join(f"{name} ({result.events[name].score:+.1f})" for name in result.detected) or NO_EVENT
            because = f" because {result.explanation}" if result.explanation else ""
            click.echo(f'\ndriver: "{command}"   truth: {truth}   detected: {heard}')
            click.echo(f'   car: "Your command was not recognized{because}."')
