import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support import clip, same_scores, scores

from cabinsense import CabinsenseError, DecisionSettings, Detector
from cabinsense.errors import AudioError, SettingsError
from cabinsense.settings import OperatingPoint


@pytest.mark.parametrize("event", ["phone", "talking", "siren"])
def test_the_default_model_names_the_event(event):
    result = Detector.load().detect(clip(event))
    assert (result.model, result.status, result.detected) == ("cabin", "ok", [event])
    assert not result.events["no_event"].detected
    assert all(0 <= start < end <= result.duration for start, end in result.events[event].spans)
    assert result.events[event].spans


def test_a_plain_command_gets_no_explanation(cabin):
    result = cabin.detect(clip("no_event"))
    assert result.events["no_event"].detected
    assert (result.detected, result.explanation) == ([], None)


@given(cuts=st.lists(st.integers(0, 64_000), max_size=40), rate=st.sampled_from([8000, 16000, 44100]))
def test_chunking_never_changes_a_result(detector, phone, cuts, rate):
    window, whole = detector.window(rate), detector.detect(phone, rate)
    for number, chunk in enumerate(np.split(phone, sorted(cuts))):
        window.push(chunk / 32768 if number % 3 == 2 else chunk)
        if number % 5 == 0:
            window.peek()
    result = window.finish()
    assert scores(result) == same_scores(whole)
    assert result.events["phone"].spans == whole.events["phone"].spans


def test_a_block_is_computed_when_the_wanted_samples_have_come(cabin, phone):
    window = cabin.window()
    assert window.samples_wanted == 7680  # 0.48 s
    window.push(phone[:7679])
    assert (window.samples_wanted, window.level_db) == (1, None)
    window.push(phone[7679:7680])
    assert window.samples_wanted == 7680
    assert window.level_db == pytest.approx(10 * np.log10(np.mean((phone[:7680] / 32768) ** 2)), abs=0.01)


def test_a_chunk_longer_than_is_computed_at_once_loses_nothing(cabin, phone):
    window = cabin.window()
    for _ in range(4):
        window.push(phone)
    assert scores(cabin.detect(np.tile(phone, 4))) == same_scores(window.finish())


def test_a_window_owes_nothing_to_earlier_or_simultaneous_ones(detector, phone):
    whole, alone = detector.detect(phone, 22050), detector.window(22050)
    for chunk in np.split(phone, 8):
        alone.push(chunk)
    expected, other, window = alone.finish(), detector.window(22050), detector.window(22050)
    for chunk, noise in zip(np.split(phone, 8), np.split(clip("siren"), 8), strict=True):
        other.push(noise)
        window.push(chunk)
    other.finish()
    assert (window.finish(), detector.detect(phone, 22050)) == (expected, whole)


def test_the_callers_samples_are_neither_changed_nor_kept(cabin, phone):
    window, buffer = cabin.window(), np.empty(320, np.float32)
    for chunk in phone.reshape(-1, 320) / 32768:
        buffer[:] = chunk
        window.push(buffer)
        assert np.array_equal(buffer, chunk)
    assert scores(window.finish()) == same_scores(cabin.detect(phone))


def test_the_first_channel_is_heard_unless_another_is_chosen(cabin, phone):
    siren, alone = clip("siren"), same_scores(cabin.detect(phone))
    assert scores(cabin.detect(np.stack([phone, -phone], 1))) == alone
    assert scores(cabin.detect(np.stack([phone, siren, siren], 1))) == alone
    assert scores(cabin.detect(np.stack([siren, siren, phone], 1), channel=2)) == alone


@pytest.mark.parametrize(("clipped", "flags"), [(30, []), (34, ["clipped"])])  # the limit is 32 of 64,000
def test_clipping_is_counted_on_the_heard_channel_alone(cabin, phone, clipped, flags):
    samples = phone // 2
    samples[:clipped] = 32767
    for audio in (samples, np.stack([samples, samples], 1), np.stack([samples, np.full_like(samples, 32767)], 1)):
        assert cabin.detect(audio).flags == flags


@pytest.mark.parametrize("rate", [8000, 22050, 48000, 96000])
def test_any_rate_gives_the_same_decision(cabin, phone, rate):
    result = cabin.detect(soxr.resample(phone / 32768, 16000, rate), rate)
    assert (result.detected, result.duration) == (["phone"], 4.0)


@pytest.mark.parametrize(
    ("samples", "status"),
    [([], "too_short"), ([0.5], "too_short"), ([0.0] * 16000, "no_signal"), ([0.3] * 16000, "no_signal")],
)
@pytest.mark.parametrize("rate", [16000, 48000])
def test_it_never_guesses(detector, samples, status, rate):
    result = detector.detect(np.array(samples), rate)
    assert (result.status, result.events, result.explanation) == (status, {}, None)


