"""Several systems side by side as an HTML page, with DET curves."""

import io
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.special import ndtri

from cabinsense.kernels.arrays import Doubles
from cabinsense_tools.evaluation.summary import Summary
from cabinsense_tools.evaluation.text import overview_rows, tables
from cabinsense_tools.pages import COLOURS, data_url, write_page

_PERCENTS = np.array([0.5, 2, 5, 10, 20, 40, 60])
_LIMITS = (0.002, 0.75)
_PANELS_PER_ROW = 4


def _normal_deviates(rates: ArrayLike) -> Doubles:
    return np.asarray(ndtri(np.clip(rates, *_LIMITS)))


def det_plot(summaries: list[Summary]) -> bytes:
    """An SVG with a panel for each target, on normal-deviate axes."""
    targets = list(dict.fromkeys(target for summary in summaries for target in summary.targets))
    rows = len(targets) // _PANELS_PER_ROW + 1  # with a panel to spare for the legend
    figure = Figure((11, 2.9 * rows))
    panels = figure.subplots(rows, _PANELS_PER_ROW, gridspec_kw={"wspace": 0.25, "hspace": 0.4}).ravel()
    figure.subplots_adjust(left=0.05, right=0.99, top=1 - 0.1 / rows, bottom=0.17 / rows)
    lines = {}
    for number, (panel, target) in enumerate(zip(panels, targets, strict=False)):
        for summary, colour in zip(summaries, cycle(COLOURS)):
            if figures := summary.targets.get(target):
                (lines[summary.system],) = panel.plot(*_normal_deviates(figures.curve).T, color=colour, linewidth=1.3)
                panel.plot(*_normal_deviates([figures.false_alarm, figures.miss]), "o", color=colour, clip_on=False)
        ticks, labels = _normal_deviates(_PERCENTS / 100), [f"{percent:g}" for percent in _PERCENTS]
        panel.set(xlim=_normal_deviates(_LIMITS), ylim=_normal_deviates(_LIMITS), xlabel="false alarms (%)")
        panel.set_ylabel("" if number % _PANELS_PER_ROW else "misses (%)")
        panel.set_title(target, parse_math=False)
        panel.set_xticks(ticks, labels)
        panel.set_yticks(ticks, labels)
        panel.grid(color="#e4e4e4")
    for panel in panels[len(targets) :]:
        panel.axis("off")
    for text in panels[len(targets)].legend(lines.values(), lines, loc="center").get_texts():
        text.set_parse_math(False)
    file = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "cabinsense"}):
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()


def write_report(path: Path, key: str, summaries: list[Summary], failed: bool) -> None:
    write_page(
        path,
        "evaluation.html",
        failed,
        key=key,
        point=summaries[0].operating_point,
        overview=overview_rows(summaries),
        plot=data_url("image/svg+xml", det_plot(summaries)),
        systems=[{"name": s.system, "warnings": s.warnings, "tables": tables(s)} for s in summaries],
    )
