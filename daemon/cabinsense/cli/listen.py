"""Push-to-talk from the keyboard, against a running daemon."""

import os
import select
import sys
from itertools import count

import click

from cabinsense.cli.display import ResultTable
from cabinsense.protocol.client import Client

_METER_FLOOR_DB = -70
_METER_WIDTH = 35


def _read_enter() -> bool:
    """False at the end of the input. Unbuffered, or `select` would miss a line that was typed ahead."""
    while (byte := os.read(sys.stdin.fileno(), 1)) not in (b"\n", b""):
        pass
    return bool(byte)


def _meter(level_db: float | None) -> str:
    filled = round(_METER_WIDTH * max(0, 1 - (_METER_FLOOR_DB if level_db is None else level_db) / _METER_FLOOR_DB))
    return f"level [{'#' * filled:{_METER_WIDTH}}] " + ("silence" if level_db is None else f"{level_db:4.0f} dB")


def push_to_talk(client: Client) -> None:
    table = ResultTable(client.describe().targets, 0)
    click.echo("Enter presses the button, and Enter releases it. Ctrl-D ends.")
    for number in count(1):
        if not _read_enter():
            return
        client.start(id=number)
        while not select.select([sys.stdin], [], [], 0.15)[0]:
            if sys.stdout.isatty():
                click.echo(f"\r{_meter(client.status().level_db)}", nl=False)
        _read_enter()
        result, status = client.stop(), client.status()
        click.echo("\n".join([status.microphone_error or _meter(status.level_db), table.header()]))
        click.echo(table.row(number, result))
