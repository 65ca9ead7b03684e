import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
from distributed import LocalCluster
from support import clip, eventually, run, run_json

from cabinsense.bundle.reading import SHIPPED
from cabinsense.result import Result
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.replay import workers
from cabinsense_tools.replay.causes import CauseCounter

LOG = "start,end,events,recognised\n0,4,talking,yes\n4,8,phone,no\n"


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := Path("fleet")).mkdir()
    for name in "ab":
        soundfile.write(folder / f"{name}.wav", np.concatenate([clip("no_event"), clip("phone")]), 16000)
        (folder / f"{name}.csv").write_text(LOG)
    return folder


def test_a_fleet_resumes_compares_and_is_summarised(fleet):
    (fleet / "b.csv").write_text("nothing to read")
    shutil.copytree(SHIPPED / "cabin", "deaf")
    manifest = json.loads(Path("deaf/manifest.json").read_text())
    manifest["name"] = "deaf"
    next(target for target in manifest["targets"] if target["name"] == "phone")["enabled"] = False
    Path("deaf/manifest.json").write_text(json.dumps(manifest))

    command = ["replay", fleet, "--results", "results", "--compare", "deaf", "--by", "drive", "--jobs", 1]
    assert len(run_json(*command, status=1)) == 2
    kept = {file: file.stat().st_mtime_ns for file in Path("results/drives").iterdir()}
    (fleet / "b.csv").write_text(LOG)
    everything = run_json(*command)
    assert everything == run_json("replay", fleet, "--jobs", 1)
    assert (len(kept), kept) == (2, {file: file.stat().st_mtime_ns for file in kept})

    summary = json.loads(Path("results/summary.json").read_text())
    assert summary["events"]["talking"] == {"detected": 0, "true": 2, "misses": 2, "false_alarms": 0}
    assert (summary["rates"]["phone"], summary["labelled"]) == (0.5, 4)
    assert summary["causes"]["phone"] == {"windows": 2, "share": 0.5, "logged": 2, "failed": 2, "failure_rate": 1}
    assert summary["splits"]["drive"]["fleet/b.wav"]["all"]["failure_rate"] == 0.5
    assert [(one["drive"], one["start"]) for one in summary["differences"]] == [("fleet/a.wav", 4), ("fleet/b.wav", 4)]

    shutil.rmtree(fleet)
    reopened = run_json("replay", "--results", "results")
    assert [(one["events"], one["log"]) for one in reopened] == [(one["events"], one["log"]) for one in everything]


def test_results_stored_by_0_2_open_with_their_events_as_causes(fleet):
    shutil.copytree(Path(__file__).parent / "results_0_2", "results")
    quiet, ringing = run_json("replay", "--results", "results")
    assert (quiet["causes"], ringing["causes"], ringing["log"]) == ([], ["phone"], {"events": "phone", "speed": "80"})
    assert len(run_json("replay", fleet / "a.wav", "--results", "results")) == 2
    assert json.loads(Path("results/summary.json").read_text())["causes"]["all"]["windows"] == 2


def test_dask_workers_find_relative_paths_and_notice_a_replaced_bundle(fleet, tmp_path, monkeypatch):
    monkeypatch.chdir("/")
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        monkeypatch.chdir(tmp_path)
        for name in ("paper", "cabin"):
            shutil.rmtree("mine", ignore_errors=True)
            shutil.copytree(SHIPPED / name, "mine")
            options = ["--model", "mine", "--results", "results", "--scheduler", cluster.scheduler_address]
            assert run_json("replay", fleet, *options) == run_json("replay", fleet, "--model", name, "--jobs", 1)


def test_a_cluster_without_workers_says_so(fleet, monkeypatch):
    monkeypatch.setattr(workers, "NO_WORKERS_SECONDS", 0)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        outcome = run("replay", fleet, "--scheduler", cluster.scheduler_address, status=1)
    assert "error: the cluster has no workers" in outcome.stderr


def test_sigterm_leaves_no_worker_and_no_draft(fleet):
    os.mkfifo("stuck.wav")
    program = "from cabinsense_tools.cli import main; main()"
    arguments = ["replay", "stuck.wav", "--results", "results", "--out", "out/windows.txt"]
    with subprocess.Popen([sys.executable, "-c", program, *arguments]) as process:
        try:
            with Path("stuck.wav").open("wb"):  # returns once the worker reads the drive, which never ends
                children = psutil.Process(process.pid).children()
                assert children
                assert list(Path("out").iterdir())
                process.terminate()
                assert process.wait(60) == 128 + signal.SIGTERM
                eventually(lambda: not any(map(is_running, children)))
        finally:
            process.kill()
    assert list(Path("out").iterdir()) == []


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def count(windows, **options):
    counter = CauseCounter(**options)
    for causes, cells in windows:
        result = Result(status="ok", model="m", duration=2, causes=causes)
        counter.add(Entry(Path(), "a.wav", cells=cells, origin="log line 2"), result)
    return counter


def test_a_window_counts_under_each_of_its_causes():
    counter = count(
        [
            (["phone", "noise"], {"recognized": "No"}),
            (["noise"], {"recognized": "TRUE"}),
            (["noise"], {}),
            ([], {"recognized": "1.0"}),
        ]
    )
    found = [(cause, one.share, one.failure_rate) for cause, one in counter.overall().items()]
    assert found == [("noise", 0.75, 0.5), ("phone", 0.25, 1), ("none", 0.25, 0), ("all", 1, 1 / 3)]
    assert counter.errors() == []


def test_many_numbers_are_split_into_ranges_and_a_few_into_values():
    windows = [([], {"speed": str(speed), "gear": f"{speed // 10}.0"}) for speed in range(5, 125, 10)]
    splits = count([*windows, ([], {})], by=["Speed"]).splits()["speed"]
    assert list(splits) == [*(f"{low} to <{low + 20}" for low in range(0, 120, 20)), ""]
    assert [group["all"].windows for group in splits.values()] == [2] * 6 + [1]
    assert list(count(windows[8:], by=["gear"]).splits()["gear"]) == ["8", "9", "10", "11"]


def test_a_missing_column_and_an_unclear_outcome_are_named():
    errors = count([([], {"asr": "maybe"})], by=["road"], outcome_column="ASR").errors()
    assert [str(error).partition(";")[0] for error in errors] == [
        'no log has a column "road"',
        'log line 2: "maybe" does not say whether the command was recognised',
    ]
