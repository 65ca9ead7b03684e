"""From calibrated scores to decisions and an explanation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from pydantic import ValidationError

from cabinsense.errors import SettingsError, describe
from cabinsense.result import NO_EVENT, Span
from cabinsense.settings import DecisionSettings, EventSettings, Target

EventChanges = Mapping[str, EventSettings | Mapping[str, Any]]
EventFields = dict[str, dict[str, Any]]  # the fields of each EventResult; a Result builds them all in one call


@dataclass(frozen=True)
class Policy:
    """The targets with the settings in force, in the order of the scores."""

    targets: list[Target]
    exclusive: bool
    conjunction: str

    def changed(self, events: EventChanges) -> Self:
        try:
            changes = DecisionSettings.model_validate({"events": events}).events
        except ValidationError as error:
            raise SettingsError(describe(error)) from error
        targets = {target.name: target for target in self.targets}
        for name, change in changes.items():
            if name not in targets or name == NO_EVENT:
                valid = ", ".join(other for other in targets if other != NO_EVENT)
                raise SettingsError(f'"{name}" is not an event of this model; it has {valid}')
            targets[name] = targets[name].model_copy(update=change.model_dump(exclude_none=True))
        return replace(self, targets=list(targets.values()))

    @cached_property
    def _thresholds(self) -> list[float]:
        return [target.threshold for target in self.targets]

    def _detected(self, scores: list[float], margin: float) -> list[Target]:
        """Most certain first: the further past its threshold, the surer under the caller's prior."""
        rows = zip(self.targets, scores, self._thresholds, strict=True)
        leads = [(score - threshold, target) for target, score, threshold in rows if target.enabled]
        leads.sort(key=lambda pair: -pair[0])
        if self.exclusive:
            # The best target wins, be it `no_event`. Only an early answer must also clear its threshold.
            winners = [target for lead, target in leads[:1] if not margin or lead > margin]
        else:
            winners = [target for lead, target in leads if lead > margin]
        return [target for target in winners if target.name != NO_EVENT]

    def decide(
        self,
        scores: list[float],
        spans_of: Callable[[str], list[Span]],
        speech: Span | None = None,
        margin: float = 0.0,
    ) -> tuple[EventFields, list[str], str | None]:
        """Each target's result, the causes, and the explanation. `margin` raises every threshold."""
        detected = self._detected(scores, margin)
        spans = {target.name: spans_of(target.name) for target in detected}
        events: EventFields = {}
        for target, score in zip(self.targets, scores, strict=True):
            name, overlaps = target.name, None
            # An event that was detected but has no spans may or may not overlap, so it does not say.
            if speech and name != NO_EVENT and spans.get(name) != []:
                overlaps = any(start < speech[1] and end > speech[0] for start, end in spans.get(name, []))
            found = not detected if name == NO_EVENT else name in spans
            events[name] = {"detected": found, "score": score, "spans": spans.get(name, []), "overlaps": overlaps}
        blamed = [target for target in detected if events[target.name]["overlaps"] is not False]
        explanation = self.conjunction.join(target.phrase or target.name for target in blamed)
        return events, [target.name for target in blamed], explanation or None
