import numpy as np
import pytest
from scipy.signal import butter, correlate, sosfilt
from support import need, run

from cabinsense.errors import CabinsenseError
from cabinsense.kernels.spectrum import band_energies
from cabinsense_tools.files.keys import read_key
from cabinsense_tools.mixing.codec import through_opus
from cabinsense_tools.mixing.mixer import Mixer, MixSettings
from cabinsense_tools.mixing.profiles import PARKED, PROFILES
from cabinsense_tools.mixing.signals import frame_powers, tone
from cabinsense_tools.mixing.sources import read_sources
from cabinsense_tools.mixing.synthesis import midi
from cabinsense_tools.mixing.variation import drawled, hummed
from cabinsense_tools.training.labels import MEASUREMENT_DELAY, STRIDE, audible_power_weights, measurement_labels
from cabinsense_tools.training.recipe import read_recipe


def test_mixing_is_seeded_and_labels_what_it_placed(sources, keys, tmp_path):
    run("mix", sources, "--out", tmp_path / "again", "--count", 2, "--cars", 10)
    first, again, other = (
        (folder / "000002.wav").read_bytes() for folder in (keys[0].parent, tmp_path / "again", keys[1].parent)
    )
    assert first == again != other
    assert {event for entry in read_key(keys[0]) for event in entry.events} == {
        "phone",
        "talking",
        "siren",
        "dog",
        "no_event",
    }
    assert "already exists" in run("mix", sources, "--out", tmp_path / "again", status=1).stderr
    mixer = Mixer(read_sources(sources), MixSettings(profile="wide", synthetic_clips=2))
    for mixture in map(mixer.mix, range(60)):
        assert 0 < np.abs(mixture.samples).max() <= 1
        assert set(mixture.spans) == set(mixture.stems) & set(mixer.sources.events)
        for event, (start, end) in mixture.spans.items():
            power = mixture.stems[event] ** 2
            assert power[round(start * 16000) : round((end + 0.1) * 16000)].sum() > 0.99 * power.sum() > 0


def test_lossy_coding_keeps_a_windows_length_level_and_timing():
    noise = np.random.default_rng(0).normal(0, 0.003, 16123).astype(np.float32)
    samples = sosfilt(butter(4, [400, 3000], "band", fs=16000, output="sos"), noise).astype(np.float32)
    coded = through_opus(samples, 24_000, complexity=3)
    assert coded.shape == samples.shape and coded.std() == pytest.approx(samples.std(), rel=0.1)
    likeness = correlate(coded, samples) / np.sum(samples**2)
    assert 0.7 < likeness.max() < 0.995 and 0 <= likeness.argmax() - (len(samples) - 1) < 80


def test_rendered_music_and_singing_make_sound(sources):
    need("fluidsynth", packages="fluidsynth fluid-soundfont-gm")
    settings = read_recipe("cabin").mixing.model_copy(update={"synthetic_clips": 3})
    one_font = MixSettings.model_validate(settings.model_dump() | {"sound_font": str(settings.sound_font[0])})
    for name, pool in Mixer(read_sources(sources), one_font).sources.synthetic.items():
        assert all(clip.samples().std() > 100 for clip in pool.clips), name
        assert len({clip.samples().tobytes() for clip in pool.clips}) == 3


def test_every_sound_font_is_played(sources, tmp_path, monkeypatch):
    need("fluidsynth", packages="fluidsynth fluid-soundfont-gm")
    fonts, played, render = [tmp_path / f"{name}.sf2" for name in "abc"], set(), midi.render
    for font in fonts:
        font.symlink_to(read_recipe("cabin").mixing.sound_font[0])
    monkeypatch.setattr(midi, "render", lambda *arguments: played.add(arguments[-1]) or render(*arguments))
    for clip in (
        Mixer(read_sources(sources), MixSettings(sound_font=fonts, synthetic_clips=4)).sources.synthetic["song"].clips
    ):
        clip.samples()
    assert played == set(fonts)