def test_clipping_is_flagged(cabin, phone):
    assert cabin.detect(phone).flags == []
    assert cabin.detect(np.clip(phone * 8.0, -32768, 32767).astype(np.int16)).flags == ["clipped"]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("at", [0, 30_000, -1])
def test_samples_that_are_not_finite_are_refused(cabin, phone, bad, at):
    samples = phone[:-3] / 32768
    samples[at] = bad
    with pytest.raises(AudioError, match="not finite"):
        cabin.detect(samples)


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (np.zeros(9000, np.int32), {}, "not int32"),
        (np.full(9000, 20_000.0), {}, r"\[-1, 1\]"),
        (np.zeros((2, 9000)), {}, "n, channels"),
        (np.zeros(9000), {"rate": 0}, "rate"),
        (np.zeros(9000), {"rate": 7999}, "between 8000 and"),
        (np.zeros(9000), {"channel": 1}, "no channel 1"),
    ],
)
def test_wrong_audio_is_named(cabin, samples, options, cause):
    with pytest.raises(AudioError, match=cause):
        cabin.detect(samples, **options)


def test_a_finished_window_takes_no_more(cabin, phone):
    window = cabin.window()
    window.finish()
    with pytest.raises(CabinsenseError, match="ended"):
        window.push(phone)


def test_memory_does_not_grow_with_the_window(detector, phone):
    window = detector.window()
    tracemalloc.start()
    sizes = []
    for _ in range(2):
        for _ in range(40):
            window.push(phone)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20_000


def test_a_pause_keeps_sound_out_but_not_time(cabin, phone):
    window = cabin.window()
    window.pause()
    window.push(clip("siren"))
    window.resume()
    window.push(phone)
    result, alone = window.finish(), cabin.detect(phone)
    assert scores(result) == same_scores(alone)
    assert result.duration == 8
    np.testing.assert_allclose(result.events["phone"].spans, np.add(alone.events["phone"].spans, 4), atol=0.011)


def test_only_events_that_overlap_the_speech_are_blamed(cabin):
    samples = np.concatenate([clip("siren"), clip("no_event"), clip("no_event")])
    during, after = cabin.detect(samples, speech=(1, 3)), cabin.detect(samples, speech=(8.5, 11.5))
    assert (during.events["siren"].overlaps, during.explanation) == (True, "a siren was sounding")
    assert (after.events["siren"].detected, after.events["siren"].overlaps, after.explanation) == (True, False, None)


@pytest.mark.parametrize("speech", [(700, 2600), (0, 2600), (4, 5), (2, 1), (-1, 2), (0, np.inf), (np.nan, 2), (1,)])
def test_wrong_speech_times_are_refused_and_the_window_stays_open(cabin, phone, speech):
    window = cabin.window()
    window.push(phone)
    with pytest.raises(SettingsError, match="in seconds"):
        window.finish(speech)
    assert window.finish((0.7, 4.2)) == cabin.detect(phone, speech=(0.7, 4.2))


def test_a_window_without_audio_says_so_whatever_the_speech_times(cabin):
    assert cabin.window().finish((0.7, 2.6)).status == "too_short"


def test_operating_points_move_decisions_and_not_scores(cabin, phone):
    usual = cabin.detect(phone)
    for change in ({"enabled": False}, {"prior": 1e-12}, {"false_alarm_cost": 1e12}, {"miss_cost": 1e-12}):
        result = cabin.detect(phone, events={"phone": change})
        assert scores(result) == scores(usual)
        assert result.events["no_event"].detected
    assert cabin.detect(phone) == usual
    assert OperatingPoint(prior=0.2, miss_cost=2, false_alarm_cost=3).threshold == pytest.approx(np.log(6))


def test_phrases_can_be_another_languages_and_without_levels_the_surest_comes_first(phone):
    events = {"phone": {"phrase": "ein Telefon klingelte"}, "music": {"phrase": "Musik lief"}}
    german = Detector.load("cabin-0.2", DecisionSettings(events=events, conjunction=" und "))
    usual = german.detect(phone)
    barely = 1 / (1 + np.exp(usual.events["music"].score - 0.01))
    assert (
        german.detect(phone, events={"music": {"prior": barely}}).explanation == "ein Telefon klingelte und Musik lief"
    )


@pytest.mark.parametrize(("events", "cause"), [({"dog": {}}, "it has music"), ({"phone": {"prior": 1}}, "phone.prior")])
def test_wrong_settings_are_named(cabin, events, cause):
    with pytest.raises(SettingsError, match=cause):
        cabin.window(events=events)


def test_telemetry_is_off_before_onnxruntime_is_imported():
    spy = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, a: event == 'import' and a[0] == 'onnxruntime'"
        " and print(os.environ.get('ORT_DISABLE_TELEMETRY')))\n"
        "from cabinsense import Detector"
    )
    assert subprocess.check_output([sys.executable, "-c", spy], env={}, text=True).split() == ["1"]
