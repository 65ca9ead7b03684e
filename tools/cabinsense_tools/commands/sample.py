from pathlib import Path

import click

from cabinsense.cli.display import printable


@click.command()
@click.argument("folder", type=Path)
def sample(folder: Path) -> None:
    """Write two short made-up drives with their logs into a new folder, to try `replay` on."""
    import shlex

    from cabinsense_tools.sample import write_sample

    write_sample(folder)
    click.echo(printable(f"wrote {folder}; try: cabinsense replay {shlex.quote(str(folder / 'drives'))} --by speed"))
