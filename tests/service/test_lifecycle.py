import asyncio
import os
import resource
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import soundfile
from support import FORMAT, ROOT, RawClient, eventually, need, run, run_json

from cabinsense import AsyncClient, Client
from cabinsense.errors import Refusal
from cabinsense.protocol.async_client import DaemonUnavailable
from cabinsense_tools.local_daemon import local_daemon

SERVE = [sys.executable, "-m", "cabinsense", "serve"]
UNITS = ROOT / "systemd"


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths can be too long for a socket
        yield Path(folder, "socket")


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_socket_is_private_and_no_second_daemon_takes_it(daemon):
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o600
    second = subprocess.run([*SERVE, "--no-microphone", "--socket", daemon.socket], capture_output=True, text=True)
    assert (second.returncode, "another daemon" in second.stderr) == (1, True)
    assert run_json("status", "--socket", daemon.socket)[0]["microphone"] == "off"
    assert "cabin" in run("status", "--socket", daemon.socket).stdout


def test_a_file_in_the_sockets_place_is_left_alone(path):
    path.write_text("mine")
    refused = subprocess.run([*SERVE, "--no-microphone", "--socket", path], capture_output=True, text=True)
    assert (refused.returncode, "not a socket" in refused.stderr, path.read_text()) == (1, True, "mine")


def test_clients_reconnect_to_a_daemon_that_replaces_a_killed_one(path, phone):
    blocking, awaited = Client(path, timeout=60), AsyncClient(path, timeout=60)

    async def window():
        await awaited.start_audio(early=True, events={"phone": {"prior": 0.9}})
        await awaited.send(phone)
        await awaited.ping()
        return [notice.event for notice in await awaited.notices()], (await awaited.stop()).detected

    for _ in range(2):
        with running(*SERVE, "--no-microphone", "--socket", path):
            blocking.start_audio()
            assert asyncio.run(window()) == (["phone"], ["phone"])
        assert path.is_socket()
        with pytest.raises(DaemonUnavailable):
            blocking.stop()
    awaited.close()


def test_clients_time_out_and_recover(daemon):
    with Client(daemon.socket, timeout=0.2) as client:
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(DaemonUnavailable, match="no answer in time"):
                client.ping()
            with pytest.raises(DaemonUnavailable, match="no answer in time"):
                asyncio.run(AsyncClient(daemon.socket, timeout=0.2).ping())
        finally:
            daemon.process.send_signal(signal.SIGCONT)
    with Client(daemon.socket) as client:
        client.start_audio(events={"dog": {}})
        with pytest.raises(Refusal, match="dog"):
            client.stop()
        assert client.describe().model == "cabin"


def test_the_example_dialog_manager_gives_the_reason(daemon, phone, tmp_path):
    soundfile.write(tmp_path / "command.wav", phone, 16000)
    example = [sys.executable, ROOT / "examples" / "dialog_manager.py", daemon.socket, tmp_path / "command.wav"]
    assert "not recognized because a phone was ringing" in subprocess.check_output(example, text=True)


def test_reload_and_termination(tmp_path, phone):
    config = tmp_path / "config.toml"
    config.write_text("")
    with local_daemon("--no-microphone", "--config", config) as daemon, Client(daemon.socket) as client:
        client.start_audio()
        client.send(phone)
        client.ping()
        config.write_text('model = "paper"\nmax_window = 30')
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: client.describe().model == "paper")
        assert client.stop().model == "cabin"

        for bad, cause in (('model = "missing"', "missing"), ("[events.dog]", "dog"), ("max_windw = 1", "max_windw")):
            config.write_text(bad)
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda cause=cause: cause in (client.status().reload_error or ""))
            assert cause in daemon.log.read_text()
            assert (client.describe().model, client.describe().limits.window_seconds) == ("paper", 30)
        config.write_text('model = "paper"')
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: client.status().reload_error is None)

        with RawClient(daemon.socket) as raw:
            raw.say("audio-start", **FORMAT)
            raw.say("ping")
            raw.expect("pong")
            daemon.process.terminate()
            assert raw.expect("result")["status"] == "cancelled"
        assert (daemon.process.wait(), daemon.socket.exists()) == (0, False)


