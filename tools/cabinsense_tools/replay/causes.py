"""What breaks recognition: each cause's share of the windows, and how often the recogniser failed with it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from cabinsense.errors import CabinsenseError
from cabinsense.result import Result
from cabinsense_tools.evaluation.field import NO_CAUSE
from cabinsense_tools.files.bus import OUTCOME_COLUMNS
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.files.tables import column_name, name_of

ALL = "all"
_SUCCESS = ("yes", "true", "1", "y", "ok", "success", "recognised", "recognized")
_FAILURE = ("no", "false", "0", "n", "fail", "failed", "failure", "not_recognised", "not_recognized")
_MOST_VALUES = 8  # a column of numbers with more is split into ranges


class CauseCount(BaseModel):
    windows: int
    share: float
    logged: int  # windows for which the log says whether the command was recognised
    failed: int
    failure_rate: float | None


Breakdown = dict[str, CauseCount]  # by cause, the commonest first, and then `none` and `all`


@dataclass(frozen=True)
class _Kind:
    """All that the breakdown needs to know of a window."""

    causes: tuple[str, ...]
    failed: bool | None


def causes_of(result: Result) -> list[str]:
    """A window without an answer is counted under its status, such as `too_short`."""
    return result.causes if result.status == "ok" else [result.status]


class CauseCounter:
    def __init__(self, by: Sequence[str] = (), outcome_column: str | None = None) -> None:
        self._outcome_columns = (column_name(outcome_column),) if outcome_column else OUTCOME_COLUMNS
        self._splits = {column_name(column): defaultdict[str, Counter[_Kind]](Counter) for column in by}
        self._required = [*self._splits, *self._outcome_columns] if outcome_column else list(self._splits)
        self._kinds = Counter[_Kind]()
        self._columns = {"drive"}
        self._unreadable: dict[str, str] = {}  # each outcome that is neither yes nor no, and where it first stood

    def failed(self, entry: Entry) -> bool | None:
        """None if the log does not say."""
        text = next(filter(None, map(entry.cells.get, self._outcome_columns)), "")
        word = name_of(text).removesuffix(".0")
        if word and word not in _SUCCESS + _FAILURE:
            self._unreadable.setdefault(text, entry.origin)
        return True if word in _FAILURE else False if word in _SUCCESS else None

    def add(self, entry: Entry, result: Result) -> None:
        kind = _Kind(tuple(causes_of(result)), self.failed(entry))
        self._kinds[kind] += 1
        self._columns.update(entry.cells)
        for column, values in self._splits.items():
            value = entry.cells.get(column, entry.path if column == "drive" else "")
            values[value if column == "drive" else value.lower()][kind] += 1

    def errors(self) -> list[CabinsenseError]:
        known = ", ".join(sorted(self._columns))
        texts = [
            f'no log has a column "{name}"; they have {known}' for name in self._required if name not in self._columns
        ]
        if self._unreadable:
            text, origin = next(iter(self._unreadable.items()))
            texts.append(f'{origin}: "{text}" does not say whether the command was recognised; write yes or no')
        return [CabinsenseError(text) for text in texts] if self._kinds else []

    def overall(self) -> Breakdown:
        return _breakdown(self._kinds)

    def splits(self) -> dict[str, dict[str, Breakdown]]:
        splits = {}
        for column, values in self._splits.items():
            groups = defaultdict[str, Counter[_Kind]](Counter)
            for value, group in _groups(values).items():
                groups[group].update(values[value])
            splits[column] = {group: _breakdown(kinds) for group, kinds in groups.items()}
        return splits


def _breakdown(kinds: Counter[_Kind]) -> Breakdown:
    outcomes = defaultdict[str, Counter[bool | None]](Counter)
    for kind, count in kinds.items():
        for cause in (*(kind.causes or [NO_CAUSE]), ALL):
            outcomes[cause][kind.failed] += count
    breakdown = {}
    for cause in sorted(outcomes, key=lambda name: (name == ALL, name == NO_CAUSE, -outcomes[name].total(), name)):
        counts = outcomes[cause]
        logged = counts[True] + counts[False]
        breakdown[cause] = CauseCount(
            windows=counts.total(),
            share=counts.total() / kinds.total(),
            logged=logged,
            failed=counts[True],
            failure_rate=counts[True] / logged if logged else None,
        )
    return breakdown


def _groups(values: Iterable[str]) -> dict[str, str]:
    """Each value's group, in order. Many numbers, such as speeds, fall into ranges with round ends."""
    texts = sorted(values)
    groups = {text: text for text in texts}
    try:
        numbers = sorted((float(text.replace(",", ".")), text) for text in texts if text)
    except ValueError:
        return groups
    if not all(abs(number) < 1e15 for number, _ in numbers):
        return groups
    blank = {"": ""} if "" in groups else {}
    if len({number for number, _ in numbers}) <= _MOST_VALUES:
        return {text: f"{number:.15g}" for number, text in numbers} | blank
    least_width = (numbers[-1][0] - numbers[0][0]) / _MOST_VALUES
    power = 10.0 ** math.floor(math.log10(least_width))
    width = next(step * power for step in (1, 2, 5, 10) if step * power >= least_width)
    lows = {text: math.floor(round(number / width, 9)) * width for number, text in numbers}
    return {text: f"{low:.15g} to <{low + width:.15g}" for text, low in lows.items()} | blank


def breakdown_rows(breakdown: Breakdown) -> list[list[str]]:
    rows = [["cause", "windows", "share", "not recognised", "failure rate"]]
    for cause, count in breakdown.items():
        rate = "–" if count.failure_rate is None else f"{count.failure_rate:.0%}"
        rows.append([cause, str(count.windows), f"{count.share:.0%}", f"{count.failed} of {count.logged}", rate])
    is_logged = any(count.logged for count in breakdown.values())
    return rows if is_logged else [row[:3] for row in rows]


def split_rows(column: str, groups: dict[str, Breakdown], overall: Breakdown) -> list[list[str]]:
    """A row for each group. A cell has the cause's share, and the failure rate with it if that is known."""

    def cell(count: CauseCount, amount: str) -> str:
        return amount if count.failure_rate is None else f"{amount} ({count.failure_rate:.0%})"

    causes = [cause for cause in overall if cause != ALL]
    is_logged = any(count.logged for count in overall.values())
    rows = [[column, "windows (failed)" if is_logged else "windows", *causes]]
    for group, counts in groups.items():
        shares = [cell(counts[cause], f"{counts[cause].share:.0%}") if cause in counts else "–" for cause in causes]
        rows.append([group or "(blank)", cell(counts[ALL], str(counts[ALL].windows)), *shares])
    return rows
