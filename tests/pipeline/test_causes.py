"""Measurements and causes: first on tracks small enough to check on paper, then on audio."""

import numpy as np
import pytest
from scipy.signal import butter, sosfilt
from support import clip

from cabinsense import CabinsenseError, DecisionSettings, Detector
from cabinsense.bundle.manifest import MeasurementSettings
from cabinsense.pipeline.causes import GENERAL_CAUSES, rank_causes, sound_levels, stray_powers
from cabinsense.pipeline.measurement import CommandMeter, Measurement
from cabinsense_tools.mixing.synthesis.friction import creaks, juddering_wipers
from cabinsense_tools.mixing.synthesis.ringing import bell_phone
from cabinsense_tools.mixing.synthesis.road import road_noise

SOURCES = ["driver", "noise", "other", "tunes", "siren"]
SETTINGS = MeasurementSettings(
    sources=SOURCES, event_sources={"music": "tunes", "phone": "tunes", "siren": "siren"}, delay=0
)
RATE = 16_000
COMMAND = (0.7, 3.0)  # in the clip without an event


def metered(steps, speaking, chunks=7):
    rows = np.zeros((steps, 3 + len(SOURCES)), np.float32)
    rows[:, 4] = 0.1
    for stretch in speaking:
        rows[stretch, 0] = rows[stretch, 3] = 1
    meter = CommandMeter(SETTINGS, 0.04)
    for chunk in np.array_split(rows, chunks):
        meter.add(chunk)
    return meter


def test_the_command_spans_its_pauses_but_not_a_far_blip():
    measured = metered(200, [slice(25, 40), slice(55, 75), slice(180, 182)]).measure(8, None)
    assert measured.span == pytest.approx((1, 3))
    assert (measured.powers["driver"], measured.powers["noise"]) == pytest.approx((0.7, 0.1))


def test_the_callers_times_win_and_silence_has_no_command():
    assert metered(200, [slice(25, 75)]).measure(8, (2, 6)).powers["driver"] == pytest.approx(0.25)
    assert metered(200, []).measure(8, None).span is None


def test_a_far_fainter_voice_is_not_the_drivers():
    meter, rows = CommandMeter(SETTINGS, 0.04), np.zeros((50, 3 + len(SOURCES)), np.float32)
    rows[:, 0], rows[:25, 3], rows[25:, 3] = 1, 1e-3, 1
    meter.add(rows)
    assert meter.measure(2, None).span == pytest.approx((1, 2))


def test_beside_a_loud_sound_only_a_sure_cut_is_named():
    measured = Measurement((0, 1), {}, {"cut_start": 0.6, "cut_end": 0.95})
    assert rank_causes(measured, {"noise": -20}, GENERAL_CAUSES) == ["cut_start", "cut_end"]
    assert rank_causes(measured, {"noise": -3, "other": 2}, GENERAL_CAUSES) == ["cut_end", "other", "noise"]


def test_a_long_window_is_measured_as_well_though_more_coarsely():
    measured = metered(10_000, [slice(1000, 1080)], chunks=333).measure(400, None)
    assert measured.span == pytest.approx((40, 43.2), abs=0.32)
    assert measured.powers["driver"] == pytest.approx(1, abs=0.1)


def test_events_that_share_a_source_share_its_energy_by_their_odds():
    powers = {"driver": 1, "noise": 0.01, "other": 0, "tunes": 0.11, "siren": 0}
    levels = sound_levels(Measurement((0, 1), powers, {}), SETTINGS, {"music": 2, "phone": 2 + np.log(10)})
    assert levels == pytest.approx({"music": -20, "phone": -10, "noise": -20})


def test_half_the_energy_of_an_event_that_was_not_there_goes_to_one_that_was():
    measured = Measurement((0, 1), {"driver": 1, "noise": 0.01, "other": 0, "tunes": 0.1, "siren": 0.05}, {})
    strays = stray_powers(measured, SETTINGS, ["music", "phone", "siren"], ["siren"])
    assert sound_levels(measured, SETTINGS, {"siren": 3}, strays)["siren"] == pytest.approx(-10)
    assert stray_powers(measured, SETTINGS, ["siren"], ["siren"]) == []  # an event that is switched off may be there


def test_the_noise_is_not_blamed_under_a_far_louder_sound_that_was_not_named():
    measured = Measurement((0, 1), {"driver": 1}, {})
    assert rank_causes(measured, {"noise": -6}, GENERAL_CAUSES, strays=[0.8]) == ["noise"]
    assert rank_causes(measured, {"noise": -6}, GENERAL_CAUSES, strays=[1.2]) == []


def test_the_noise_comes_first_only_with_a_clear_lead():
    measured = Measurement((0, 1), {}, {})
    assert rank_causes(measured, {"noise": -4, "other": -6}, GENERAL_CAUSES) == ["other", "noise"]
    assert rank_causes(measured, {"noise": -2, "other": -6}, GENERAL_CAUSES) == ["noise", "other"]


@pytest.mark.parametrize(("noise", "siren", "is_believed"), [(0.1, 0.1, True), (1, 0.1, False), (0.1, 1, False)])
def test_a_sound_with_no_name_is_believed_only_above_all_others(noise, siren, is_believed):
    powers = {"driver": 1, "noise": noise, "other": 0.5, "tunes": 0, "siren": siren}
    assert ("other" in sound_levels(Measurement((0, 1), powers, {}), SETTINGS, {"siren": 5})) == is_believed


