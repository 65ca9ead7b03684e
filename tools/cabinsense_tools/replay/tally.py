"""One summary over replayed windows: causes, event rates, errors where labelled, and differences between bundles."""

from collections import Counter

from pydantic import BaseModel, computed_field

from cabinsense.cli.display import aligned, printable
from cabinsense.result import NO_EVENT, Result
from cabinsense_tools.evaluation.field import NO_CAUSE
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.replay.causes import Breakdown, breakdown_rows, split_rows

_DIFFERENCES_SHOWN = 20

Rows = list[list[str]]


class EventTally(BaseModel):
    detected: int = 0
    true: int = 0
    misses: int = 0
    false_alarms: int = 0


class Difference(BaseModel):
    drive: str
    start: float | None
    end: float | None
    model: list[str]
    compared: list[str]
    true: list[str]
    model_causes: list[str] = []
    compared_causes: list[str] = []

    def row(self) -> list[object]:
        events = ["+".join(names) or NO_EVENT for names in (self.model, self.compared)]
        causes = [names[0] if names else NO_CAUSE for names in (self.model_causes, self.compared_causes)]
        return [self.drive, self.start, events[0], causes[0], events[1], causes[1], "+".join(self.true)]


class UnknownLabel(BaseModel):
    windows: int = 0
    first: str  # the file and line


class Tally(BaseModel):
    drives: int = 0
    seconds: float = 0
    labelled: int = 0
    faults: int = 0
    statuses: Counter[str] = Counter()
    causes: Breakdown = {}
    splits: dict[str, dict[str, Breakdown]] = {}
    events: dict[str, EventTally] = {}
    unknown_labels: dict[str, UnknownLabel] = {}
    differences: list[Difference] | None = None

    @computed_field
    def rates(self) -> dict[str, float]:
        """The share of the answered windows in which each event was detected."""
        return {name: event.detected / self.statuses["ok"] for name, event in self.events.items()}

    def add(self, entry: Entry, result: Result) -> None:
        self.statuses[result.status] += 1
        self.seconds += result.duration
        self.labelled += bool(entry.events)
        if result.status != "ok":
            return
        unknown = entry.events - {*result.events, NO_EVENT}
        for label in sorted(unknown):
            self.unknown_labels.setdefault(label, UnknownLabel(first=printable(entry.origin))).windows += 1
        # An unknown label may be a misspelling of what was detected, so it cannot prove a false alarm.
        is_complete = bool(entry.events) and not unknown
        for name, event in result.events.items():
            if name != NO_EVENT:
                is_true = name in entry.events
                tally = self.events.setdefault(name, EventTally())
                tally.detected += event.detected
                tally.true += is_true
                tally.misses += is_true and not event.detected
                tally.false_alarms += is_complete and event.detected and not is_true

    def compare(self, entry: Entry, first: Result, second: Result) -> None:
        self.differences = self.differences or []
        if set(first.detected) != set(second.detected) or first.causes[:1] != second.causes[:1]:
            difference = Difference(
                drive=printable(entry.path),
                start=first.start,
                end=first.end,
                model=sorted(first.detected),
                compared=sorted(second.detected),
                true=sorted(entry.events),
                model_causes=first.causes,
                compared_causes=second.causes,
            )
            self.differences.append(difference)

    def warnings(self) -> list[str]:
        return [
            f'{label.first}: "{name}" is none of {", ".join(self.events)}, so its windows ({label.windows}) count no '
            f"false alarms; mend the label, or learn the event with `calibrate --add`"
            for name, label in self.unknown_labels.items()
        ]

    def tables(self) -> list[Rows]:
        splits = [split_rows(column, groups, self.causes) for column, groups in self.splits.items()]
        return [breakdown_rows(self.causes), *splits, self._event_rows()]

    def _event_rows(self) -> Rows:
        rows = [["event", "detected", "rate", "true", "misses", "false alarms"]]
        for name, event in self.events.items():
            rate = f"{event.detected / self.statuses['ok']:.1%}"
            rows.append([name, *map(str, (event.detected, rate, event.true, event.misses, event.false_alarms))])
        return rows if self.labelled else [row[:3] for row in rows]

    def text(self) -> str:
        statuses = ", ".join(f"{count} {status}" for status, count in self.statuses.items()) or "none"
        parts = [f"{self.drives} drives; windows: {statuses}; {self.labelled} labelled; {self.faults} faults"]
        parts += map(aligned, self.tables())
        if self.differences is not None:
            parts.append(f"the two bundles decide {len(self.differences)} windows differently")
        if self.differences:
            rows = [difference.row() for difference in self.differences[:_DIFFERENCES_SHOWN]]
            header = ["drive", "start", "model", "first cause", "compared", "first cause", "true"]
            parts.append(aligned([header, *rows]))
        return "\n\n".join(parts)
