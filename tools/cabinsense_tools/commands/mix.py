from pathlib import Path

import click


@click.command()
@click.argument("sources", metavar="SOURCES.csv", type=Path)
@click.option("--out", type=Path, required=True, metavar="DIR", help="A new folder for the windows and their key.")
@click.option("--count", type=click.IntRange(min=1), default=1000, show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--wide", is_flag=True, help="Also cut commands, loud noise, whines, poor audio chains and more.")
@click.option("--cars", type=click.IntRange(min=1), help="How many cabins; without it, one for each window.")
@click.option("--sound-font", type=Path, multiple=True, help="General MIDI fonts, for rendered music and ringtones.")
def mix(sources: Path, out: Path, count: int, wide: bool, **settings: object) -> None:
    """Mix labelled windows from a list of single sounds."""
    from cabinsense_tools.mixing.dataset import write_windows
    from cabinsense_tools.mixing.mixer import Mixer, MixSettings
    from cabinsense_tools.mixing.sources import read_sources

    settings["profile"] = "wide" if wide else "plain"
    write_windows(Mixer(read_sources(sources), MixSettings.model_validate(settings)), count, out)
    click.echo(f"wrote {count} windows and {out / 'key.csv'}")
