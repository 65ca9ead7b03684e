from pathlib import Path

import click

from cabinsense.cli.commands import channel_option


@click.command()
@click.argument("models", metavar="M...", nargs=-1, required=True)
@click.option("--calibration", type=Path, required=True, metavar="KEY.csv", help="The windows to weigh them on.")
@click.option("--out", type=Path, required=True, metavar="DIR", help="A new folder for the bundle.")
@channel_option
def fuse(models: tuple[str, ...], calibration: Path, out: Path, channel: int | None) -> None:
    """Join several bundles into one, by logistic regression on their scores."""
    from cabinsense.bundle.reading import read_bundle
    from cabinsense_tools.bundles.writing import write_bundle
    from cabinsense_tools.calibration import fusion
    from cabinsense_tools.calibration.card import model_card
    from cabinsense_tools.evaluation.text import summary_text
    from cabinsense_tools.files.keys import read_key
    from cabinsense_tools.files.outputs import refuse_occupied

    refuse_occupied(out)
    bundles = [read_bundle(model) for model in models]
    fused = fusion.fuse(out.resolve().name, bundles, read_key(calibration), channel)
    origin = f"A fusion of {', '.join(bundle.manifest.name for bundle in bundles)}; their cards credit their data."
    write_bundle(fused.bundle, model_card(fused.bundle, origin, fused.summary), out)
    click.echo(f"{summary_text(fused.summary)}\n\nwrote {out}")
