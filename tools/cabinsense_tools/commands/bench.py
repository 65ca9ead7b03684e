from pathlib import Path

import click

from cabinsense.cli.commands import json_option

PARTS = ("scoring", "kernels", "latency", "real-time", "replay", "soak")


@click.command()
@click.argument("inputs", metavar="KEY.csv|FOLDER...", nargs=-1, required=True, type=Path)
@click.option(
    "--yamnet", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=True, help="The int8 .tflite."
)
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Without it, all but the soak.")
@click.option("--microphone", is_flag=True, help="Also time capture from the default input device.")
@click.option("--scale", type=click.FloatRange(0.001), default=1.0, help="Do this share of the usual repeats.")
@json_option
def bench(
    inputs: tuple[Path, ...], yamnet: Path, only: tuple[str, ...], microphone: bool, scale: float, as_json: bool
) -> None:
    """Time cabinsense beside its peers, on one thread, on the windows given."""
    import math
    import os

    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    import numpy as np

    from cabinsense_tools.bench import commands, daemon, library
    from cabinsense_tools.bench.yamnet import Yamnet
    from cabinsense_tools.files.faults import Faults
    from cabinsense_tools.files.inputs import read_windows
    from cabinsense_tools.files.segments import recordings

    def some(usual: int) -> int:
        return math.ceil(usual * scale)

    with Faults() as faults:
        entries = list(faults.report_errors(read_windows(inputs, [])))[: some(200)]
        windows = [samples for _, samples in recordings(entries, None)]
        audio, peer = np.concatenate(windows), Yamnet(yamnet)
        parts = {
            "scoring": library.scoring_rows(windows, peer),
            "kernels": library.kernel_rows(windows[0]),
            "latency": daemon.latency_rows(audio, peer, some(500)),
            "real-time": daemon.real_time_rows(windows[: some(10)], microphone),
            "replay": commands.replay_rows(audio, yamnet, 60 * scale),
            "soak": daemon.soak_rows(windows, some(100_000)),
        }
        for name in only or PARTS[:-1]:
            for row in parts[name]:
                click.echo(row.model_dump_json() if as_json else row.text())