@pytest.fixture(scope="module")
def command():
    return clip("no_event") / 32768


def audible_power(samples, span=COMMAND):
    filtered = sosfilt(butter(2, 300, "highpass", fs=RATE, output="sos"), samples)
    return np.mean(filtered[round(span[0] * RATE) : round(span[1] * RATE)] ** 2)


def with_sound(command, sound, level_db):
    sound = sound[: len(command)]
    return (command + sound * np.sqrt(audible_power(command) / audible_power(sound) * 10 ** (level_db / 10))) / 16


def test_a_clean_command_is_measured_and_nothing_is_blamed(cabin, command):
    result = cabin.detect(command)
    assert (result.causes, result.explanation) == ([], None)
    assert (result.command.start, result.command.end) == pytest.approx(COMMAND, abs=0.2)
    assert result.command.level_db == pytest.approx(10 * np.log10(audible_power(command)), abs=1.5)
    quieter = cabin.detect(command / 10).command
    assert (quieter.level_db, quieter.snr_db) == pytest.approx(
        (result.command.level_db - 20, result.command.snr_db), abs=0.2
    )


def test_loud_noise_is_a_cause_beside_no_event(cabin, command):
    result = cabin.detect(with_sound(command, road_noise(np.random.default_rng(1)), 2))
    assert (result.causes, result.explanation) == (["noise"], "the road noise was loud")
    assert result.events["no_event"].detected
    assert result.command.snr_db == pytest.approx(-2, abs=2.5)


@pytest.mark.parametrize("rubbing", [juddering_wipers, creaks])
def test_rubbing_is_seldom_taken_for_the_driver(cabin, rubbing):
    def window(rng):
        sounds = rubbing(rng)[: 3 * RATE], road_noise(rng)[: 3 * RATE]
        return sum(sound / np.sqrt(audible_power(sound, (0, 3))) for sound in sounds) / 300

    causes = [cabin.detect(window(np.random.default_rng(seed))).causes for seed in range(40)]
    assert causes.count(["no_speech"]) >= 30


def test_cuts_and_silence_are_causes(cabin, command):
    assert cabin.detect(command[round(1.6 * RATE) :]).causes == ["cut_start"]  # within a vowel
    assert cabin.detect(command[: round(1.0 * RATE)]).causes == ["cut_end"]
    silent = cabin.detect(road_noise(np.random.default_rng(1))[: 3 * RATE] / 4)
    assert (silent.causes, silent.command) == (["no_speech"], None)


def test_an_early_look_does_not_say_that_the_command_was_cut(cabin, command):
    (window := cabin.window()).push(command[: round(1.0 * RATE)])
    assert window.peek().causes == []


def test_only_a_loud_event_is_blamed_and_the_limit_is_a_setting(cabin, command):
    bell = bell_phone(np.random.default_rng(1))
    loud, faint = (with_sound(command, bell, level_db) for level_db in (0, -16))
    assert cabin.detect(loud).causes == ["phone"]
    assert cabin.detect(loud).events["phone"].level_db == pytest.approx(0, abs=3)
    assert (cabin.detect(faint).detected, cabin.detect(faint).causes) == (["phone"], [])
    strict = Detector(cabin.bundle, DecisionSettings(causes={"phone": {"min_level_db": -25, "phrase": "it rang"}}))
    assert strict.detect(faint).explanation == "it rang"
    lenient = Detector(cabin.bundle, DecisionSettings(causes={"phone": {"enabled": False}}))
    assert (lenient.detect(loud).detected, lenient.detect(loud).causes) == (["phone"], [])
    with pytest.raises(CabinsenseError, match='"nosie" is not a cause'):
        Detector(cabin.bundle, DecisionSettings(causes={"nosie": {"enabled": False}}))


@pytest.mark.parametrize("speech", [None, (2.7, 5.0)])
def test_an_event_before_the_command_is_detected_but_not_blamed(cabin, command, speech):
    pre_roll = np.tile(command[-RATE // 2 :], 4) + bell_phone(np.random.default_rng(1))[: 2 * RATE] / 4
    result = cabin.detect(np.concatenate([pre_roll, command]), speech=speech)
    assert (result.detected, result.causes) == (["phone"], [])
    assert (result.command.start, result.command.end) == (speech or pytest.approx((2.7, 5.0), abs=0.2))


def test_a_pause_moves_the_commands_times_but_not_its_levels(cabin, command):
    def after_a_pause(speech):
        (window := cabin.window()).pause()
        window.push(command)
        window.resume()
        window.push(command)
        return window.finish(speech).command

    plain = cabin.detect(command).command
    assert after_a_pause(None).start == pytest.approx(plain.start + 4)
    assert after_a_pause((5, 6)).snr_db == cabin.detect(command, speech=(1, 2)).command.snr_db


def test_audio_with_no_command_is_not_blamed_for_lacking_one(cabin, command):
    ringing = np.tile(command[-RATE // 2 :], 6) + bell_phone(np.random.default_rng(1))[: 3 * RATE] / 4
    assert cabin.detect(ringing).causes == ["no_speech"]
    assert cabin.detect(ringing, has_command=False).causes == ["phone"]


def test_a_bundle_that_cannot_measure_blames_what_it_detects(phone):
    result = Detector.load("cabin-0.2").detect(phone)
    assert (result.causes, result.command, result.events["phone"].level_db) == (["phone"], None, None)
