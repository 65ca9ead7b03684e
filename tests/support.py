import json
import shutil
import socket
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner
from scipy.signal import fftconvolve

from cabinsense_tools.cli import main
from cabinsense_tools.demo import CLIPS

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SPEECH = ROOT / "tests" / "speech"
FORMAT = {"rate": 16000, "width": 2, "channels": 1}


def clip(name):
    return soundfile.read(CLIPS / f"{name}.opus", dtype="int16")[0]


def loudspeakers(length, delay=0.12):
    """A voice as the car plays it, and as its microphone hears that: distorted, late and reverberant."""
    voice, rate = soundfile.read(SPEECH / "ljspeech-1.opus")
    voice = np.resize(soxr.resample(voice / np.abs(voice).max(), rate, 16000), length + 8000)
    room = np.random.default_rng(0).normal(0, 0.08, 1200) * np.exp(-np.arange(1200) / 200)
    room[0] = 1
    echo = fftconvolve(np.tanh(2 * voice), room)[8000 - round(delay * 16000) :][:length]
    return voice[8000:] / 2, echo / 10


def with_playback(name, gain=1):
    """A clip with playback that is `gain` times as loud, and the reference in the second channel."""
    own = clip(name) / 32768
    reference, echo = loudspeakers(len(own))
    microphone = (own + gain * echo * own.std() / echo.std()) / 2
    return np.round(np.stack([microphone, reference], axis=1) * 32767).astype(np.int16)


def scores(result):
    events = result["events"] if isinstance(result, dict) else result.model_dump()["events"]
    assert events
    return {name: event["score"] for name, event in events.items()}


def same_scores(result):
    return pytest.approx(scores(result), abs=1e-3)


def run(*arguments, status=0):
    outcome = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


def run_json(*arguments, status=0):
    return [json.loads(line) for line in run(*arguments, "--json", status=status).stdout.splitlines()]


def need(*programs, packages):
    if not all(map(shutil.which, programs)):
        pytest.skip(f"needs Debian's {packages}")


def eventually(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


class RawClient:
    """Speaks the protocol with nothing but lines of JSON, and is free to break it."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(15)
        self.socket.connect(str(path))
        self.lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lines.close()
        self.socket.close()

    def say(self, kind, payload=b"", **data):
        header = {"type": kind, "data": data, "payload_length": len(payload)}
        self.socket.sendall(json.dumps(header).encode() + b"\n" + payload)

    def expect(self, kind):
        reply = json.loads(self.lines.readline())
        assert reply["type"] == kind, reply
        return reply["data"]

    def is_closed(self):
        try:
            return self.lines.readline() == b""
        except ConnectionResetError:
            return True
