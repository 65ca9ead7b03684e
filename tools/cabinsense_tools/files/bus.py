"""From a bus log of any length to the button's presses, each with the other signals' values.

The log is streamed twice, for the button and then for the rest, so its rows may come in any order.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import click

from cabinsense.cli.display import printable
from cabinsense_tools.files.options import InputOptions
from cabinsense_tools.files.tables import Row, Table, TableError, column_name, name_of

MAX_SIGNALS = 64  # that go with each window unasked; a car's database has thousands
MAX_ERRORS = 20
OUTCOME_COLUMNS = ("recognised", "recognized")
OUTCOME_SECONDS = 10.0  # after the release, within which a recogniser's verdict still belongs to the press

_CYCLE_SECONDS = 0.25  # reports of one state that come closer than this are kept as one
_OF_ONE_ROW = {"id", "events", "label", "note", "notes", "comment"}  # never carried on to a later press
_NOT_SIGNALS = {"", "time", "path", "start", "end", *_OF_ONE_ROW}
_BLANKS = {"", "nan", "NaN", "NA", "N/A", "#N/A", "null", "NULL"}
_STATES = dict.fromkeys(["pressed", "on", "true", "down", "active", "yes"], True)
_STATES |= dict.fromkeys(["released", "not_pressed", "off", "false", "up", "inactive", "no"], False)

signal_name = lru_cache(maxsize=1 << 14)(column_name)


@dataclass(slots=True)
class Update:
    """One row or CAN frame."""

    time: float
    origin: int  # the number of its line or frame
    values: dict[str, str]  # by signal
    row: dict[str, str]  # the cells that say something about this row alone


class BusLog(Protocol):
    path: Path
    unit: str  # what `Update.origin` counts
    signals: set[str]  # those that have appeared so far

    def updates(self, wanted: Collection[str]) -> Iterator[Update | TableError]:
        """From the log's start, each update that holds any of the wanted signals."""


@dataclass
class Press:
    start: float
    end: float
    origin: str
    cells: dict[str, str] = field(default_factory=dict)


class BusTable:
    """A long table (`time,signal,value`) or a wide one (`time,PTT,VehicleSpeed`), in which a blank is no change."""

    unit = "line"

    def __init__(self, table: Table, rows: Callable[[], Iterator[Row]]) -> None:
        self.path, self._table, self._rows = table.path, table, rows
        self._is_long = {"signal", "value"} <= set(table.columns)
        others = set(table.columns) - {"time", "path", "signal", "value"}
        self._row_columns = sorted(others if self._is_long else others & _OF_ONE_ROW)
        self.signals = set() if self._is_long else set(table.columns) - _NOT_SIGNALS

    def updates(self, wanted: Collection[str]) -> Iterator[Update | TableError]:
        for row in self._rows():
            if self._is_long:
                self.signals.add(name := signal_name(row["signal"]))
                values = {name: row["value"]} if name in wanted and row["value"] not in _BLANKS else {}
            else:
                values = {name: row[name] for name in wanted if row[name] not in _BLANKS}
            if values:
                try:
                    cells = {column: row[column] for column in self._row_columns if row[column]}
                    yield Update(self._table.seconds(row, "time"), row.line, values, cells)
                except TableError as error:
                    yield error


def read_presses(log: BusLog, options: InputOptions) -> Iterator[Press | TableError]:
    """The errors, each once, and then the presses in order of time."""
    reported = set()
    for item in _read_presses(log, options):
        if isinstance(item, TableError):
            if str(item) in reported:
                continue
            reported.add(str(item))
            if len(reported) > MAX_ERRORS:
                raise TableError(f"{log.path} has more than {MAX_ERRORS} bad rows, so it is not used")
        yield item


def _read_presses(log: BusLog, options: InputOptions) -> Iterator[Press | TableError]:
    presses = []
    button = options.button or _only_signal(log)
    for press in _presses(log, button):
        if isinstance(press, TableError):
            yield press
        else:
            presses.append(press)
    outcomes = log.signals & {*OUTCOME_COLUMNS, signal_name(options.verdict or "recognised")}
    signals = (_signals_to_keep(log, options) | outcomes) - {signal_name(button.partition("=")[0])}
    if presses and signals:
        yield from _add_signals(log, presses, signals, outcomes)
    yield from presses


def _listed(signals: Collection[str]) -> str:
    return (", ".join(sorted(signals)[:20]) or "none") + (", ..." if len(signals) > 20 else "")


def _no_button(log: BusLog) -> TableError:
    return TableError(f"{log.path}: name the button's signal with --button; the log has {_listed(log.signals)}")


