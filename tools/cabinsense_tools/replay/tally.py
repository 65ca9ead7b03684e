"""One summary over replayed windows: event rates, errors where labelled, and differences between bundles."""

from collections import Counter

from pydantic import BaseModel, computed_field

from cabinsense.cli.display import aligned, printable
from cabinsense.result import NO_EVENT, Result
from cabinsense_tools.files.keys import Entry

_DIFFERENCES_SHOWN = 20


def mistakes(entry: Entry, result: Result) -> tuple[list[str], list[str]]:
    """The misses and the false alarms. An unlabelled or unanswered window has neither."""
    if not entry.events or result.status != "ok":
        return [], []
    true = {event for event in entry.events if event in result.events} - {NO_EVENT}
    return sorted(true - set(result.detected)), sorted(set(result.detected) - true)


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


class Tally(BaseModel):
    drives: int = 0
    seconds: float = 0
    labelled: int = 0
    faults: int = 0
    statuses: Counter[str] = Counter()
    events: dict[str, EventTally] = {}
    differences: list[Difference] | None = None

    @computed_field
    def rates(self) -> dict[str, float]:
        """The share of the answered windows in which each event was detected."""
        return {name: event.detected / self.statuses["ok"] for name, event in self.events.items()}

    def add(self, entry: Entry, result: Result) -> None:
        self.statuses[result.status] += 1
        self.seconds += result.duration
        self.labelled += bool(entry.events)
        misses, false_alarms = mistakes(entry, result)
        for name, event in result.events.items():
            if name != NO_EVENT:
                tally = self.events.setdefault(name, EventTally())
                tally.detected += event.detected
                tally.true += name in entry.events
                tally.misses += name in misses
                tally.false_alarms += name in false_alarms

    def compare(self, entry: Entry, first: Result, second: Result) -> None:
        self.differences = self.differences or []
        ours, theirs = sorted(first.detected), sorted(second.detected)
        if ours != theirs:
            place = {"drive": printable(entry.path), "start": first.start, "end": first.end}
            self.differences.append(Difference(**place, model=ours, compared=theirs, true=sorted(entry.events)))  # type: ignore[arg-type]

    def rows(self) -> list[list[object]]:
        rows: list[list[object]] = [["event", "detected", "rate", "true", "misses", "false alarms"]]
        for (name, event), rate in zip(self.events.items(), self.rates.values(), strict=True):  # type: ignore[attr-defined]
            rows.append([name, event.detected, f"{rate:.1%}", event.true, event.misses, event.false_alarms])
        return rows if self.labelled else [row[:3] for row in rows]

    def text(self) -> str:
        statuses = ", ".join(f"{count} {status}" for status, count in self.statuses.items()) or "none"
        parts = [f"{self.drives} drives; windows: {statuses}; {self.labelled} labelled; {self.faults} faults"]
        parts.append(aligned(self.rows()))
        if self.differences is not None:
            parts.append(f"the two bundles decide {len(self.differences)} windows differently")
        if self.differences:
            rows = [
                [d.drive, d.start, *("+".join(names) or NO_EVENT for names in (d.model, d.compared)), "+".join(d.true)]
                for d in self.differences[:_DIFFERENCES_SHOWN]
            ]
            parts.append(aligned([["drive", "start", "model", "compared", "true"], *rows]))
        return "\n\n".join(parts)
