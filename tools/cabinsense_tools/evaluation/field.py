"""What drivers would hear: a system's decisions, causes and measurements, set against a key."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from pydantic import BaseModel

from cabinsense.errors import CabinsenseError
from cabinsense.result import NO_EVENT, OTHER, Result
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.files.tables import finite_number, name_of

NO_CAUSE = "none"
_PLAIN_PART = "events"  # of a key with parts: the windows with one event or none, at ordinary levels
_SNEEZE = frozenset({"coughing", OTHER})  # a listener would accept either name
_LEVEL_FLOOR_DB = -40.0
_LEVEL = re.compile(r"([^\s:]+)\s*:\s*(\S+)")

Answer = tuple[Entry, Result]


class Figure(BaseModel):
    value: float
    windows: int


class FieldFigures(BaseModel):
    """A figure is None where the key or the system gives nothing to compute it from."""

    named: Figure | None
    misnamed: Figure | None
    blamed: Figure | None
    other_misnamed: Figure | None
    right: Figure | None
    wrong: Figure | None
    needless: Figure | None
    snr_error_db: Figure | None
    level_error_db: Figure | None
    start_error_seconds: Figure | None
    end_error_seconds: Figure | None
    confusion: dict[str, dict[str, int]]  # windows by true cause, then by first cause given


def field_figures(entries: Sequence[Entry], results: Sequence[Result]) -> FieldFigures:
    """`results` are in the order of `entries`. The errors are medians of the absolute difference."""
    answers = list(zip(entries, results, strict=True))
    plain = [answer for answer in answers if name_of(answer[0].cells.get("part", "")) == _PLAIN_PART]
    single = [(entry, result) for entry, result in plain or answers if len(entry.events) == 1]
    with_event = [(entry, result) for entry, result in single if NO_EVENT not in entry.events]
    without_event = [result for entry, result in single if NO_EVENT in entry.events]
    with_other = [(entry, result) for entry, result in answers if OTHER in true_levels(entry)]

    causes = [(_true_cause(entry), _first_cause(entry, result)) for entry, result in answers if _true_cause(entry)]
    harmed = [(true, given) for true, given in causes if true != NO_CAUSE]
    commands = [(entry, result.command) for entry, result in answers if result.command]
    return FieldFigures(
        named=_share(entry.events <= set(result.detected) for entry, result in with_event),
        misnamed=_share(_is_misnamed(entry, result) for entry, result in with_event),
        blamed=_share(bool(result.detected) for result in without_event),
        other_misnamed=_share(_is_misnamed(entry, result) for entry, result in with_other),
        right=_share(given == true for true, given in harmed),
        wrong=_share(given not in (true, NO_CAUSE) for true, given in harmed),
        needless=_share(given != NO_CAUSE for true, given in causes if true == NO_CAUSE),
        snr_error_db=_median_error((_cell(entry, "snr"), command.snr_db) for entry, command in commands),
        level_error_db=_median_error(pair for entry, result in answers for pair in _level_pairs(entry, result)),
        start_error_seconds=_median_error(
            (_cell(entry, "command_start"), command.start) for entry, command in commands
        ),
        end_error_seconds=_median_error((_cell(entry, "command_end"), command.end) for entry, command in commands),
        confusion=_confusion(causes or _events_as_causes(single)),
    )


def _share(outcomes: Iterable[bool]) -> Figure | None:
    listed = list(outcomes)
    return Figure(value=sum(listed) / len(listed), windows=len(listed)) if listed else None


def _median_error(pairs: Iterable[tuple[float | None, float]]) -> Figure | None:
    errors = [abs(measured - true) for true, measured in pairs if true is not None]
    return Figure(value=median(errors), windows=len(errors)) if errors else None


def _is_sneeze(entry: Entry) -> bool:
    return "sneez" in entry.cells.get("sources", "").lower()


def _is_misnamed(entry: Entry, result: Result) -> bool:
    accepted = entry.events | _SNEEZE if _is_sneeze(entry) else entry.events
    return not accepted.issuperset(result.detected)


def _true_cause(entry: Entry) -> str:
    return name_of(entry.cells.get("cause", ""))


def _first_cause(entry: Entry, result: Result) -> str:
    """Either name for a sneeze counts as the one that the key uses."""
    first = result.causes[0] if result.causes else NO_CAUSE
    true = _true_cause(entry)
    return true if _is_sneeze(entry) and {first, true} <= _SNEEZE else first


def _events_as_causes(single: list[Answer]) -> list[tuple[str, str]]:
    """For a key without causes, the true event stands in."""
    pairs = [(min(entry.events), _first_cause(entry, result)) for entry, result in single]
    return [(NO_CAUSE if event == NO_EVENT else event, given) for event, given in pairs]


def _confusion(pairs: list[tuple[str, str]]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for true, given in sorted(pairs):
        counts[true][given] += 1
    return {true: dict(row) for true, row in counts.items()}


def _number(entry: Entry, column: str, text: str) -> float:
    if (number := finite_number(text)) is None:
        raise CabinsenseError(f'{entry.origin}: "{text}" in the column {column} is not a number')
    return number


def _cell(entry: Entry, column: str) -> float | None:
    text = entry.cells.get(column)
    return _number(entry, column, text) if text else None


def true_levels(entry: Entry) -> dict[str, float]:
    """From a cell such as `phone:-10.0 other:3`."""
    pairs = _LEVEL.findall(entry.cells.get("levels", ""))
    return {name_of(name): _number(entry, "levels", level.rstrip(",;")) for name, level in pairs}


def _level_pairs(entry: Entry, result: Result) -> list[tuple[float, float]]:
    """The true and the measured level of each event that was rightly detected."""
    levels = true_levels(entry)
    pairs = [(levels[name], result.events[name].level_db) for name in result.detected if name in levels]
    return [(true, max(measured, _LEVEL_FLOOR_DB)) for true, measured in pairs if measured is not None]
