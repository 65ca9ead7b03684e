import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cabinsense.bundle.manifest import SpanSettings
from cabinsense.pipeline.spans import MAX_SPANS, SpanTracker

LEVELS = {"#": 8.0, "+": 1.0, "-": -1.0, ".": -5.0}


def spans(track, cuts=(), **settings):
    """`track` has one character for each step of 0.1 s. A second event is always active, and must not interfere."""
    tracker = SpanTracker(["music", "coughing"], SpanSettings(**settings), step=0.1)
    activity = np.array([[9, LEVELS[mark]] for mark in track], np.float32)
    for part in np.split(activity, sorted(cuts)):
        tracker.add(part)
    return [(round(start, 2), round(end, 2)) for start, end in tracker.spans("coughing", len(track) / 10 + 0.05)]


@pytest.mark.parametrize(
    ("track", "settings", "expected"),
    [
        ("..###...", {}, [(0.2, 0.5)]),
        ("..###...", {"delay": 0.1}, [(0.1, 0.4)]),
        ("##......", {"delay": 0.3}, [(0.0, 0.1)]),
        (".#..#...#.", {"bridge": 0.2}, [(0.1, 0.5), (0.8, 0.9)]),
        (".....###", {"delay": 0.1}, [(0.4, 0.85)]),  # still sounding at the window's end
        ("..+++...", {}, [(0.2, 0.5)]),  # faint throughout
        (".++##...", {"threshold": 2}, [(0.3, 0.5)]),
        ("...-....", {}, [(0.3, 0.4)]),  # never active: its most active step
    ],
)
def test_spans_worked_out_on_paper(track, settings, expected):
    assert spans(track, **settings) == expected


@pytest.mark.parametrize("track", [".###+++++++.....", ".###....+....+..", ".###+.+.+.+.+.++"])
def test_activity_that_lingers_after_an_event_does_not_lengthen_its_span(track):
    assert spans(track) == [(0.1, 0.4)]


def test_spans_beyond_the_limit_lengthen_the_last():
    found = spans("#." * 200, bridge=0)
    assert (len(found), found[-2:]) == (MAX_SPANS, [(25.2, 25.3), (25.4, 39.9)])


@given(track=st.text("#+-.", min_size=1, max_size=60), cuts=st.lists(st.integers(0, 60), max_size=8))
def test_chunking_never_changes_a_span(track, cuts):
    assert spans(track, cuts, bridge=0.2) == spans(track, bridge=0.2)
