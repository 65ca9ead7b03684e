"""The shipped bundles on real recordings."""

import pytest
from card_figures import Study
from support import SHARED

pytestmark = pytest.mark.real_audio

DEV = SHARED / "data" / "dev"


@pytest.fixture(scope="module")
def study():
    return Study("cabin", DEV, SHARED / "data" / "field-dev")


def test_paper_reaches_its_cost():
    paper = Study("paper", DEV)
    assert paper.summary(paper.results).cavg <= 0.33


def test_cabin_reaches_its_costs_and_is_calibrated(study):
    summary = study.summary(study.results)
    assert summary.cavg <= 0.07
    assert all(target.cllr - target.min_cllr <= 0.05 for target in summary.targets.values())


def test_cabin_reaches_the_sirens_cost(study):
    assert study.summary(study.results).targets["siren"].cost <= 0.06


def test_default_decisions_spans_and_early_notice(study):
    final, early = study.decisions(), study.early_notice()
    assert final["no_event windows with any event"] <= 0.05
    assert final["single events named"] >= 0.75
    assert final["both of two events named"] >= 0.45
    assert study.span_f1() >= 0.75
    assert early["no_event windows with any notice"] <= final["no_event windows with any event"]
    assert early["event windows with a wrong notice"] <= final["event windows with a wrong event"]


def test_changed_audio_costs_little(study):
    usual, changed, false = study.summary(study.results).cavg, study.changed_audio(), study.false_events()
    for change in ("18 dB quieter, in 16 bits", "48 kHz stereo", "8 s more road noise"):
        assert changed[change] - usual <= 0.02
    assert changed["through 8 kHz"] - usual <= 0.05
    assert false["road noise alone"] == 0
    assert false["no_event with a start beep"] - study.decisions()["no_event windows with any event"] <= 0.02
