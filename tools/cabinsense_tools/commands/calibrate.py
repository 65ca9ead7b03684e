from pathlib import Path

import click

from cabinsense.cli.commands import channel_option, json_option, model_option, reference_option
from cabinsense_tools.files.options import InputOptions, input_options


@click.command()
@click.argument("inputs", metavar="KEY.csv|DRIVE|FOLDER...", nargs=-1, required=True, type=Path)
@click.option("--out", type=Path, required=True, metavar="DIR", help="A new folder for the bundle.")
@click.option("--add", multiple=True, metavar="EVENT[=PHRASE]", help="Learn an event of your own from its label.")
@model_option
@input_options
@channel_option
@reference_option
@json_option
def calibrate(
    inputs: tuple[Path, ...],
    reading: InputOptions,
    out: Path,
    add: tuple[str, ...],
    model: str | None,
    channel: int | None,
    reference_channel: int | None,
    as_json: bool,
) -> None:
    """Fit a bundle to your car, from a few hundred labelled windows."""
    from cabinsense.detector import Detector
    from cabinsense_tools.bundles.writing import write_bundle
    from cabinsense_tools.calibration.adapt import adapt
    from cabinsense_tools.calibration.card import model_card
    from cabinsense_tools.calibration.dataset import scored_dataset
    from cabinsense_tools.files.faults import Faults
    from cabinsense_tools.files.inputs import read_windows
    from cabinsense_tools.files.outputs import refuse_occupied
    from cabinsense_tools.files.segments import answered
    from cabinsense_tools.files.tables import name_of

    refuse_occupied(out)
    detector = Detector.load(model)
    new_events = {name_of(name): phrase or None for name, _, phrase in (event.partition("=") for event in add)}
    with Faults() as faults:
        entries = list(
            faults.report_errors(
                read_windows(inputs, [*(t.name for t in detector.targets), *new_events], reading, channel)
            )
        )
        labelled = [entry for entry in entries if entry.events]
        if len(labelled) < len(entries):
            click.echo(f"warning: {len(entries) - len(labelled)} unlabelled windows are left out", err=True)
        scored = answered(detector, labelled, channel, reference_channel)
        windows = scored_dataset(detector, faults.report_errors(scored))
        adapted = adapt(detector.bundle, windows, out.resolve().name, new_events)
        origin = (
            f"`{detector.name}`, whose card credits its data, fitted to {len(labelled)} windows ({adapted.method})."
        )
        write_bundle(adapted.bundle, model_card(adapted.bundle, origin, adapted.summaries[adapted.method]), out)
        click.echo(adapted.json() if as_json else f"{adapted.text()}\nwrote {out}")
