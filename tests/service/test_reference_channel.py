"""The reference channel gives the same answer through every interface."""

import time

import numpy as np
import pytest
import soundfile
from support import eventually, run, run_json, same_scores, scores, with_playback

from cabinsense import CabinsenseError, Client
from cabinsense_tools.local_daemon import local_daemon


@pytest.fixture(scope="module")
def audio():
    return with_playback("phone")


@pytest.fixture(scope="module")
def expected(cabin, audio):
    result = cabin.detect(audio, reference_channel=1)
    assert scores(result) != same_scores(cabin.detect(audio))
    return result


@pytest.fixture
def drive(tmp_path, audio):
    soundfile.write(tmp_path / "drive.wav", audio, 16000)
    (tmp_path / "drive.csv").write_text(f"start,end,events\n0,{len(audio) / 16000},phone\n")
    (tmp_path / "car.toml").write_text("[microphone]\nreference_channel = 1\n")
    return tmp_path / "drive.wav"


def test_files_and_the_socket_give_the_same_answer(daemon, drive, expected):
    option, config = ["--reference-channel", 1], ["--config", drive.with_name("car.toml")]
    for command in (
        ["detect", *option],
        ["detect", *config],
        ["replay", *option],
        ["replay", *config],
        ["replay", *option, "--socket", daemon.socket],
    ):
        (result,) = run_json(*command, drive)
        assert scores(result) == same_scores(expected)
        assert (result["causes"], result["command"]) == (expected.causes, expected.command.model_dump())


def test_evaluate_removes_the_playback(tmp_path, audio, expected):
    soundfile.write(tmp_path / "one.wav", audio, 16000)
    run("evaluate", tmp_path / "one.wav", "--reference-channel", 1, "--out", tmp_path / "out")
    trials = [line.split() for line in (tmp_path / "out" / "cabin.trials").read_text().splitlines()]
    assert {trial[1]: float(trial[-1]) for trial in trials} == same_scores(expected)


def test_a_wrong_reference_is_refused_at_once(daemon, drive):
    assert "no channel 2" in run("replay", drive, "--reference-channel", 2, status=1).stderr
    assert "both the microphone and the reference" in run("detect", drive, "--reference-channel", 0, status=1).stderr
    for channel, cause in ((2, "no channel 2"), (0, "both the microphone")):
        with Client(daemon.socket) as client, pytest.raises(CabinsenseError, match=cause):
            client.start_audio(16000, 2, reference_channel=channel)
            client.stop()


def test_a_two_channel_microphone_gives_the_same_scores(sound_server, cabin, audio):
    """ALSA's file plugin puts the audio in place of the device's, so the window's samples are known exactly."""
    sound_server.start(channels=2)
    looped = np.tile(audio, (8, 1))
    looped.tofile(raw := sound_server.folder / "heard.raw")
    source = sound_server.alsa.read_text().replace("!default", "source")
    device = f'pcm.!default {{ type file slave.pcm "source" file "/dev/null" infile "{raw}" }}'
    sound_server.alsa.write_text(source + device)
    with local_daemon("--reference-channel", "1", env=sound_server.env) as daemon, Client(daemon.socket) as client:
        eventually(lambda: client.status().microphone == "closed")
        client.start(age=1)  # from the very first sample
        eventually(lambda: client.status().microphone == "open")
        time.sleep(3)
        result = client.stop()
    expected = cabin.detect(looped[: round(result.duration * 16000)], reference_channel=1)
    assert scores(result) == same_scores(expected)
    assert result.causes == expected.causes
    assert "playback" in result.causes
