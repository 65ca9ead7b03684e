"""A summary as a terminal shows it."""

from cabinsense.cli.display import aligned
from cabinsense_tools.evaluation.summary import Summary

Rows = list[list[str]]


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
    for rival in targets:
        rows.append([rival, *(f"{t.pairwise[rival]:.4f}" if rival in t.pairwise else "–" for t in targets.values())])
    return rows


def split_rows(summary: Summary, column: str) -> Rows:
    rows = [[column, "windows", "Cavg", "95% interval", *summary.targets]]
    for value, part in summary.splits[column].items():
        totals = [str(part.windows), f"{part.cavg:.4f}", interval_text(part)] if part else ["–"] * 3
        costs = [f"{part.targets[name].cost:.4f}" if part and name in part.targets else "–" for name in summary.targets]
        rows.append([value or "(blank)", *totals, *costs])
    return rows


def tables(summary: Summary) -> list[Rows]:
    return [target_rows(summary), pairwise_rows(summary), *(split_rows(summary, by) for by in summary.splits)]


def overview_rows(summaries: list[Summary]) -> Rows:
    rows = [["system", "windows", "Cavg", "95% interval", "min Cavg", "EER", "Cllr"]]
    for s in summaries:
        rest = (f"{figure:.4f}" for figure in (s.min_cavg, s.eer, s.cllr))
        rows.append([s.system, str(s.windows), f"{s.cavg:.4f}", interval_text(s), *rest])
    return rows


def summary_text(summary: Summary) -> str:
    headline = (
        f"{summary.system}: Cavg {summary.cavg:.4f} (95%: {interval_text(summary)}), "
        f"minimum {summary.min_cavg:.4f}, on {summary.windows} windows"
    )
    return "\n\n".join([headline, *map(aligned, tables(summary))])
