import ctypes.util
import os

import numpy as np
import pytest
import soundfile
from hypothesis import settings
from support import SHARED, SPEECH, clip, need, run
from virtual_microphone import PACKAGES, VirtualMicrophone

from cabinsense import Detector
from cabinsense_tools.local_daemon import local_daemon

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI skips nothing: {report.longrepr}"
    return report


def pytest_collection_modifyitems(config, items):
    """The tests on real recordings are extra: without them, they are not part of the suite, except in CI."""
    if not (SHARED / "data" / "dev" / "key.csv").exists():
        if os.environ.get("CI"):
            raise pytest.UsageError(f"CI runs the accuracy tests, but their data is missing from {SHARED}")
        extra = [item for item in items if item.get_closest_marker("real_audio")]
        config.hook.pytest_deselected(items=extra)
        items[:] = [item for item in items if item not in extra]


@pytest.fixture(scope="session")
def cabin():
    return Detector.load("cabin")


@pytest.fixture(scope="session", params=["cabin", "paper"])
def detector(request):
    return Detector.load(request.param)


@pytest.fixture(scope="session")
def phone():
    return clip("phone")


@pytest.fixture(scope="module")
def daemon():
    with local_daemon("--no-microphone") as running:
        yield running
        assert running.process.poll() is None
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="module")
def strict_daemon(tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "strict.toml"
    config.write_text("max_window = 1\nmax_connections = 3\n")
    with local_daemon("--no-microphone", "--config", config) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture
def sound_server():
    """Not yet started."""
    need("pulseaudio", "paplay", packages=PACKAGES)
    if not ctypes.util.find_library("portaudio"):
        pytest.skip(f"needs Debian's {PACKAGES}")
    with VirtualMicrophone() as server:
        yield server


@pytest.fixture
def microphone(sound_server):
    sound_server.start()
    return sound_server


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """A list of single sounds, all of them the project's own."""
    folder = tmp_path_factory.mktemp("sources")
    rows = ["path,kind,group"]
    for number, file in enumerate(sorted(SPEECH.glob("*.opus"))):
        samples, rate = soundfile.read(file)
        for speed in (0.85, 1, 1.15):
            name = f"{number}-{speed}.wav"
            soundfile.write(folder / name, samples, round(rate * speed))
            rows.append(f"{name},speech,{file.stem.partition('-')[0]}-{speed}")
    for number in range(6):
        time = np.arange(12000) / 16000
        bark = np.sin(2 * np.pi * (300 + 25 * number) * time * (1 - time / 3)) ** 7 * (time % 0.25 < 0.12)
        soundfile.write(folder / f"dog{number}.wav", bark / 2, 16000)
        rows.append(f"dog{number}.wav,dog,dog{number}")
    (folder / "sources.csv").write_text("\n".join(rows))
    return folder / "sources.csv"


@pytest.fixture(scope="session")
def keys(sources, tmp_path_factory):
    """Windows to learn from, and others to test on."""
    folder = tmp_path_factory.mktemp("mixed")
    for seed, count in enumerate((300, 150)):
        run("mix", sources, "--out", folder / str(seed), "--count", count, "--seed", seed, "--cars", 10)
    return folder / "0" / "key.csv", folder / "1" / "key.csv"
