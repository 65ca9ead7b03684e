"""What the commands `evaluate` and `score` share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cabinsense.cli.commands import json_option

if TYPE_CHECKING:
    from cabinsense.settings import OperatingPoint
    from cabinsense_tools.evaluation.trials import Trials


SUMMARY, REPORT = "summary.jsonl", "report.html"
_COST = click.FloatRange(0, 1e9, min_open=True)


def evaluation_options[Command: Callable[..., Any]](command: Command) -> Command:
    for option in (
        json_option,
        click.option("--out", type=Path, metavar="DIR", help="Also write the results, with an HTML report, here."),
        click.option("--by", multiple=True, metavar="COLUMN", help="Also split by this column of the key."),
        click.option("--false-alarm-cost", type=_COST, default=1.0, show_default=True),
        click.option("--miss-cost", type=_COST, default=1.0, show_default=True),
        click.option(
            "--prior", type=click.FloatRange(0, 1, min_open=True, max_open=True), default=0.5, show_default=True
        ),
    ):
        command = option(command)
    return command


def unique_names(names: list[str]) -> list[str]:
    return [f"{name}-{number}" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]


def show_results(
    systems: list[Trials],
    key: str,
    point: OperatingPoint,
    by: tuple[str, ...],
    out: Path | None,
    as_json: bool,
    failed: bool = False,
) -> None:
    """`failed` says that some windows are missing, so that earlier results in `out` are kept."""
    from cabinsense.cli.display import aligned, printable
    from cabinsense_tools.evaluation.summary import summarise
    from cabinsense_tools.evaluation.text import overview_rows, summary_text
    from cabinsense_tools.files.outputs import write_text

    summaries = [summarise(trials, point, by) for trials in systems]
    for summary in summaries:
        for warning in summary.warnings:
            click.echo(f"warning: {printable(warning)}", err=True)
    lines = "\n".join(summary.model_dump_json() for summary in summaries)
    texts = [summary_text(summary) for summary in summaries]
    if len(summaries) > 1:
        texts.append(aligned(overview_rows(summaries)))
    click.echo(lines if as_json else "\n\n".join(texts))
    if out:
        from cabinsense_tools.evaluation.report import write_report

        write_text(out / SUMMARY, lines + "\n", failed=lambda: failed)
        write_report(out / REPORT, key, summaries, failed)
