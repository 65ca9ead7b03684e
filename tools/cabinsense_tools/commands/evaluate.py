from pathlib import Path

import click

from cabinsense.cli.commands import channel_option, config_option, reference_option
from cabinsense_tools.evaluation.options import REPORT, SUMMARY, evaluation_options, show_results, unique_names
from cabinsense_tools.files.options import InputOptions, input_options


@click.command()
@click.argument("inputs", metavar="KEY.csv|DRIVE|FOLDER...", nargs=-1, required=True, type=Path)
@click.option("--model", "models", multiple=True, metavar="M", help="A bundle; repeat it to compare several.")
@input_options
@channel_option
@reference_option
@config_option
@evaluation_options
def evaluate(
    inputs: tuple[Path, ...],
    reading: InputOptions,
    models: tuple[str, ...],
    channel: int | None,
    reference_channel: int | None,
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
    config = read_config(config_path).overridden(channel=channel, reference_channel=reference_channel)
    channel, reference_channel = config.microphone.channel, config.microphone.reference_channel
    detectors = [Detector.load(model, config) for model in models or [config.model]]
    names = unique_names([detector.name for detector in detectors])
    trial_files = [out / (re.sub(r"[^\w.-]", "_", name) + ".trials") for name in names] if out else []
    if out:
        check_outputs([*trial_files, out / SUMMARY, out / REPORT], [*inputs, config_path])
    with Faults() as faults:
        targets = {target.name for detector in detectors for target in detector.targets}
        entries = list(faults.report_errors(read_windows(inputs, targets, reading, channel)))
        blind = not any(entry.events for entry in entries)
        if blind and not out:
            raise CabinsenseError("no window has true events; to write trials for a blind submission, give --out")
        systems = []
        for name, detector in zip(names, detectors, strict=True):
            windows = faults.report_errors(answered(detector, entries, channel, reference_channel))
            systems.append(bundle_trials(name, detector, windows, point))
        for path, trials in zip(trial_files, systems, strict=False):
            write_text(path, "".join(trials.lines()), failed=lambda: faults.count)
            click.echo(f"wrote {path}", err=True)
        if not blind:
            key = ", ".join(path.name for path in inputs)
            show_results(systems, key, point, by, out, as_json, failed=bool(faults.count))
