import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soxr
from support import RawClient, clip, eventually, need

from cabinsense import Client
from cabinsense_tools.local_daemon import local_daemon

RESULT_SECONDS = 1.0  # the promise: a final message within a second of the release


@contextmanager
def serving(microphone, *options, env=None):
    with local_daemon(*options, env=env or microphone.env) as daemon, Client(daemon.socket, RESULT_SECONDS) as client:
        yield daemon, client
        assert "Traceback" not in daemon.log.read_text()


def press(client, **options):
    client.start(**options)
    eventually(lambda: client.status().microphone == "open")


def hears_the_phone(client, microphone):
    eventually(lambda: client.status().microphone != "starting")
    press(client)
    microphone.play(clip("phone")[:24_000])
    return "phone" in client.stop().detected


def test_a_press_a_clip_and_a_release_give_the_files_decisions(microphone, cabin, phone):
    with serving(microphone) as (daemon, client), Client(daemon.socket) as second:
        assert microphone.recorders() == []
        press(client, id="cmd-17")
        second.start()
        assert len(microphone.recorders()) == 1
        microphone.play(phone)
        result, expected = client.stop(), cabin.detect(phone)
        assert (result.id, result.detected, result.explanation) == ("cmd-17", ["phone"], expected.explanation)
        assert result.duration >= 4
        assert second.stop().detected == ["phone"]
        eventually(lambda: microphone.recorders() == [])
        assert client.status().level_db < 0


