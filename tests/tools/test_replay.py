import csv
import json
import os
import time

import numpy as np
import pytest
import soundfile
import soxr
from support import clip, run, run_json, same_scores, scores

from cabinsense_tools.files.audio import read_samples
from cabinsense_tools.local_daemon import local_daemon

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


@pytest.mark.parametrize("channel", [0, 1])
def test_replay_and_the_daemon_score_the_chosen_channel_as_detect_does(tmp_path, samples, cabin, daemon, channel):
    stereo = np.stack([samples[::-1], samples], axis=1)
    soundfile.write(drive := tmp_path / "drive.wav", stereo, RATE)
    drive.with_suffix(".csv").write_text(LOG)
    replayed = run_json("replay", drive, "--channel", channel)
    served = run_json("replay", drive, "--channel", channel, "--socket", daemon.socket)
    for (start, end), local, remote in zip(SPANS, replayed, served, strict=True):
        window = stereo[round(start * RATE) : round(end * RATE)]
        expected = cabin.detect(window[:, channel], RATE)
        for result in (local, remote):
            assert scores(result) == same_scores(expected)
            assert (result["start"], result["end"], result["duration"]) == (start, end, expected.duration)
            assert (result["causes"], result["explanation"]) == (expected.causes, expected.explanation)


def test_with_a_socket_the_daemons_bundle_decides(drive):
    with local_daemon("--no-microphone", "--model", "paper") as daemon:
        served = run_json("replay", drive, "--socket", daemon.socket)
    for result, expected in zip(served, run_json("replay", drive, "--model", "paper"), strict=True):
        assert (result["model"], scores(result)) == ("paper", same_scores(expected))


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
    assert labels.read_text().splitlines()[2] == "4.123450\t7.900000\tdetected: phone | events=talking"
    unlabelled = [result | {"log": {}} for result in run_json("replay", drive)]
    assert run_json("replay", drive, "--windows", labels) == unlabelled


def test_audacitys_labels_carry_the_logs_columns_and_still_become_the_truth(drive, tmp_path):
    (log := tmp_path / "speeds.csv").write_text("start,end,speed\n4.12345,7.9,80\n")
    run("replay", drive, "--windows", log, "--format", "audacity", "--out", labels := tmp_path / "labels.txt")
    assert labels.read_text() == "4.123450\t7.900000\tdetected: phone | speed=80\n"
    labels.write_text(labels.read_text().replace("detected: phone", "music"))
    assert [
        row["events"]
        for row in csv.DictReader(run("replay", drive, "--windows", labels, "--format", "csv").stdout.splitlines())
    ] == ["music"]


def test_no_output_overwrites_an_input(drive, tmp_path):
    os.link(drive, tmp_path / "link.html")
    for option, path in (("--out", drive.with_suffix(".csv")), ("--report", tmp_path / "link.html")):
        assert "is an input" in run("replay", drive, option, path, status=1).stderr
    assert drive.with_suffix(".csv").read_text() == LOG


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_logs_other_columns_reach_the_outputs(drive):
    drive.with_suffix(".csv").write_text("start,end,Recognised,outside,flags,=sum\n4,8,no,-3.5,mine,=1+1\n")
    expected = {"recognised": "no", "outside": "-3.5", "log_flags": "mine", "sum": "=1+1"}
    assert run_json("replay", drive)[0]["log"] == expected
    assert "recognised=no, outside=-3.5" in run("replay", drive).stdout
    (row,) = csv.DictReader(run("replay", drive, "--format", "csv").stdout.splitlines())
    assert {column: row[column] for column in expected} == expected | {"sum": "'=1+1"}


def test_a_rerun_keeps_the_labels_and_adds_the_new_windows(drive, tmp_path):
    log, key = drive.with_suffix(".csv"), tmp_path / "labels.csv"
    log.write_text("start,end,events\n0,4,\n4.12345,8,music\n8,12,\n")
    run(*(command := ["replay", drive, "--format", "csv", "--out", key]))
    rows = [row | {"my notes": "", "unused": ""} for row in read_rows(key)]
    rows[1] |= {"events": "Phone", "speaker": "ann", "my notes": 'loud; "very"', "detected": "stale"}
    rows[2] |= {"events": "dog", "start": "8,000", "end": "12,0"}
    with key.open("w") as file:  # as a spreadsheet might save it
        csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in reversed(rows))])

    log.write_text("start,end,events\n0,4,\n4.12345,8,music\n20,24,siren\n")
    assert "has 1 new windows" in run(*command).stderr
    rows = read_rows(key)
    assert [(float(row["start"]), row["events"], row["speaker"], row["my_notes"], row["unused"]) for row in rows] == [
        (0, "", "", "", ""),
        (4.12345, "phone", "ann", 'loud; "very"', ""),
        (20, "siren", "", "", ""),
        (8, "dog", "", "", ""),
    ]
    assert rows[1]["detected"] == "phone"
    run(*command)
    assert read_rows(key) == rows
    run("replay", tmp_path / "typo.wav", "--format", "csv", "--out", key, status=1)
    assert sorted(map(str, read_rows(key))) == sorted(map(str, rows))


@pytest.mark.parametrize(
    "content",
    ["my notes\n", "path,start,end,events\ndrive.wav,soon,4,phone\n"],
)
def test_a_file_that_cannot_be_carried_over_is_left_alone(drive, tmp_path, content):
    (key := tmp_path / "labels.csv").write_text(content)
    assert "left as it is" in run("replay", drive, "--format", "csv", "--out", key, status=1).stderr
    assert key.read_text() == content


@pytest.mark.parametrize(("title", "remark"), [("Monday's drive\n", ""), ("", "check this"), ("", "")])
def test_text_outside_the_keys_columns_survives_in_a_copy(drive, tmp_path, title, remark):
    content = f"{title}path,start,end,events,,\ndrive.wav,3,9,phone,{remark},\n"
    (key := tmp_path / "labels.csv").write_text(content)
    run("replay", drive, "--format", "csv", "--out", key)
    assert [row["events"] for row in read_rows(key)] == ["no_event", "phone", "talking", "siren"]
    assert [copy.read_text() for copy in tmp_path.glob("*.bak")] == ([content] if title or remark else [])


def test_a_persons_columns_in_a_key_of_0_2_are_not_taken_for_the_detectors(drive, tmp_path):
    header = "path,start,end,events,speaker,id,detected,explanation,flags,score_phone,score_asr,causes"
    (key := tmp_path / "labels.csv").write_text(f"{header}\ndrive.wav,3,9,phone,,,music,,,-99,0.4,my guess\n")
    for _ in range(2):
        run("replay", drive, "--format", "csv", "--out", key)
        row = read_rows(key)[1]
        assert (row["events"], row["log_score_asr"], row["log_causes"]) == ("phone", "0.4", "my guess")
        assert (row["detected"], float(row["score_phone"]) > 0) == ("phone", True)


def test_a_misspelt_truth_is_named_and_is_no_false_alarm(drive, tmp_path):
    drive.with_suffix(".csv").write_text("start,end,events\n4,8,fone\n4,7.9,no_event\n4,7.8,fone+siren\n")
    outcome = run("replay", drive, "--results", tmp_path / "results")
    assert '"fone" is none of' in outcome.stderr
    events = json.loads((tmp_path / "results" / "summary.json").read_text())["events"]
    assert events["phone"] == {"detected": 3, "true": 0, "misses": 0, "false_alarms": 1}
    assert events["siren"]["misses"] == 1
