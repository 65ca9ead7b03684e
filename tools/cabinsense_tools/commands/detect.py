from pathlib import Path

import click

from cabinsense.cli.commands import channel_option, config_option, json_option, model_option, reference_option
from cabinsense_tools.files.options import InputOptions, RawFormat, raw_option


@click.command()
@click.argument("files", nargs=-1, required=True)
@raw_option
@model_option
@channel_option
@reference_option
@config_option
@json_option
def detect(
    files: tuple[str, ...],
    raw: RawFormat | None,
    model: str | None,
    channel: int | None,
    reference_channel: int | None,
    config_path: Path | None,
    as_json: bool,
) -> None:
    """Score each audio file as one window. `-` is the standard input."""
    from cabinsense.cli.display import ResultTable
    from cabinsense.detector import Detector
    from cabinsense.service.config import read_config
    from cabinsense_tools.files.faults import Faults
    from cabinsense_tools.files.keys import Entry
    from cabinsense_tools.files.segments import score_entries

    if files.count("-") > 1:
        raise click.UsageError("the standard input can be read only once")
    config = read_config(config_path).overridden(model=model, channel=channel, reference_channel=reference_channel)
    channels = config.microphone.channel, config.microphone.reference_channel
    detector = Detector.load(config.model, config)
    table = ResultTable([target.name for target in detector.targets], max(map(len, files)))
    if not as_json:
        click.echo(table.header())
    with Faults() as faults:
        for file in files:
            entry = Entry(Path(), file, raw=InputOptions(raw=raw).raw_format_of(Path(file)))
            for scored in faults.report_errors(score_entries(detector, [entry], *channels)):
                click.echo(scored.result.model_dump_json() if as_json else table.row(file, scored.result))