def test_audio_up_to_the_release_is_scored_and_a_pause_keeps_audio_out(microphone, phone):
    last_moment = np.concatenate([phone[:8000] // 8, np.tile(np.int16([32767, -32768]), 80)])
    with serving(microphone) as (_, client):
        press(client)
        microphone.play(last_moment)
        assert "clipped" in client.stop().flags
        press(client)
        client.pause()
        microphone.play(last_moment)
        time.sleep(0.15)
        client.resume()
        time.sleep(0.4)
        result = client.stop()
        assert (result.status, "clipped" in result.flags) == ("no_signal", False)
        assert result.duration > 1


def test_it_outlives_a_microphone_that_is_late_and_then_killed(sound_server, phone):
    with serving(sound_server) as (_, client):
        client.start()
        time.sleep(0.2)
        assert client.stop().status == "no_microphone"
        assert client.status().microphone == "missing"
        sound_server.start()
        assert hears_the_phone(client, sound_server)

        press(client)
        sound_server.play(phone[:16_000])
        sound_server.kill()
        result = client.stop()
        assert (result.status, result.flags) == ("ok", ["audio_lost"])
        sound_server.start()
        assert hears_the_phone(client, sound_server)


def test_it_outlives_a_frozen_sound_server(microphone, phone):
    with serving(microphone) as (_, client):
        press(client)
        microphone.play(phone[:16_000])
        microphone.process.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        assert client.stop().flags == ["audio_lost"]
        client.start()
        client.ping()
        assert client.stop().status == "no_microphone"
        microphone.process.send_signal(signal.SIGCONT)
        assert hears_the_phone(client, microphone)


def test_a_killed_capture_process_and_a_slow_open_are_flagged(microphone, phone):
    with serving(microphone) as (daemon, client):
        microphone.process.send_signal(signal.SIGSTOP)
        client.start()
        time.sleep(0.2)
        microphone.process.send_signal(signal.SIGCONT)
        microphone.play(phone[:16_000])
        result = client.stop()
        assert (result.status, result.flags) == ("ok", ["audio_lost"])

        press(client)
        pid = daemon.process.pid
        subprocess.run(["kill", "-KILL", Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()], check=True)
        microphone.play(phone[:32_000])
        result = client.stop()
        assert (result.status, result.flags) == ("ok", ["audio_lost"])


def test_pre_roll_hears_what_came_before_the_press_and_loses_nothing(microphone, phone, tmp_path):
    (tmp_path / "config.toml").write_text("[microphone]\npre_roll = 2\n")
    with serving(microphone, "--config", tmp_path / "config.toml") as (_, client):
        eventually(lambda: client.status().microphone == "open")
        microphone.play(phone[:40_000])
        client.start()
        result = client.stop()
        assert (result.detected, result.flags) == (["phone"], [])
        assert result.duration == pytest.approx(2, abs=0.2)
        client.start(age=1, pre_roll=0)
        result = client.stop()
        assert (result.duration, result.flags) == (pytest.approx(1, abs=0.2), [])
        client.start(age=4)
        assert client.stop().flags == ["audio_lost"]


@pytest.fixture
def card(sound_server):
    """A 48 kHz stereo card, as "default" and as "console". "source" and "console_loopback" are other inputs."""
    need("cc", packages="gcc libasound2-dev")
    plugin = sound_server.folder / "fixed_card.so"
    source = Path(__file__).with_name("fixed_card.c")
    options = ["-shared", "-fPIC", "-DPIC", f'-DFOLDER="{sound_server.folder}"']
    if subprocess.run(["cc", *options, "-o", plugin, source, "-lasound"]).returncode:
        pytest.skip("needs Debian's libasound2-dev")
    pulse = sound_server.alsa.read_text()
    lines = [pulse.replace("!default", name) for name in ("source", "console_loopback")]
    lines += [f'pcm_type.fixed_card {{ lib "{plugin}" }}']
    lines += [f"pcm.{name} {{ type fixed_card }}" for name in ("default", "console")]
    sound_server.alsa.write_text("\n".join(lines))
    sound_server.start(48000, 2)
    return sound_server


def status_and_device_of_a_press(client, card, phone):
    client.start()
    card.play(phone[:16_000])
    return client.stop().status, client.status().microphone_device


@pytest.mark.parametrize("name", ["default", "console"])
def test_a_card_that_is_busy_or_absent_for_a_press_is_not_exchanged_for_another(card, phone, name):
    with serving(card, *([] if name == "default" else ["--device", name])) as (_, client):
        eventually(lambda: client.status().microphone == "closed")
        assert status_and_device_of_a_press(client, card, phone) == ("ok", name)
        for condition, status in (("busy", "microphone_busy"), ("absent", "no_microphone")):
            (card.folder / condition).touch()
            assert status_and_device_of_a_press(client, card, phone) == (status, name)
            (card.folder / condition).unlink()
            assert status_and_device_of_a_press(client, card, phone) == ("ok", name)


@pytest.mark.parametrize(("condition", "status"), [("busy", "microphone_busy"), ("absent", "no_microphone")])
def test_a_default_card_that_is_away_at_the_start_is_waited_for(card, phone, condition, status):
    (card.folder / condition).touch()
    with serving(card) as (_, client):
        eventually(lambda: client.status().microphone == "closed")
        assert status_and_device_of_a_press(client, card, phone) == (status, None)
        (card.folder / condition).unlink()
        assert status_and_device_of_a_press(client, card, phone) == ("ok", "default")


def test_a_stereo_microphone_behind_a_plugin_is_heard_by_its_first_channel(sound_server, phone):
    sound_server.start(16000, 2)
    with serving(sound_server) as (_, client):
        press(client)
        sound_server.play(np.stack([phone, -phone], 1)[:40_000])  # their average is silence
        assert "phone" in client.stop().detected


@pytest.mark.parametrize("pre_roll", [0, 2])
def test_a_channel_that_is_not_open_gets_an_error_and_a_result(microphone, phone, tmp_path, pre_roll):
    (tmp_path / "config.toml").write_text(f"microphone.pre_roll = {pre_roll}")
    with serving(microphone, "--config", tmp_path / "config.toml") as (daemon, client), RawClient(daemon.socket) as raw:
        eventually(lambda: client.status().microphone in ("open", "closed"))
        microphone.play(phone[:16_000])
        raw.say("window-start", channel=5, id="x")
        error = raw.expect("error")
        assert (error["code"], error["id"], "no channel 5" in error["text"]) == ("bad_audio", "x", True)
        assert raw.expect("result")["status"] == "no_microphone"
        raw.say("window-stop")
        raw.say("window-start")
        microphone.play(phone[:16_000])
        raw.say("window-stop", speech=[300, 900])
        assert "speech" in raw.expect("error")["text"]
        assert raw.expect("result")["status"] == "ok"


def test_a_48_khz_stereo_card_by_name_and_channel_beside_another_recorder(card, phone, tmp_path):
    stereo = soxr.resample(np.stack([clip("siren"), phone], 1)[:40_000], 16000, 48000)
    recorder = ["parec", "--device=cabin.monitor", "--latency-msec=50", "--rate=48000"]
    with (
        (tmp_path / "other.raw").open("wb") as other,
        subprocess.Popen(recorder, env=card.env, stdout=other) as recogniser,
        serving(card, "--device", "DEFA", "--channel", "1") as (_, client),
    ):
        try:
            press(client)
            assert len(card.recorders()) == 2
            assert [line.split("\t")[-1] for line in card.recorders()] == ["s16le 2ch 48000Hz"] * 2
            card.play(stereo, 48000)
            assert client.stop().detected == ["phone"]
        finally:
            recogniser.terminate()
    assert np.fromfile(tmp_path / "other.raw", np.int16).any()


def test_devices_and_listen(microphone, phone):
    command = [sys.executable, "-m", "cabinsense"]
    listed = subprocess.check_output([*command, "devices", "--json"], env=microphone.env)
    assert "default" in [json.loads(line)["name"] for line in listed.splitlines()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        serving(microphone) as (daemon, client),
        subprocess.Popen([*command, "listen", "--socket", daemon.socket], **pipes) as listen,
    ):
        print(file=listen.stdin, flush=True)
        eventually(lambda: client.status().microphone == "open")
        microphone.play(phone[:40_000])
        shown = listen.communicate("\n")[0]
    assert all(text in shown for text in ("level [#", "laughing", "a phone was ringing"))


def test_a_wrong_device_name_lists_the_right_ones(microphone):
    with serving(microphone, "--device", "console") as (_, client):
        client.start()
        error = eventually(lambda: client.status().microphone_error)
        assert client.stop().status == "no_microphone"
    assert 'no input device matches "console"; found "default"' in error


def test_without_portaudio_everything_but_capture_works(tmp_path, phone):
    # What sounddevice finds on a machine that lacks the library.
    (tmp_path / "sitecustomize.py").write_text("import ctypes.util\nctypes.util.find_library = lambda name: None\n")
    with serving(None, env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}) as (_, client):
        assert "libportaudio2" in eventually(lambda: client.status().microphone_error)
        client.start()
        assert client.stop().status == "no_microphone"
        client.start_audio()
        client.send(phone)
        assert client.stop().detected == ["phone"]