def test_missing_sound_fonts_are_all_named_before_any_work(sources, tmp_path):
    settings = MixSettings(sound_font=[tmp_path / "piano.sf2", tmp_path / "organ.sf2"])
    with pytest.raises(CabinsenseError, match=r"piano\.sf2.*organ\.sf2"):
        Mixer(read_sources(sources), settings)


def test_a_sound_font_makes_music_without_any_recording_of_it(sources):
    need("fluidsynth", packages="fluidsynth fluid-soundfont-gm")
    settings = MixSettings(sound_font=read_recipe("cabin").mixing.sound_font[0], synthetic_clips=2)
    mixer = Mixer(read_sources(sources), settings)
    assert any("music" in mixer.mix(index).spans for index in range(30))
    assert "music" not in Mixer(read_sources(sources), MixSettings()).sources.events


def test_the_wide_profile_has_every_cause(sources):
    mixer = Mixer(read_sources(sources), MixSettings(profile="wide", synthetic_clips=2))
    mixtures = [mixer.mix(index, 2) for index in range(120)]
    commands = [mixture.command for mixture in mixtures if mixture.command]
    assert len(commands) < len(mixtures)
    assert min(start for start, _ in commands) < -0.1 and max(end for _, end in commands) > 2.1
    assert min(mixture.scene.snr_db for mixture in mixtures) < -5
    assert any(mixture.scene.unnamed_group for mixture in mixtures)


def test_in_a_parked_car_brief_replies_are_labelled_and_breath_is_not(sources, monkeypatch):
    monkeypatch.setitem(PROFILES, "wide", PARKED)
    mixer = Mixer(read_sources(sources), MixSettings(profile="wide", synthetic_clips=2))
    mixtures = [mixer.mix(index, 4) for index in range(60)]
    talks = [end - start for mixture in mixtures for event, (start, end) in mixture.spans.items() if event == "talking"]
    assert 12 < len(talks) < 36 and min(talks) < 0.6 and max(talks) > 2

    def has_puffs(mixture):
        powers = frame_powers(mixture.stems["noise"])
        return powers.max() > 100 * np.median(powers)

    assert any(has_puffs(mixture) and not mixture.spans for mixture in mixtures)


def test_a_drawl_keeps_the_pitch_and_a_hum_loses_the_upper_formants():
    rng, vowel = np.random.default_rng(0), tone(np.full(8000, 200.0), 1 / np.arange(1, 16))
    drawn_out = drawled(rng, vowel)
    assert len(drawn_out) > len(vowel) + 1000
    assert np.abs(np.fft.rfft(drawn_out, 16000)).argmax() == pytest.approx(200, abs=3)
    gains = np.abs(np.fft.rfft(hummed(rng, vowel), 16000)[[200, 2000]] / np.fft.rfft(vowel, 16000)[[200, 2000]])
    assert gains[0] > 0.9 and gains[1] < 0.2


def test_the_labels_give_back_the_drivers_level_and_times(sources):
    features, mixer = read_recipe("cabin").features, Mixer(read_sources(sources), MixSettings(synthetic_clips=2))
    for mixture in map(mixer.mix, range(5)):
        energies = np.exp(band_energies(features, np.sum(list(mixture.stems.values()), axis=0)))
        steps = len(energies) // STRIDE
        labels = measurement_labels(mixture, mixer.sources.events, features, steps)
        powers = energies[: steps * STRIDE].reshape(steps, STRIDE, -1).sum(axis=1) @ audible_power_weights(features)
        labelled = (labels["shares"][MEASUREMENT_DELAY:, 0] * powers[:-MEASUREMENT_DELAY]).sum() * 640
        true = (sosfilt(butter(2, 300, "highpass", fs=16000, output="sos"), mixture.stems["driver"]) ** 2).sum()
        assert 10 * np.log10(labelled / true) == pytest.approx(0, abs=0.7)
        spoken = (np.flatnonzero(labels["speaking"]) + 1 - MEASUREMENT_DELAY) * 0.04
        assert (spoken[0], spoken[-1]) == pytest.approx(mixture.command, abs=0.25)
