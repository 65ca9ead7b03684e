"""From calibrated scores to decisions, under the settings in force."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from pydantic import ValidationError

from cabinsense.errors import SettingsError, describe
from cabinsense.pipeline.causes import EVENT_MIN_LEVELS_DB, GENERAL_CAUSES, Cause
from cabinsense.result import NO_EVENT
from cabinsense.settings import CauseSettings, DecisionSettings, EventSettings, Target

EventChanges = Mapping[str, EventSettings | Mapping[str, Any]]


@dataclass(frozen=True)
class Policy:
    """The targets with the settings in force, in the order of the scores."""

    targets: list[Target]
    exclusive: bool
    conjunction: str
    cause_changes: Mapping[str, CauseSettings]

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """Everything that can be blamed: the general causes, and the events."""
        causes = dict(GENERAL_CAUSES)
        for target in self.targets:
            if target.name != NO_EVENT:
                min_level_db = EVENT_MIN_LEVELS_DB.get(target.name, Cause.min_level_db)
                causes[target.name] = Cause(target.phrase or target.name, min_level_db)
        for name, change in self.cause_changes.items():
            if name not in causes:
                raise SettingsError(f'"{name}" is not a cause of this model; it has {", ".join(causes)}')
            causes[name] = replace(causes[name], **change.model_dump(exclude_none=True))
        return causes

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

    def detected(self, scores: list[float], margin: float) -> list[str]:
        """The events furthest past their thresholds come first. `margin` raises every threshold."""
        rows = zip(self.targets, scores, self._thresholds, strict=True)
        leads = [(score - threshold, target) for target, score, threshold in rows if target.enabled]
        leads.sort(key=lambda pair: -pair[0])
        if self.exclusive:
            # The best target wins, be it `no_event`. Only an early answer must also clear its threshold.
            winners = [target for lead, target in leads[:1] if not margin or lead > margin]
        else:
            winners = [target for lead, target in leads if lead > margin]
        return [target.name for target in winners if target.name != NO_EVENT]

    def explanation(self, causes: list[str]) -> str | None:
        return self.conjunction.join(self.causes[name].phrase for name in causes) or None
