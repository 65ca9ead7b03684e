"""Languages, advice, and what the car says about its own loudspeakers."""

import pytest
import soundfile
from support import FORMAT, RawClient, clip, run, scores

from cabinsense import Client, DecisionSettings, Detector
from cabinsense.errors import SettingsError
from cabinsense.pipeline.causes import GENERAL_CAUSES
from cabinsense.pipeline.decisions import Policy
from cabinsense.pipeline.wording import LANGUAGES
from cabinsense.settings import Target

THREE = ["phone", "talking", "noise"]


def policy(*targets, **settings):
    targets = targets or [Target(name="phone", phrase="a phone was ringing"), Target(name="talking")]
    settings = DecisionSettings(**settings)
    return Policy(list(targets), False, settings.conjunction).changed(settings)


@pytest.mark.parametrize("code", ["en", "de", "fr", "es", "zh", "ja"])
def test_every_cause_of_a_shipped_bundle_has_its_phrase_and_advice_in_every_language(detector, code):
    language, causes = LANGUAGES[code], policy(*detector.targets, language=code).causes
    assert set(language.phrases) == set(language.advice) == set(LANGUAGES["en"].phrases) >= {*GENERAL_CAUSES, *causes}
    assert {name: (cause.phrase, cause.advice) for name, cause in causes.items()} == {
        name: (language.phrases[name], language.advice[name]) for name in causes
    }


@pytest.mark.parametrize(
    ("language", "count", "expected"),
    [
        (None, 0, None),
        (None, 2, "a phone was ringing and someone else was talking"),
        ("en", 3, "a phone was ringing, someone else was talking and the road noise was loud"),
        ("de_AT", 1, "ein Telefon klingelte"),
        ("FR", 2, "un téléphone sonnait et quelqu'un d'autre parlait"),
        ("zh-CN", 2, "有电话在响，而且有其他人在说话"),  # noqa: RUF001
        ("ja", 2, "電話の着信音とほかの人の話し声"),
        ("ja", 3, "電話の着信音、ほかの人の話し声、大きな走行音"),
    ],
)
def test_each_language_joins_phrases_in_its_own_way(language, count, expected):
    assert policy(language=language).explanation(THREE[:count]) == expected


def test_a_users_wording_wins_over_the_languages():
    own = {"events": {"phone": {"phrase": "a phone was ringing"}}, "causes": {"noise": {"phrase": "Lärm"}}}
    german = policy(language="de", conjunction=" + ", **own)
    assert german.explanation(THREE) == "a phone was ringing + jemand anderes sprach + Lärm"


def test_a_bundles_own_wording_wins_over_the_languages():
    targets = Target(name="phone", phrase="it rang"), Target(name="horn", phrase="it honked"), Target(name="rain")
    assert policy(*targets, language="de").explanation(["phone", "horn", "rain"]) == "it rang, it honked und rain"


def test_a_windows_settings_lie_over_the_detectors_and_end_with_it(cabin, phone):
    german = Detector(cabin.bundle, DecisionSettings(language="de", causes={"phone": {"advice": "stumm"}}))
    windows = {"language": "es"}, {"events": {"phone": {"phrase": "ring"}}}, {"events": None, "language": None}
    results = [german.detect(phone, **options) for options in windows]
    assert [result.explanation for result in results] == ["sonaba un teléfono", "ring", "ein Telefon klingelte"]
    assert {result.advice for result in results} == {"stumm"}


def test_the_advice_is_the_first_causes(cabin, phone):
    result = cabin.detect(phone, causes={"noise": {"min_level_db": -100}})
    assert (result.causes, result.advice) == (["noise", "phone"], "close the window or speak louder")
    assert cabin.detect(phone).advice == "silence the phone"
    assert cabin.detect(clip("no_event")).advice is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "it"}, "de, en, es, fr, ja, zh"),
        ({"language": ""}, "no language"),
        ({"playback": "radio"}, "'speech', 'music' or 'off'"),
        ({"causes": {"wind": {}}}, "it has noise"),
        ({"langauge": "de"}, "langauge: unknown key"),
    ],
)
def test_a_wrong_option_is_refused_when_the_window_opens(cabin, daemon, options, message):
    with pytest.raises(SettingsError, match=message):
        cabin.window(**options)
    with RawClient(daemon.socket) as client:
        client.say("audio-start", **FORMAT, **options)
        assert message in client.expect("error")["text"]


def test_no_passenger_is_blamed_for_the_cars_own_voice(cabin):
    voice = clip("talking")
    usual, told = cabin.detect(voice), cabin.detect(voice, playback="speech")
    assert (usual.causes, told.causes, told.detected) == (["talking"], ["playback"], [])
    assert scores(told) == scores(usual)
    assert cabin.detect(voice, playback="speech", events={"talking": {"enabled": False}}).causes == ["playback"]
    assert cabin.detect(voice, playback="speech", causes={"playback": {"min_level_db": 30}}).causes == []
    assert cabin.detect(voice, playback="off") == usual
    assert cabin.detect(voice, playback="music").causes == ["talking"]


def test_the_driver_is_not_blamed_for_a_cut_in_the_cars_own_voice(cabin):
    beginnings = [clip("talking")[:end] for end in range(16_000, 48_000, 500)]
    cut = [samples for samples in beginnings if {"cut_end", "talking"} <= set(cabin.detect(samples).causes)]
    assert {cabin.detect(samples, playback="speech").causes[0] for samples in cut} == {"playback"}


def test_a_bundle_that_measures_nothing_blames_the_playback_that_it_detects(phone):
    paper = Detector.load("paper")
    for prior, causes in ((1 - 1e-15, ["playback"]), (1e-15, paper.detect(phone).causes)):
        result = paper.detect(phone, playback="music", events={"music": {"prior": prior}})
        assert (result.causes, result.events["music"].detected) == (causes, False)


@pytest.mark.parametrize("playback", ["speech", "music"])
def test_playback_that_is_not_heard_changes_no_cause(cabin, phone, playback):
    assert cabin.detect(phone, playback=playback).causes == ["phone"]
    assert cabin.detect(clip("no_event"), playback=playback).causes == []


def test_language_and_playback_reach_the_daemons_window_and_its_counts(daemon):
    with Client(daemon.socket) as client:
        client.start_audio(language="fr", playback="speech", early=True)
        client.send(clip("talking"))
        result = client.stop()
        assert (result.causes, result.advice, client.notices()) == (["playback"], "baissez le volume", [])
    assert "causes             playback 1\n" in run("status", "--socket", daemon.socket).stdout


def test_the_table_shows_the_snr_and_the_causes_in_the_configured_language(cabin, phone, tmp_path):
    soundfile.write(tmp_path / "command.wav", phone, 16000)
    (tmp_path / "config.toml").write_text('language = "de"')
    table = run("detect", tmp_path / "command.wav", "--config", tmp_path / "config.toml").stdout
    assert table.endswith(f" {cabin.detect(phone).command.snr_db:.1f}  phone: ein Telefon klingelte\n")
