"""The daemon's command line. Heavy imports happen inside the commands."""

import json
import os
from pathlib import Path
from typing import Any

import click

from cabinsense.cli.display import aligned, printable
from cabinsense.errors import CabinsenseError


def report_error(error: object) -> None:
    click.echo(f"error: {printable(error)}", err=True)


class Commands(click.Group):
    """Turns errors that the user can mend into one line and exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has had enough
        except (CabinsenseError, OSError) as error:
            report_error(error)
            ctx.exit(1)


model_option = click.option("--model", metavar="M", help="A shipped bundle (cabin, paper) or a bundle's folder.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one result a line.")
channel_option = click.option("--channel", type=click.IntRange(min=0), help="The channel to use, from 0. Default: 0.")
reference_option = click.option(
    "--reference-channel", type=click.IntRange(min=0), help="The channel that carries what the loudspeakers play."
)
socket_option = click.option("--socket", "socket_path", type=Path, help="The daemon's socket.")
config_option = click.option("--config", "config_path", type=Path, help="The daemon's TOML configuration.")


def use_one_blas_thread() -> None:
    """Call it before numpy is imported. Scoring gives further threads nothing to do, yet they cost memory and CPU."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@click.group(cls=Commands)
@click.version_option(package_name="cabinsense")
def main() -> None:
    """Tell a dialog system what overlapped a spoken command."""


@main.command()
@socket_option
@model_option
@click.option("--device", metavar="NAME", help="Part of the microphone's name (see `devices`).")
@click.option("--no-microphone", is_flag=True, help="Take only the clients' audio.")
@channel_option
@reference_option
@config_option
def serve(
    socket_path: Path | None,
    model: str | None,
    device: str | None,
    no_microphone: bool,
    channel: int | None,
    reference_channel: int | None,
    config_path: Path | None,
) -> None:
    """Run the daemon. Options win over the configuration."""
    if device and no_microphone:
        raise click.UsageError("--device and --no-microphone exclude each other")
    use_one_blas_thread()

    import asyncio
    import logging

    from cabinsense.service import server
    from cabinsense.service.config import read_config

    enabled = False if no_microphone else True if device else None
    options = {"socket": socket_path, "model": model, "enabled": enabled, "device": device}
    channels = {"channel": channel, "reference_channel": reference_channel}
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    asyncio.run(server.serve(lambda: read_config(config_path).overridden(**options, **channels)))


@main.command()
@socket_option
@json_option
def status(socket_path: Path | None, as_json: bool) -> None:
    """Ask a running daemon how it is."""
    from cabinsense.protocol.client import Client

    with Client(socket_path) as client:
        state = client.status()
    if as_json:
        click.echo(state.model_dump_json())
        return
    for name, value in state.model_dump(exclude_none=True).items():
        if isinstance(value, dict):
            value = ", ".join(f"{key} {number}" for key, number in value.items()) or "none"
        click.echo(f"{name:19}{printable(round(value, 1) if isinstance(value, float) else value)}")


@main.command()
@json_option
def devices(as_json: bool) -> None:
    """List the input devices."""
    from cabinsense.service.microphone.capture_process import list_devices

    columns = ("name", "channels", "rate", "default")
    rows = [(d["name"], d["max_input_channels"], round(d["default_samplerate"]), d["default"]) for d in list_devices()]
    if as_json:
        for row in rows:
            click.echo(json.dumps(dict(zip(columns, row, strict=True))))
    else:
        click.echo(aligned([columns, *rows]) if rows else "no input devices")


@main.command()
@socket_option
def listen(socket_path: Path | None) -> None:
    """Push to talk from the keyboard, against a running daemon."""
    from cabinsense.cli.listen import push_to_talk
    from cabinsense.protocol.client import Client

    with Client(socket_path) as client:
        push_to_talk(client)


@main.command()
@model_option
def warmup(model: str | None) -> None:
    """Compile the kernels if they are not yet, and check that they and the model run."""
    from cabinsense.detector import Detector
    from cabinsense.kernels import machine_code

    path = machine_code.load().path
    Detector.load(model)
    click.echo(f"the kernels are ready in {path}")
