"""The `cabinsense` command: the daemon's own commands, and those of every module in `commands`."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from cabinsense.cli import commands as daemon
from cabinsense_tools import commands

_EXTRAS = {
    "tools": {"jinja2", "matplotlib", "onnx", "PIL", "scipy", "sklearn", "threadpoolctl"},
    "train": {"mido", "onnxscript", "torch", "transformers"},
    "fleet": {"dask", "distributed"},
    "bench": {"ai_edge_litert", "kaldi_native_fbank", "librosa", "soundfile"},
}


class _Commands(daemon.Commands):
    """Says which extra to install when a command needs one."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            package = (error.name or "").partition(".")[0]
            for extra, packages in _EXTRAS.items():
                if package in packages:
                    advice = f'in a clone of cabinsense, run: pip install ".[{extra}]"'
                    daemon.report_error(f"this needs {package} from the extra `{extra}`; {advice}")
                    ctx.exit(1)
            raise


main = _Commands("cabinsense", dict(daemon.main.commands), params=daemon.main.params, help=daemon.main.help)
for _module in pkgutil.iter_modules(commands.__path__):
    main.add_command(getattr(import_module(f"{commands.__name__}.{_module.name}"), _module.name))