def _only_signal(log: BusLog) -> str:
    errors = [error for error in log.updates(()) if isinstance(error, TableError)]  # it only collects the names
    if len(log.signals) != 1:
        raise errors[0] if errors and not log.signals else _no_button(log)
    return next(iter(log.signals))


@lru_cache(maxsize=256)
def _is_pressed(value: str, pressed_value: str) -> bool | None:
    """A CAN value with a name comes as `name=number`."""
    spellings = [name_of(part) for part in value.split("=")]
    number = value.rpartition("=")[2].lower().replace(",", ".")
    if pressed_value:
        return name_of(pressed_value) in spellings
    if spellings[0] in _STATES:
        return _STATES[spellings[0]]
    if len(spellings) > 1 and re.search("sna|error|fault|init|invalid|not_?avail", spellings[0]):
        return False
    if re.fullmatch(r"0x[0-9a-f]+", number):
        return int(number, 16) != 0
    return float(number) != 0 if re.fullmatch(r"\d+(\.\d*)?(e[+-]?\d+)?", number) else None


def _button_states(log: BusLog, button: str) -> Iterator[tuple[Update, bool] | TableError]:
    """The button's reports. Of a run that repeats one state in each bus cycle, only the earliest is kept."""
    name, _, pressed_value = button.partition("=")
    name = signal_name(name)
    run: tuple[Update, bool] | None = None
    last_time = math.nan
    for update in log.updates({name}):
        if isinstance(update, TableError):
            yield update
        elif (pressed := _is_pressed(update.values[name], pressed_value)) is None:
            text = f'"{update.values[name]}" is neither a number nor one of {", ".join(_STATES)}'
            yield TableError(f"{log.path} {log.unit} {update.origin}: {text}; try --button SIGNAL=VALUE")
        else:
            if not run or pressed != run[1] or abs(update.time - last_time) > _CYCLE_SECONDS:
                yield from [run] if run else []
                run = update, pressed
            elif update.time < run[0].time:
                run = update, pressed
            last_time = update.time
    if name not in log.signals:
        raise _no_button(log)
    yield from [run] if run else []


def _presses(log: BusLog, button: str) -> Iterator[Press | TableError]:
    states = []
    for state in _button_states(log, button):
        if isinstance(state, TableError):
            yield state
        else:
            states.append(state)
    down: Update | None = None
    for update, pressed in sorted(states, key=lambda state: state[0].time):
        if pressed and not down:
            down = update
        elif down and not pressed:
            yield Press(down.time, update.time, f"{log.path} {log.unit} {down.origin}", down.row | update.row)
            down = None
    if down:
        yield TableError(f"{log.path} {log.unit} {down.origin}: the button is pressed and never released")


def _signals_to_keep(log: BusLog, options: InputOptions) -> set[str]:
    signals, named = log.signals - _NOT_SIGNALS, set(map(signal_name, options.signals))
    if missing := named - signals:
        raise TableError(f"{log.path} has no signal {_listed(missing)}; it has {_listed(signals)}")
    if not named and len(signals) <= MAX_SIGNALS:
        return signals
    if not named:
        click.echo(printable(f"{log.path} has {len(signals)} signals; name those you need with --signal"), err=True)
    return named


def _add_signals(log: BusLog, presses: list[Press], signals: set[str], outcomes: set[str]) -> Iterator[TableError]:
    """A signal's value when the button went down. A recogniser's verdict comes later, so it is the last one after."""
    starts = [press.start for press in presses]
    # Slot n is the time up to and including the start of press n, since the start of the one before.
    latest: list[dict[str, tuple[float, str]]] = [{} for _ in range(len(presses) + 1)]
    verdicts: list[dict[str, tuple[float, str]]] = [{} for _ in presses]
    for update in log.updates(signals):
        if isinstance(update, TableError):
            yield update
            continue
        time, slot = update.time, bisect_left(starts, update.time)
        for name, value in update.values.items():
            if name not in outcomes:
                values = latest[slot]
            elif slot < len(presses) and time == starts[slot]:
                values = verdicts[slot]
            elif slot and time <= presses[slot - 1].end + OUTCOME_SECONDS:
                values = verdicts[slot - 1]
            else:
                continue
            if name not in values or time >= values[name][0]:
                values[name] = time, value
    state: dict[str, tuple[float, str]] = {}
    for number, press in enumerate(presses):
        state |= latest[number]
        known = sorted((state | verdicts[number]).items())
        press.cells = {name: value for name, (_, value) in known} | press.cells
