from pathlib import Path

import click

from cabinsense.cli.commands import channel_option, config_option
from cabinsense_tools.evaluation.options import REPORT, SUMMARY, evaluation_options, show_results, with_unique_names
from cabinsense_tools.files.options import InputOptions, input_options


@click.command()
@click.argument("inputs", metavar="KEY.csv|DRIVE|FOLDER...", nargs=-1, required=True, type=Path)
@click.option("--model", "models", multiple=True, metavar="M", help="A bundle; repeat it to compare several.")
@input_options
@channel_option
@config_option
@evaluation_options
def evaluate(
    inputs: tuple[Path, ...],
    reading: InputOptions,
    models: tuple[str, ...],
    channel: int | None,
    config_path: Path | None,
    by: tuple[str, ...],
    out: Path | None,
    as_json: bool,
    **costs: float,
) -> None:
    """Measure bundles on labelled windows, or write trials for audio that has no key."""
    import re

    from cabinsense.detector import Detector
    from cabinsense.errors import CabinsenseError
    from cabinsense.service.config import read_config
    from cabinsense.settings import OperatingPoint
    from cabinsense_tools.evaluation.run import bundle_trials
    from cabinsense_tools.files.faults import Faults
    from cabinsense_tools.files.inputs import read_windows
    from cabinsense_tools.files.outputs import check_outputs, write_text
    from cabinsense_tools.files.segments import answered

    point = OperatingPoint(**costs)
    config = read_config(config_path).overridden(channel=channel)
    channel = config.microphone.channel
    detectors = [Detector.load(model, config) for model in models or [config.model]]
    with Faults() as faults:
        entries = list(
            faults.report_errors(read_windows(inputs, [target.name for target in detectors[0].targets], reading))
        )
        blind = not any(entry.events for entry in entries)
        if blind and not out:
            raise CabinsenseError("no window has true events; to write trials for a blind submission, give --out")
        systems = with_unique_names(
            [bundle_trials(d, faults.report_errors(answered(d, entries, channel)), point) for d in detectors]
        )
        if out:
            paths = [out / (re.sub(r"[^\w.-]", "_", trials.system) + ".trials") for trials in systems]
            check_outputs([*paths, out / SUMMARY, out / REPORT], inputs)
            for path, trials in zip(paths, systems, strict=True):
                write_text(path, "".join(trials.lines()))
                click.echo(f"wrote {path}", err=True)
        if not blind:
            show_results(systems, ", ".join(path.name for path in inputs), point, by, out, as_json)
