import click

from cabinsense.cli.commands import model_option


@click.command()
@model_option
def demo(model: str | None) -> None:
    """Stream a few commands to a daemon, and print what the car would say."""
    from cabinsense_tools.demo import run_demo

    run_demo(model)
