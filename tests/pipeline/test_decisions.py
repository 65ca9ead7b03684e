import pytest

from cabinsense.pipeline.decisions import Policy
from cabinsense.settings import Target


@pytest.mark.parametrize(
    ("scores", "margin", "winner"),
    [
        ([1.0, 2.0, 3.0], 0, "no_event"),
        ([-3.0, -2.0, -1.0], 0, "no_event"),
        ([-3.0, -1.0, -2.0], 0, "phone"),
        ([5.0, 1.0, 6.0], 4, "no_event"),
        ([3.0, 1.0, 2.0], 4, "no_event"),
        ([5.0, 4.5, 2.0], 4, "music"),
    ],
)
def test_an_exclusive_bundle_answers_with_its_best_target(scores, margin, winner):
    policy = Policy([Target(name=name) for name in ("music", "phone", "no_event")], exclusive=True, conjunction="")
    assert (policy.detected(scores, margin) or ["no_event"]) == [winner]
