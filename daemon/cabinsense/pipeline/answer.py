"""The body of a result: each event's decision, the command, the causes and their explanation."""

from typing import Any, NamedTuple

from cabinsense.pipeline.branch import BranchStream
from cabinsense.pipeline.causes import decibels, level_over, rank_causes, sound_levels, stray_powers, with_playback
from cabinsense.pipeline.decisions import Policy
from cabinsense.pipeline.measurement import CommandMeter
from cabinsense.pipeline.playback.removal import PlaybackMeter
from cabinsense.pipeline.timeline import Timeline
from cabinsense.result import CUT_END, CUT_START, DRIVER, NO_EVENT, NO_SPEECH, NOISE, PLAYBACK, Span

Fields = dict[str, Any]  # plain values, because a Result validates them all faster in one call


class Heard(NamedTuple):
    """What a window has gathered."""

    streams: list[BranchStream]
    playback: PlaybackMeter | None
    timeline: Timeline


class _Findings(NamedTuple):
    spans: dict[str, list[Span]]  # of each event that is believed
    causes: list[str]
    command: Fields | None = None
    levels: dict[str, float] | None = None  # over the command's, if there is one


def answer(
    scores: list[float], heard: Heard, policy: Policy, speech: Span | None, early_margin: float | None
) -> Fields:
    """`early_margin` is None once the window has ended."""
    spans = {event: _spans(heard, event) for event in policy.detected(scores, early_margin or 0.0)}
    named_scores = {target.name: score for target, score in zip(policy.targets, scores, strict=True)}
    meter = next((stream.meter for stream in heard.streams if stream.meter), None)
    if meter and policy.has_command:
        found = _measured(meter, heard, spans, named_scores, policy, speech)
        causes = _without_doubtful(found.causes, policy, early_margin is not None)
    else:
        found = _unmeasured(heard, spans, policy, speech)
        causes = found.causes
    return {
        "events": _events(named_scores, found, policy.played_event, speech),
        "command": found.command,
        "causes": causes,
        "explanation": policy.explanation(causes),
        "advice": policy.causes[causes[0]].advice if causes else None,
    }


def _measured(
    meter: CommandMeter,
    heard: Heard,
    spans: dict[str, list[Span]],
    scores: dict[str, float],
    policy: Policy,
    speech: Span | None,
) -> _Findings:
    """Each sound is blamed by its level over the driver's."""
    timeline = heard.timeline
    measured = meter.measure(timeline.heard, speech and timeline.as_heard(speech))
    sought = (target.name for target in policy.targets if target.enabled)
    strays = stray_powers(measured, meter.settings, sought, spans)
    levels = sound_levels(measured, meter.settings, {event: scores[event] for event in spans}, strays)
    if heard.playback and measured.span:
        levels = with_playback(levels, level_over(heard.playback.powers(measured.span)[0], measured.powers[DRIVER]))
        spans = {event: spans[event] for event in spans if event in levels}
    blamable = {
        policy.cause_of(sound): level
        for sound, level in levels.items()
        if _overlaps(spans.get(sound, []), speech) is not False
    }
    causes = rank_causes(measured, blamable, policy.causes, strays)
    if not measured.span:
        return _Findings(spans, causes)
    command = _command(speech or timeline.as_received(measured.span), measured.powers[DRIVER], blamable)
    return _Findings(spans, causes, command, levels)


def _unmeasured(heard: Heard, spans: dict[str, list[Span]], policy: Policy, speech: Span | None) -> _Findings:
    """With no driver's level to compare them with, all events are blamed."""
    causes = [policy.cause_of(event) for event in spans if _overlaps(spans[event], speech) is not False]
    playback, whole = heard.playback, (0, heard.timeline.heard)
    if playback and level_over(*playback.powers(whole)) >= policy.causes[PLAYBACK].min_level_db:
        causes.insert(0, PLAYBACK)
    return _Findings(spans, [cause for cause in causes if policy.causes[cause].enabled])


def _without_doubtful(causes: list[str], policy: Policy, is_early: bool) -> list[str]:
    doubtful = {NO_SPEECH, CUT_END} if is_early else set()  # the driver may yet begin, or finish
    if policy.played_event == "talking" and PLAYBACK in causes:  # the voice at the window's edge may be the car's
        doubtful |= {CUT_START, CUT_END}
    return [cause for cause in causes if cause not in doubtful]


def _command(span: Span, power: float, levels: dict[str, float]) -> Fields:
    command = {
        "start": span[0],
        "end": span[1],
        "level_db": round(decibels(power), 1),
        "snr_db": round(-levels[NOISE], 1),
    }
    if PLAYBACK in levels:
        command["playback_db"] = round(levels[PLAYBACK], 1)
    return command


def _spans(heard: Heard, event: str) -> list[Span]:
    for stream in heard.streams:
        if stream.tracker and event in stream.tracker.events:
            return [heard.timeline.as_received(span) for span in stream.tracker.spans(event, heard.timeline.heard)]
    return []


def _events(scores: dict[str, float], found: _Findings, played_event: str | None, speech: Span | None) -> Fields:
    # The car's own sound is no event, whatever it sounds like.
    spans = {event: own for event, own in found.spans.items() if event != played_event}
    events: Fields = {}
    for name, score in scores.items():
        is_detected = not spans if name == NO_EVENT else name in spans
        events[name] = {"detected": is_detected, "score": score, "spans": spans.get(name, [])}
        if name in spans and found.levels:
            events[name]["level_db"] = round(found.levels[name], 1)
        if speech and name != NO_EVENT:
            events[name]["overlaps"] = is_detected and _overlaps(spans[name], speech)
    return events


def _overlaps(spans: list[Span], speech: Span | None) -> bool | None:
    """None where it cannot be known."""
    return any(start < speech[1] and end > speech[0] for start, end in spans) if speech and spans else None
