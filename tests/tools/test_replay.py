import csv
import json
import os
import time

import numpy as np
import pytest
import soundfile
import soxr
from distributed import LocalCluster
from support import clip, run, run_json, same_scores, scores

from cabinsense_tools.files.audio import read_samples

EVENTS = ["no_event", "phone", "no_event", "no_event", "no_event", "siren", "no_event"]
RATE = 44100
LOG = "start,end,events\n20.00001,24,siren\n4.12345,7.9,talking\n3,9,\n0.5,3.5,no_event\n"
SPANS = [(0.5, 3.5), (3, 9), (4.12345, 7.9), (20.00001, 24)]


@pytest.fixture(scope="module")
def samples():
    return soxr.resample(np.concatenate([clip(event) for event in EVENTS]), 16000, RATE)


@pytest.fixture
def drive(tmp_path, samples):
    soundfile.write(tmp_path / "drive.wav", np.stack([samples // 3, samples], axis=1), RATE)
    (tmp_path / "drive.csv").write_text(LOG)
    return tmp_path / "drive.wav"


def test_replay_equals_detect_and_the_daemon(drive, samples, cabin, daemon):
    replayed = run_json("replay", drive, "--channel", 1)
    assert [(result["start"], result["end"]) for result in replayed] == SPANS
    assert run_json("replay", drive, "--channel", 1, "--socket", daemon.socket) != run_json("replay", drive)
    for result, served in zip(
        replayed, run_json("replay", drive, "--channel", 1, "--socket", daemon.socket), strict=True
    ):
        expected = cabin.detect(samples[round(result["start"] * RATE) : round(result["end"] * RATE)], RATE)
        assert scores(result) == same_scores(expected)
        assert scores(served) == same_scores(expected)
        assert (result["duration"], result["explanation"]) == (expected.duration, expected.explanation)


def test_windows_of_a_lossy_drive_are_cut_from_its_plain_decoding(tmp_path, cabin):
    soundfile.write(
        path := tmp_path / "drive.opus", np.concatenate([clip(e) for e in EVENTS]), 16000, "OPUS", format="OGG"
    )
    (tmp_path / "drive.txt").write_text("21.5\t24\tlast command\n")
    (result,) = run_json("replay", path)
    assert result["id"] == "last command"
    assert scores(result) == same_scores(cabin.detect(read_samples(path)[0][1_032_000:1_152_000], 48_000))


def test_real_time_takes_as_long_as_the_window(drive, daemon):
    drive.with_suffix(".csv").write_text("start,end\n5,6\n")
    began = time.monotonic()
    assert run_json("replay", drive, "--socket", daemon.socket, "--real-time")[0]["duration"] == 1
    assert time.monotonic() - began >= 1


def test_wrong_windows_are_named_and_the_others_still_run(drive):
    drive.with_suffix(".csv").write_text("start,end\n9,5\n4,8\n27,612.4\n")
    outcome = run("replay", drive, status=1)
    assert "drive.csv line 2: the window ends at 5 s, which is not after" in outcome.stderr
    assert "drive.csv line 4: the window ends at 612.4 s, but drive.wav is 28.0 s long" in outcome.stderr
    assert "a phone was ringing" in outcome.stdout


def test_the_cars_configuration_decides(drive, tmp_path):
    config = tmp_path / "car.toml"
    config.write_text("max_window = 3\n[microphone]\npre_roll = 0.25\n[events.phone]\nenabled = false\n")
    result = run_json("replay", drive, "--config", config)[2]
    assert (result["start"], result["end"], result["flags"]) == (3.87345, 7.12345, ["timed_out"])
    assert (result["events"]["phone"]["score"] > 3, result["events"]["phone"]["detected"]) == (True, False)


def test_without_a_log_it_searches_the_whole_drive(drive):
    drive.with_suffix(".csv").unlink()
    found = run_json("replay", drive)
    for event, moment in (("phone", 5), ("siren", 23)):
        heard = [np.add(span, result["start"]) for result in found for span in result["events"][event]["spans"]]
        assert any(start < moment < end for start, end in heard)
        assert all(start > moment - 4 and end < moment + 5 for start, end in heard)


def test_the_csv_stays_text_and_is_read_back_once_labelled(drive, tmp_path):
    odd = drive.rename(tmp_path / "=cmd.wav")
    (tmp_path / "log.csv").write_text("start,end,speaker\n0,4,@ann\n4,8,\n8,12,\n20,24,\n")
    run("replay", odd, "--windows", tmp_path / "log.csv", "--format", "csv", "--out", sheet := tmp_path / "sheet.csv")
    rows = list(csv.DictReader(sheet.read_text().splitlines()))
    assert (rows[0]["path"], rows[0]["speaker"]) == ("'=cmd.wav", "'@ann")
    assert [(row["events"], row["detected"]) for row in rows[:2]] == [("", "no_event"), ("", "phone")]
    rows[0]["events"], rows[1]["events"] = "no_event", "phone"
    with sheet.open("w") as file:
        csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
    (summary,) = run_json("evaluate", sheet)
    assert (summary["windows"], summary["cavg"]) == (2, 0)
    assert any("blank: 2 windows" in warning for warning in summary["warnings"])


def test_audacitys_labels_round_trip(drive, tmp_path):
    run("replay", drive, "--format", "audacity", "--out", labels := tmp_path / "labels.txt")
    assert labels.read_text().splitlines()[2] == "4.123450\t7.900000\tdetected: phone"
    assert run_json("replay", drive, "--windows", labels) == run_json("replay", drive)


def test_no_output_overwrites_an_input(drive, tmp_path):
    os.link(drive, tmp_path / "link.html")
    for option, path in (("--out", drive.with_suffix(".csv")), ("--report", tmp_path / "link.html")):
        assert "is an input" in run("replay", drive, option, path, status=1).stderr
    assert drive.with_suffix(".csv").read_text() == LOG


def test_the_report_puts_mistakes_first_keeps_names_as_text_and_voices_out(drive, tmp_path):
    odd, page = drive.rename(tmp_path / "<script>.wav"), tmp_path / "page.html"
    odd.with_suffix(".csv").write_text(LOG + "10,12,<img src=x>\n")
    run("replay", odd, "--report", page)
    html = page.read_text()
    assert not any(text in html for text in ("<script", "<img src=x", "<audio", "http:", "https:"))
    assert html.count("data:image/jpeg") == 5
    assert html.index("missed: talking") < html.index("Other windows") < html.index("true: siren")
    run("replay", odd, "--report", page, "--with-audio")
    assert page.read_text().count("<audio") == 5


def test_a_fleet_resumes_compares_and_runs_on_dask(drive, tmp_path):
    (fleet := tmp_path / "fleet").mkdir()
    for name in ("a", "b", "c"):
        os.link(drive, fleet / f"{name}.wav")
        (fleet / f"{name}.csv").write_text(LOG)
    (fleet / "c.csv").write_text("nothing to read")
    results = tmp_path / "results"
    command = ["replay", fleet, "--results", results, "--compare", "paper"]
    assert len(run_json(*command, status=1)) == 8
    kept = {file: file.stat().st_mtime_ns for file in (results / "drives").iterdir()}
    (fleet / "c.csv").write_text(LOG)
    everything = run_json(*command)
    assert (len(kept), len(everything)) == (4, 12)
    assert kept == {file: file.stat().st_mtime_ns for file in kept}

    summary = json.loads((results / "summary.json").read_text())
    assert summary["events"]["talking"] == {"detected": 0, "true": 3, "misses": 3, "false_alarms": 0}
    assert (summary["rates"]["siren"], summary["labelled"]) == (0.25, 9)
    by_paper = run_json("replay", fleet, "--model", "paper", "--jobs", 1)
    differing = [a for a, b in zip(everything, by_paper, strict=True) if a["explanation"] != b["explanation"]]
    assert [difference["start"] for difference in summary["differences"]] == [a["start"] for a in differing] != []

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert run_json("replay", fleet, "--scheduler", cluster.scheduler_address) == everything
