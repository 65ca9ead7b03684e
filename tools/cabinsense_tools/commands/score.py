from pathlib import Path

import click

from cabinsense_tools.evaluation.options import REPORT, SUMMARY, evaluation_options, show_results, unique_names


@click.command()
@click.argument("trials", nargs=-1, required=True, type=Path)
@click.argument("key", metavar="KEY.csv", type=Path)
@evaluation_options
def score(
    trials: tuple[Path, ...], key: Path, by: tuple[str, ...], out: Path | None, as_json: bool, **costs: float
) -> None:
    """Score any system's trials against a key, as NIST would."""
    from cabinsense.settings import OperatingPoint
    from cabinsense_tools.evaluation.trials import read_trials
    from cabinsense_tools.files.keys import read_key
    from cabinsense_tools.files.outputs import check_outputs

    check_outputs([out / SUMMARY, out / REPORT] if out else [], [*trials, key])
    entries = read_key(key)
    names = unique_names([path.stem for path in trials])
    systems = [read_trials(name, path, entries) for name, path in zip(names, trials, strict=True)]
    show_results(systems, key.name, OperatingPoint(**costs), by, out, as_json)
