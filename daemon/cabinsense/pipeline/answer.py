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
    played = policy.played_event
    spans = {event: spans[event] for event in detected if event != played}  # the car's own sound is no event
    events = _events(policy, scores, spans, speech)
    meter, command = next((stream.meter for stream in streams if stream.meter), None), None
    if meter is None:  # a model that measures nothing can only blame what it detects
        blamed = [PLAYBACK if event == played else event for event in detected if event not in outside]
        if playback and level_over(*playback.powers((0, timeline.heard))) >= policy.causes[PLAYBACK].min_level_db:
            blamed.insert(0, PLAYBACK)
        causes = [cause for cause in blamed if policy.causes[cause].enabled]
    else:
        measured = meter.measure(timeline.heard, speech and timeline.as_heard(speech))
        levels = sound_levels(measured, meter.settings, detected)
        heard = {PLAYBACK if name == played else name: levels[name] for name in levels if name not in outside}
        if playback and measured.span:
            heard = with_playback(heard, level_over(playback.powers(measured.span)[0], measured.powers[DRIVER]))
        causes = rank_causes(measured, heard, policy.causes)
        if played == "talking" and PLAYBACK in causes:  # the voice at the window's edge may well be the car's
            causes = [cause for cause in causes if cause not in (CUT_START, CUT_END)]
        if early_margin is not None:  # the driver may yet begin, or finish
            causes = [cause for cause in causes if cause not in (NO_SPEECH, CUT_END)]
        if measured.span:
            start, end = speech or timeline.as_received(measured.span)
            level_db = round(decibels(measured.powers[DRIVER]), 1)
            command = {"start": start, "end": end, "level_db": level_db, "snr_db": round(-levels[NOISE], 1)}
            if PLAYBACK in heard:
                command["playback_db"] = round(heard[PLAYBACK], 1)
            for event in spans:
                events[event]["level_db"] = round(levels[event], 1)
    wording = {"explanation": policy.explanation(causes), "advice": policy.causes[causes[0]].advice if causes else None}
    return {"events": events, "command": command, "causes": causes, **wording}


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
