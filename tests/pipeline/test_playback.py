"""The reference channel: first the signal that is left, then the answer."""

import tracemalloc

import numpy as np
import pytest
import soxr
from support import clip, loudspeakers, same_scores, scores, with_playback

from cabinsense import CabinsenseError
from cabinsense.kernels.echo import apply_filter, fit_filter
from cabinsense.pipeline.playback.removal import PlaybackMeter, PlaybackRemover

RATE = 16_000


def removed(microphone, reference):
    parts = []
    remover = PlaybackRemover(lambda samples, _: parts.append(samples))
    remover.push_reference(np.float32(reference), True)
    remover.push_microphone(np.float32(microphone), True)
    return np.concatenate(parts)


def decibels(samples):
    return 10 * np.log10(np.mean(np.square(samples)))


def hiss(length, seed=0):
    return np.random.default_rng(seed).normal(0, 3e-4, length)


def test_the_kernels_agree_with_numpys_least_squares():
    rng = np.random.default_rng(0)
    reference, heard = rng.standard_normal((42, 2, 32), "f"), rng.standard_normal((40, 2, 32), "f")
    weights, ridge = rng.random((40, 32), "f"), rng.random((3, 32), "f")
    taps, echo = np.empty((3, 2, 32), "f"), np.empty_like(heard)
    memory = np.empty((40, 2, 16), "f"), np.empty((12, 2, 16), "f")
    fit_filter(reference, heard * weights[:, None], weights, ridge, *memory, taps)
    apply_filter(reference, taps, echo)
    for at in (0, 31):
        design = np.lib.stride_tricks.sliding_window_view(reference[..., at] @ [1, 1j], 3)
        weighted = design.conj().T * weights[:, at]
        expected = np.linalg.solve(weighted @ design + np.diag(ridge[:, at]), weighted @ (heard[..., at] @ [1, 1j]))
        assert echo[..., at] @ [1, 1j] == pytest.approx(design @ expected, abs=1e-3)


@pytest.mark.parametrize("delay", [0, 0.083, 0.2])
def test_a_distorted_echo_is_removed_from_the_first_second_on(delay):
    reference, echo = loudspeakers(4 * RATE, delay)
    left = removed(echo + hiss(len(echo)), reference)
    assert decibels(left[:RATE]) < decibels(echo[:RATE]) - 15
    assert decibels(left[RATE:]) < decibels(echo[RATE:]) - 20


def test_the_driver_is_kept_while_the_car_talks():
    driver = clip("no_event") / 32768
    reference, echo = loudspeakers(len(driver))
    assert decibels(removed(driver + echo * driver.std() / echo.std(), reference) - driver) < decibels(driver) - 10


def test_nothing_is_added_once_the_volume_is_turned_to_zero():
    reference, echo = loudspeakers(4 * RATE)
    echo[2 * RATE :] = 0
    noise = hiss(len(echo))
    assert decibels(removed(echo + noise, reference)[-30_000:]) < decibels(noise) + 2


def test_an_echo_is_removed_once_the_volume_is_turned_up():
    reference, echo = loudspeakers(5 * RATE)
    echo[: 2 * RATE] = 0
    assert decibels(removed(echo + hiss(len(echo)), reference)) < decibels(echo) - 15


@pytest.mark.parametrize("length", [0, 1, 6000, 6656, 6657, 7680, 14_848, 14_849, 40_000])
def test_an_empty_reference_leaves_every_sample_as_it_was(length):
    microphone = hiss(length) * 300
    assert removed(microphone, np.zeros(length)) == pytest.approx(microphone, abs=1e-6)


def test_silent_loudspeakers_leave_the_microphone_almost_unchanged(cabin):
    microphone = clip("talking") / 32768
    reference = loudspeakers(len(microphone))[0]
    assert decibels(removed(microphone, reference) - microphone) < decibels(microphone) - 30
    result = cabin.detect(np.stack([microphone, reference], axis=1), reference_channel=1)
    assert result.causes == cabin.detect(microphone).causes


def test_the_meter_keeps_its_place_in_a_long_window():
    meter, powers = PlaybackMeter(), np.zeros((32 * 600, 2), "f")
    powers[12_500:15_625] = [4, 1]  # from 200 to 250 s
    for block in np.split(powers, 600):
        meter.add(block)
    assert meter.powers((201, 249)) == pytest.approx((4, 1))
    assert meter.powers((150, 250)) == pytest.approx((2, 0.5), rel=0.01)


def test_the_cars_voice_is_playback_and_no_passenger(detector):
    result = detector.detect(with_playback("no_event"), reference_channel=1)
    assert result.causes[0] == "playback"
    assert result.explanation.startswith(detector.causes["playback"].phrase)
    if detector.name == "cabin":
        assert "talking" not in result.detected
        assert "talking" in detector.detect(with_playback("no_event")).detected


def test_the_level_follows_the_volume_and_quiet_playback_is_no_cause(cabin):
    loud, quiet = (cabin.detect(with_playback("no_event", gain), reference_channel=1) for gain in (1, 0.1))
    assert loud.command.playback_db - quiet.command.playback_db == pytest.approx(20, abs=3)
    assert "playback" not in quiet.causes


@pytest.mark.parametrize("event", ["phone", "talking"])
def test_an_event_is_found_through_playback_whatever_the_hint_says(cabin, event):
    assert event in cabin.detect(with_playback(event, 0.5), reference_channel=1, playback="speech").detected


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_chunks_looks_and_the_order_of_channels_change_no_score(cabin, rate):
    audio = soxr.resample(with_playback("phone"), RATE, rate)
    window = cabin.window(rate, channel=1, reference_channel=0)
    statuses = []
    for chunk in np.split(audio[:, ::-1], np.sort(np.random.default_rng(0).integers(len(audio), size=40))):
        window.push(chunk)
        statuses.append(window.peek().status)
    assert (statuses[0], statuses[-1]) == ("too_short", "ok")
    assert scores(window.finish()) == same_scores(cabin.detect(audio, rate, reference_channel=1))


def test_memory_does_not_grow(cabin):
    audio, window, used = with_playback("no_event")[: 6 * 8192], cabin.window(reference_channel=1), []
    tracemalloc.start()
    for _ in range(6):
        window.push(audio)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] - used[1] < 50_000


def test_odd_signals_still_get_an_answer(cabin):
    microphone, reference = with_playback("no_event").T
    gapped = np.where(np.arange(len(microphone)) // RATE == 1, 0, microphone)
    for channels in ((microphone, microphone), (gapped, reference), (microphone, np.full_like(reference, 32767))):
        result = cabin.detect(np.stack(channels, axis=1), reference_channel=1)
        assert np.isfinite(list(scores(result).values())).all()
    assert cabin.detect(np.stack([0 * microphone, reference], axis=1), reference_channel=1).status == "no_signal"
    assert cabin.detect(with_playback("no_event")[:5000], reference_channel=1).status == "ok"


@pytest.mark.parametrize(
    ("audio", "channel", "cause"),
    [
        (np.zeros(RATE), 1, "no channel 1"),
        (np.zeros((RATE, 2)), -1, "no channel -1"),
        (np.zeros((RATE, 2)), 0, "both the microphone and the reference"),
        (np.full((RATE, 2), [0, np.nan]), 1, "not finite"),
    ],
)
def test_a_wrong_reference_is_refused(cabin, audio, channel, cause):
    with pytest.raises(CabinsenseError, match=cause):
        cabin.detect(audio, reference_channel=channel)
