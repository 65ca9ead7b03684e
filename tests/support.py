import json
import shutil
import socket
import time
from pathlib import Path

import pytest
import soundfile
from click.testing import CliRunner

from cabinsense_tools.cli import main
from cabinsense_tools.demo import CLIPS

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SPEECH = ROOT / "tests" / "speech"
FORMAT = {"rate": 16000, "width": 2, "channels": 1}


def clip(name):
    return soundfile.read(CLIPS / f"{name}.opus", dtype="int16")[0]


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