def test_it_starts_with_nowhere_to_write():
    nowhere = {"HOME": "/dev/null/home", "PYTHONDONTWRITEBYTECODE": "1"}
    with local_daemon("--no-microphone", env=nowhere) as daemon, Client(daemon.socket) as client:
        assert client.describe().model == "cabin"


def test_after_warmup_the_daemon_runs_without_the_compiler(tmp_path, phone):
    env = os.environ | {"CABINSENSE_CACHE": str(tmp_path), "PATH": ""}  # no C compiler and no linker either
    subprocess.run([sys.executable, "-m", "cabinsense", "warmup"], env=env, check=True)
    (warmed,) = tmp_path.iterdir()
    built = warmed.stat().st_mtime_ns
    with local_daemon("--no-microphone", env=env) as started, Client(started.socket) as client:
        for rate, channels in ((16_000, 1), (48_000, 2)):
            client.start_audio(rate, channels, early=True)
            client.send(phone.tobytes())
            assert client.stop().status == "ok"
        mapped = Path(f"/proc/{started.process.pid}/maps").read_text()
    assert (str(warmed) in mapped, "llvmlite" in mapped, warmed.stat().st_mtime_ns) == (True, False, built)


def test_warmup_says_when_it_cannot_write():
    env = os.environ | {"CABINSENSE_CACHE": "/dev/null/cache"}
    refused = subprocess.run([sys.executable, "-m", "cabinsense", "warmup"], env=env, capture_output=True, text=True)
    assert (refused.returncode, "cannot write" in refused.stderr) == (1, True)


def test_socket_activation_readiness_watchdog_and_a_queued_press(path, microphone, phone):
    need("systemd-socket-activate", packages="systemd")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"{path}.notify")
        manager.settimeout(60)
        env = microphone.env | {"NOTIFY_SOCKET": f"{path}.notify", "WATCHDOG_USEC": "600000"}
        passed = [f"--setenv={name}" for name in env]
        with running("systemd-socket-activate", "--listen", path, *passed, *SERVE, env=env):
            eventually(path.exists)
            with RawClient(path) as client:
                client.say("window-start")
                assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
                microphone.play(phone[:16_000])
                client.say("window-stop")
                result = client.expect("result")
                assert (result["status"], result["flags"]) == ("ok", ["audio_lost"])


@pytest.mark.parametrize(
    "drop_in", [None, *sorted(set((UNITS / "drop-ins").glob("*.conf")) - {UNITS / "drop-ins/asound.conf"})]
)
def test_the_units_verify_and_are_hardened(tmp_path, drop_in):
    need("systemd-analyze", packages="systemd")
    shutil.copy(UNITS / "cabinsense.socket", tmp_path)
    service = tmp_path / "cabinsense.service"
    text = (UNITS / service.name).read_text() + (drop_in.read_text() if drop_in else "")
    service.write_text(text.replace("/opt/cabinsense/bin/python", sys.executable))
    for check in (
        ["verify", "--recursive-errors=no", tmp_path / "cabinsense.socket"],
        ["security", "--offline=true", "--threshold=20"],
    ):
        outcome = subprocess.run(["systemd-analyze", *check, service], capture_output=True, text=True)
        assert (outcome.returncode, "cabinsense" in outcome.stderr) == (0, False), outcome.stdout + outcome.stderr


def test_the_sound_module_is_loaded_before_systemd_looks_up_its_devices():
    lines = set((UNITS / "cabinsense.service").read_text().splitlines())
    assert {"DeviceAllow=char-alsa rw", "Wants=modprobe@snd.service", "After=modprobe@snd.service"} <= lines


def test_at_the_descriptor_limit_it_logs_one_line_and_serves_the_rest_later():
    with local_daemon("--no-microphone") as daemon, Client(daemon.socket) as first, ExitStack() as stack:
        first.ping()
        pid = daemon.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (len(list(Path(f"/proc/{pid}/fd").iterdir())), limits[1]))
        waiting = [stack.enter_context(RawClient(daemon.socket)) for _ in range(5)]
        eventually(lambda: "Too many open files" in daemon.log.read_text())
        time.sleep(0.5)
        first.start_audio()
        assert (first.stop().status, first.status().connections < 6) == ("too_short", True)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        for client in waiting:
            client.say("ping")
            client.expect("pong")
        assert len(daemon.log.read_text().splitlines()) == 2  # the first says where it listens
