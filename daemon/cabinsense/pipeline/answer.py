"""The body of a result: each event's decision, the command, the causes and their explanation."""

from typing import Any

from cabinsense.pipeline.branch import BranchStream
from cabinsense.pipeline.causes import decibels, level_over, rank_causes, sound_levels, with_playback
from cabinsense.pipeline.decisions import Policy
from cabinsense.pipeline.playback.removal import PlaybackMeter
from cabinsense.pipeline.timeline import Timeline
from cabinsense.result import CUT_END, CUT_START, DRIVER, NO_EVENT, NO_SPEECH, NOISE, PLAYBACK, Span

Fields = dict[str, Any]  # plain values, because a Result validates them all faster in one call


def answer(
    scores: list[float],
    streams: list[BranchStream],
    playback: PlaybackMeter | None,
    timeline: Timeline,
    policy: Policy,
    speech: Span | None,
    early_margin: float | None,
) -> Fields:
    """`early_margin` is None once the window has ended."""
    detected = policy.detected(scores, early_margin or 0.0)
    spans = {event: [timeline.as_received(span) for span in _spans(streams, event, timeline)] for event in detected}
    outside = {event for event in detected if _overlaps(spans[event], speech) is False}
    meter, command, levels = next((stream.meter for stream in streams if stream.meter), None), None, {}
    if meter is None or not policy.has_command:
        causes = _unmeasured_causes([event for event in detected if event not in outside], playback, timeline, policy)
    else:
        measured = meter.measure(timeline.heard, speech and timeline.as_heard(speech))
        own_scores = {
            target.name: score for target, score in zip(policy.targets, scores, strict=True) if target.name in spans
        }
        levels = sound_levels(measured, meter.settings, own_scores)
        if playback and measured.span:
            levels = with_playback(levels, level_over(playback.powers(measured.span)[0], measured.powers[DRIVER]))
            spans = {event: spans[event] for event in spans if event in levels}
        heard = {policy.cause_of(sound): level for sound, level in levels.items() if sound not in outside}
        causes = _without_doubtful(rank_causes(measured, heard, policy.causes), policy, early_margin is not None)
        if measured.span:
            command = _command(speech or timeline.as_received(measured.span), measured.powers[DRIVER], heard)
    # The car's own sound is no event, whatever it sounds like.
    spans = {event: spans[event] for event in spans if event != policy.played_event}
    events = _events(policy, scores, spans, speech)
    for event in spans if command else ():
        events[event]["level_db"] = round(levels[event], 1)
    advice = policy.causes[causes[0]].advice if causes else None
    wording = {"explanation": policy.explanation(causes), "advice": advice}
    return {"events": events, "command": command, "causes": causes, **wording}


def _unmeasured_causes(
    events: list[str], playback: PlaybackMeter | None, timeline: Timeline, policy: Policy
) -> list[str]:
    """With no driver's level to compare them with, all events are blamed."""
    causes = [policy.cause_of(event) for event in events]
    if playback and level_over(*playback.powers((0, timeline.heard))) >= policy.causes[PLAYBACK].min_level_db:
        causes.insert(0, PLAYBACK)
    return [cause for cause in causes if policy.causes[cause].enabled]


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


def _spans(streams: list[BranchStream], event: str, timeline: Timeline) -> list[Span]:
    for stream in streams:
        if stream.tracker and event in stream.tracker.events:
            return stream.tracker.spans(event, timeline.heard)
    return []


def _events(policy: Policy, scores: list[float], spans: dict[str, list[Span]], speech: Span | None) -> Fields:
    """`spans` has an entry for each detected event."""
    events: Fields = {}
    for target, score in zip(policy.targets, scores, strict=True):
        name = target.name
        is_detected = not spans if name == NO_EVENT else name in spans
        events[name] = {"detected": is_detected, "score": score, "spans": spans.get(name, [])}
        if speech and name != NO_EVENT:
            events[name]["overlaps"] = is_detected and _overlaps(spans[name], speech)
    return events


def _overlaps(spans: list[Span], speech: Span | None) -> bool | None:
    """None where it cannot be known."""
    return any(start < speech[1] and end > speech[0] for start, end in spans) if speech and spans else None
