import gc
from pathlib import Path

import click

from cabinsense.cli.commands import (
    channel_option,
    config_option,
    json_option,
    model_option,
    reference_option,
    socket_option,
    use_one_blas_thread,
)
from cabinsense_tools.files.options import input_options


@click.command()
@click.argument("paths", metavar="DRIVE|FOLDER...", nargs=-1, type=Path)
@input_options
@model_option
@channel_option
@reference_option
@config_option
@click.option("--format", "form", type=click.Choice(["table", "json", "csv", "audacity"]), default="table")
@json_option
@click.option("--out", type=Path, metavar="FILE", help="Write the windows here instead of printing them.")
@click.option("--report", type=Path, metavar="FILE.html", help="Write a page for looking at and labelling the windows.")
@click.option("--with-audio", is_flag=True, help="Put players, and so people's voices, into the page.")
@socket_option
@click.option("--real-time", is_flag=True, help="With --socket, send each window as fast as it was spoken.")
@click.option("--results", type=Path, metavar="DIR", help="Keep each drive's results and a summary, and resume.")
@click.option("--by", multiple=True, metavar="COLUMN", help="Split the summary by a log's column, or by `drive`.")
@click.option("--recognised", metavar="COLUMN", help="The column that says yes or no, if it is not `recognised`.")
@click.option("--compare", metavar="M", help="List the windows that this bundle decides differently.")
@click.option("--jobs", type=click.IntRange(min=1), help="Processes for several drives; all cores by default.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster that sees the same paths.")
def replay(as_json: bool, form: str, **options: object) -> None:
    """Say what the daemon would have said on recorded drives.

    With --results and no drives, show the results that are stored there.
    """
    use_one_blas_thread()
    gc.disable()  # the libraries' objects last for good, so collections need never walk them
    from cabinsense_tools.replay.run import Request, run

    gc.freeze()
    gc.enable()
    run(Request(form="json" if as_json else form, **options))  # type: ignore[arg-type]
