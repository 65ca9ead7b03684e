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
    assert summary.cavg <= 0.06
    assert all(target.cllr - target.min_cllr <= 0.05 for target in summary.targets.values())


def test_cabin_reaches_the_sirens_cost(study):
    assert study.summary(study.results).targets["siren"].cost <= 0.06


def test_default_decisions_spans_and_early_notice(study):
    final, early = study.decisions(), study.early_notice()
    assert final["no_event windows with any event"] <= 0.05
    assert final["single events named"] >= 0.75
    assert study.span_f1() >= 0.75
    assert early["no_event windows with any notice"] <= final["no_event windows with any event"]
    assert early["event windows with a wrong notice"] <= final["event windows with a wrong event"]


def test_changed_audio_costs_little(study):
    usual, changed, false = study.summary(study.results).cavg, study.changed_audio(), study.false_events()
    for change in ("18 dB quieter, in 16 bits", "48 kHz stereo", "8 s more road noise"):
        assert changed[change] - usual <= 0.02
    assert changed["through 8 kHz"] - usual <= 0.05
    assert false["no_event with a start beep"] - study.decisions()["no_event windows with any event"] <= 0.02


@pytest.mark.xfail(strict=True, reason="the prior that keeps wrong names under a tenth finds only a third of pairs")
def test_both_of_two_events_are_named(study):
    assert study.decisions()["both of two events named"] >= 0.45


@pytest.mark.xfail(strict=True, reason="one of the 200 noises gets an event")
def test_road_noise_alone_gets_no_event(study):
    assert study.false_events()["road noise alone"] == 0


def missed(*target):
    return pytest.param(*target, marks=pytest.mark.xfail(strict=True, reason="the model card has the figure"))


@pytest.fixture(scope="module")
def field(study):
    return study.field()


@pytest.mark.parametrize(
    ("figure", "lowest", "highest"),
    [
        ("right", 0.85, 1),
        ("wrong", 0, 0.1),
        ("needless", 0, 0.07),
        ("Field Cavg", 0, 0.06),
        missed("cost of siren", 0, 0.1),
        ("cost of crying", 0, 0.06),
        ("cost of barking", 0, 0.11),
        ("named", 0.8, 1),
        ("misnamed", 0, 0.1),
        ("blamed", 0, 0.05),
        ("blamed with a whine", 0, 0.1),
        ("other_misnamed", 0, 0.15),
        ("snr_error_db", 0, 2),
        ("level_error_db", 0, 3),
        ("start_error_seconds", 0, 0.1),
        ("end_error_seconds", 0, 0.1),
        missed("talking, in meetings with overlapping talk", 0.6, 1),
    ],
)
def test_cabin_reaches_its_targets_in_the_field(field, figure, lowest, highest):
    assert lowest <= field[figure] <= highest


def test_the_missed_targets_are_no_worse_than_the_model_card_says(field):
    assert field["cost of siren"] <= 0.12
    assert field["talking, in meetings with overlapping talk"] >= 0.38
