import json
import subprocess
import sys

import pytest
import soxr
from huggingface_hub import hf_hub_download
from support import ROOT, eventually, need, same_scores, scores

from cabinsense import Client
from cabinsense_tools.demo import CLIPS
from cabinsense_tools.local_daemon import local_daemon

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def c_client(tmp_path_factory):
    need("cc", packages="gcc")
    program = tmp_path_factory.mktemp("c") / "push_to_talk"
    warnings = ["-std=c99", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *warnings, "-o", program, EXAMPLES / "push_to_talk.c"], check=True)

    def call(*arguments, pcm=b""):
        done = subprocess.run([program, *arguments], input=pcm, capture_output=True)
        return done.returncode, json.loads(done.stdout)["data"], done.stderr.decode()

    return call


def test_the_c_client_streams_its_own_audio_and_prints_the_causes(c_client, daemon, cabin, phone):
    samples = soxr.resample(phone, 16000, 48000)
    status, result, shown = c_client(daemon.socket, "-", "48000", pcm=samples.tobytes())
    assert scores(result) == same_scores(cabin.detect(samples, 48000))
    assert (status, shown) == (0, f"causes: {' '.join(result['causes'])}\n")
    assert "phone" in shown


def test_the_c_client_fails_when_there_is_no_answer(c_client, daemon, phone):
    status, error, _ = c_client(daemon.socket, "-", "100", pcm=phone.tobytes())
    assert (status, error["code"]) == (1, "bad_audio")
    status, result, _ = c_client(daemon.socket, "0")
    assert (status, result["status"]) == (1, "no_microphone")


def test_the_c_client_backdates_a_window(c_client, microphone, phone, tmp_path):
    (tmp_path / "config.toml").write_text("microphone.pre_roll = 5")
    with local_daemon("--config", tmp_path / "config.toml", env=microphone.env) as daemon:
        with Client(daemon.socket) as client:
            eventually(lambda: client.status().microphone == "open")
        microphone.play(phone)
        _, result, _ = c_client(daemon.socket, "0.2", "3")
        assert (result["events"]["phone"]["detected"], result["flags"]) == (True, [])
        assert result["duration"] == pytest.approx(3.2, abs=0.3)
        assert c_client(daemon.socket, "0", "8")[1]["flags"] == ["audio_lost"]


def test_beside_whisper_the_car_speaks_only_when_recognition_fails(daemon):
    try:
        hf_hub_download("openai/whisper-tiny", "config.json")
    except OSError:
        pytest.skip("needs the Hugging Face Hub")
    example = [sys.executable, EXAMPLES / "whisper_dialog.py", daemon.socket]
    shown = subprocess.check_output([*example, CLIPS / "siren.opus", CLIPS / "talking.opus"], text=True)
    _, understood, _, failed = shown.splitlines()
    assert understood == "   do: navigate to the nearest charging station"
    assert "because someone else was talking. Please speak when" in failed
