"""A summary as a terminal shows it."""

from cabinsense.cli.display import aligned
from cabinsense_tools.evaluation.field import NO_CAUSE, FieldFigures, Figure
from cabinsense_tools.evaluation.summary import Summary

Rows = list[list[str]]

# For each of the field figures: its label, its format, and what it is.
_FIELD = {
    "named": ("named", "{:.1%}", "windows with an event: it is detected"),
    "misnamed": ("misnamed", "{:.1%}", "windows with an event: another is detected"),
    "blamed": ("blamed", "{:.1%}", "windows with no event: one is detected"),
    "other_misnamed": ("other misnamed", "{:.1%}", "a sound with no name: an event is detected"),
    "right": ("right", "{:.1%}", "windows with a cause: it is given first"),
    "wrong": ("wrong", "{:.1%}", "windows with a cause: another is given first"),
    "needless": ("needless", "{:.1%}", "windows with no cause: one is given"),
    "snr_error_db": ("SNR error", "{:.1f} dB", "median"),
    "level_error_db": ("level error", "{:.1f} dB", "median, of rightly detected events"),
    "start_error_seconds": ("start error", "{:.2f} s", "median, of the command"),
    "end_error_seconds": ("end error", "{:.2f} s", "median, of the command"),
}


def interval_text(summary: Summary) -> str:
    return "{:.4f} to {:.4f}".format(*summary.cavg_interval) if summary.cavg_interval else "too few speakers"


def target_rows(summary: Summary) -> Rows:
    rows = [["target", "windows", "cost", "min cost", "miss", "false alarm", "EER", "Cllr", "min Cllr"]]
    for name, target in summary.targets.items():
        figures = (
            target.cost,
            target.min_cost,
            target.miss,
            target.false_alarm,
            target.eer,
            target.cllr,
            target.min_cllr,
        )
        label = name if target.averaged else f"{name} (not in Cavg)"
        rows.append([label, str(target.windows), *(f"{figure:.4f}" for figure in figures)])
    return rows


def pairwise_rows(summary: Summary) -> Rows:
    """As the paper's Table 4: a column for each target, and a row for each class that it is tried against."""
    targets = summary.targets
    rows = [["class \\ target", *targets]]
    classes = dict.fromkeys([*targets, *(rival for target in targets.values() for rival in target.pairwise)])
    for rival in classes:
        rows.append([rival, *(f"{t.pairwise[rival]:.4f}" if rival in t.pairwise else "–" for t in targets.values())])
    return rows


def split_rows(summary: Summary, column: str) -> Rows:
    rows = [[column, "windows", "Cavg", "95% interval", *summary.targets]]
    for value, part in summary.splits[column].items():
        totals = [str(part.windows), f"{part.cavg:.4f}", interval_text(part)] if part else ["–"] * 3
        costs = [f"{part.targets[name].cost:.4f}" if part and name in part.targets else "–" for name in summary.targets]
        rows.append([value or "(blank)", *totals, *costs])
    return rows


def _figure_text(field: FieldFigures | None, name: str) -> str:
    figure: Figure | None = getattr(field, name) if field else None
    return _FIELD[name][1].format(figure.value) if figure else "–"


def field_rows(field: FieldFigures) -> Rows:
    rows = [["what drivers would hear", "value", "windows"]]
    for name, (label, _, meaning) in _FIELD.items():
        if figure := getattr(field, name):
            rows.append([f"{label} ({meaning})", _figure_text(field, name), str(figure.windows)])
    return rows


def confusion_rows(field: FieldFigures) -> Rows:
    """Where a true cause is never given, its column stays, so that the right answers lie on the diagonal."""
    true = sorted(field.confusion, key=lambda cause: cause == NO_CAUSE)
    only_given = {cause for row in field.confusion.values() for cause in row} - set(true)
    columns = [*true, *sorted(only_given)]
    rows = [[cause, *(str(field.confusion[cause].get(given, "·")) for given in columns)] for cause in true]
    return [["true \\ first cause", *columns], *rows]


def field_split_rows(summary: Summary, column: str) -> Rows:
    names = [name for name in _FIELD if getattr(summary.field, name)]
    rows = [[column, *(_FIELD[name][0] for name in names)]]
    for value, part in summary.splits[column].items():
        rows.append([value or "(blank)", *(_figure_text(part.field if part else None, name) for name in names)])
    return rows


def tables(summary: Summary) -> list[Rows]:
    found = [target_rows(summary), pairwise_rows(summary)]
    found += [split_rows(summary, column) for column in summary.splits]
    if summary.field:
        found += [field_rows(summary.field), confusion_rows(summary.field)]
        found += [field_split_rows(summary, column) for column in summary.splits]
    return found


def overview_rows(summaries: list[Summary]) -> Rows:
    rows = [["system", "windows", "Cavg", "95% interval", "min Cavg", "EER", "Cllr"]]
    for summary in summaries:
        rest = (f"{figure:.4f}" for figure in (summary.min_cavg, summary.eer, summary.cllr))
        rows.append([summary.system, str(summary.windows), f"{summary.cavg:.4f}", interval_text(summary), *rest])
    return rows


def summary_text(summary: Summary) -> str:
    headline = (
        f"{summary.system}: Cavg {summary.cavg:.4f} (95%: {interval_text(summary)}), "
        f"minimum {summary.min_cavg:.4f}, on {summary.windows} windows"
    )
    return "\n\n".join([headline, *map(aligned, tables(summary))])
