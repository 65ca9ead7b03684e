from pathlib import Path

import click

from cabinsense.cli.commands import channel_option


@click.command()
@click.argument("recipe_name", metavar="RECIPE")
@click.argument("data", metavar="KEY.csv|SOURCES.csv", type=Path)
@click.option("--out", type=Path, required=True, metavar="DIR", help="A new folder for the bundle.")
@click.option("--calibration", type=Path, multiple=True, metavar="KEY.csv", help="Calibrate on these windows.")
@channel_option
def train(recipe_name: str, data: Path, out: Path, calibration: tuple[Path, ...], channel: int | None) -> None:
    """Train a bundle from a recipe: a shipped one's name, or a file. Run it again to resume."""
    from cabinsense_tools.bundles.writing import write_bundle
    from cabinsense_tools.calibration.card import model_card
    from cabinsense_tools.evaluation.text import summary_text
    from cabinsense_tools.files.keys import read_key
    from cabinsense_tools.files.outputs import refuse_occupied
    from cabinsense_tools.training import train as training
    from cabinsense_tools.training.corpus import read_corpus
    from cabinsense_tools.training.recipe import read_recipe

    refuse_occupied(out)
    recipe = read_recipe(recipe_name)
    key = [entry for path in calibration for entry in read_key(path)]
    trained = training.train(recipe, read_corpus(data, recipe, channel), key, out, channel)
    settings = recipe.model_dump_json(indent=1, exclude_defaults=True)
    origin = f"Trained on `{data.name}` with this recipe:\n\n```json\n{settings}\n```"
    write_bundle(trained.bundle, model_card(trained.bundle, origin, trained.summary), out)
    click.echo(f"{summary_text(trained.summary)}\n\nwrote {out}")
