"""From calibrated scores to decisions, under the settings in force."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from cabinsense.errors import SettingsError
from cabinsense.pipeline.causes import EVENT_MIN_LEVELS_DB, GENERAL_CAUSES, Cause
from cabinsense.pipeline.wording import LANGUAGES, Language, find_language
from cabinsense.result import NO_EVENT, OTHER, PLAYBACK
from cabinsense.settings import CommonSettings, Playback, Target

_ENGLISH = LANGUAGES["en"]
_PLAYED_EVENTS: dict[Playback | None, str] = {"speech": "talking", "music": "music"}


@dataclass(frozen=True)
class Policy:
    """The targets with the settings in force, in the order of the scores."""

    targets: list[Target]
    exclusive: bool
    conjunction: str | None = None
    cause_changes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    language: Language = field(default_factory=lambda: _ENGLISH)
    played_event: str | None = None  # what the car's own loudspeakers sound like
    has_command: bool = True

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """Everything that can be blamed: the general causes, and the events."""
        phrases, advice = dict(self.language.phrases), self.language.advice
        causes = dict(GENERAL_CAUSES)
        for target in self.targets:
            if target.name != NO_EVENT:
                causes[target.name] = Cause(EVENT_MIN_LEVELS_DB.get(target.name, Cause.min_level_db))
                if target.phrase and target.phrase != _ENGLISH.phrases.get(target.name):  # the bundle's own wording
                    phrases[target.name] = target.phrase
        if self.played_event:  # it harms as much from a loudspeaker as from a passenger
            causes[PLAYBACK] = causes[self.played_event]
        for name, cause in causes.items():
            wording = {"phrase": phrases.get(name, name), "advice": advice.get(name, advice[OTHER])}
            causes[name] = replace(cause, **{**wording, **self.cause_changes.get(name, {})})
        return causes

    def changed(self, settings: CommonSettings, playback: Playback | None = None, has_command: bool = True) -> Self:
        targets = {target.name: target for target in self.targets}
        events = [name for name in targets if name != NO_EVENT]
        cause_changes = dict(self.cause_changes)
        for name, event in settings.events.items():
            _check_name(name, "an event", events)
            targets[name] = targets[name].model_copy(update=event.model_dump(exclude_none=True))
            if event.phrase:
                cause_changes[name] = {**cause_changes.get(name, {}), "phrase": event.phrase}
        for name, cause in settings.causes.items():
            _check_name(name, "a cause", [*GENERAL_CAUSES, *events])
            cause_changes[name] = {**cause_changes.get(name, {}), **cause.model_dump(exclude_none=True)}
        played_event = _PLAYED_EVENTS.get(playback)
        return replace(
            self,
            targets=list(targets.values()),
            cause_changes=cause_changes,
            language=self.language if settings.language is None else find_language(settings.language),
            has_command=has_command,
            played_event=played_event if played_event in events else None,
        )

    @cached_property
    def _thresholds(self) -> list[float]:
        return [target.threshold for target in self.targets]

    def detected(self, scores: list[float], margin: float) -> list[str]:
        """The events furthest past their thresholds come first. `margin` raises every threshold."""
        rows = zip(self.targets, scores, self._thresholds, strict=True)
        leads = [
            (score - threshold, target)
            for target, score, threshold in rows
            if target.enabled or target.name == self.played_event
        ]
        leads.sort(key=lambda pair: -pair[0])
        if self.exclusive:
            # The best target wins, be it `no_event`. Only an early answer must also clear its threshold.
            winners = [target for lead, target in leads[:1] if not margin or lead > margin]
        else:
            winners = [target for lead, target in leads if lead > margin]
        return [target.name for target in winners if target.name != NO_EVENT]

    def cause_of(self, sound: str) -> str:
        return PLAYBACK if sound == self.played_event else sound

    def explanation(self, causes: list[str]) -> str | None:
        join = self.language.joiners.join if self.conjunction is None else self.conjunction.join
        return join([self.causes[name].phrase for name in causes]) or None


def _check_name(name: str, kind: str, valid: list[str]) -> None:
    if name not in valid:
        raise SettingsError(f'"{name}" is not {kind} of this model; it has {", ".join(valid)}')
