import random
import tracemalloc
from datetime import datetime, timedelta

import can
import numpy as np
import pytest
import soundfile
from support import SPEECH, run, run_json

from cabinsense.errors import CabinsenseError
from cabinsense_tools.files.audio import read_mono
from cabinsense_tools.files.logs import read_log
from cabinsense_tools.files.options import InputOptions
from cabinsense_tools.files.times import parse_time

DBC = """VERSION ""
BU_: Car
BO_ 256 Wheel: 1 Car
 SG_ PTT : 0|2@1+ (1,0) [0|3] "" Car
 SG_ Counter : 4|4@1+ (1,0) [0|15] "" Car
BO_ 2147484160 Motion: 3 Car
 SG_ VehicleSpeed : 0|16@1+ (0.01,0) [0|655] "km/h" Car
 SG_ Counter : 16|4@1+ (1,0) [0|15] "" Car
BO_ 768 Dialog: 1 Car
 SG_ Recognised : 0|1@1+ (1,0) [0|1] "" Car
VAL_ 256 PTT 0 "Idle" 1 "Voice" 3 "SNA" ;
VAL_ 768 Recognised 0 "no" 1 "yes" ;
"""
# The verdict on a press comes after its release, and the third press never gets one.
CHANGES = [
    (100.0, "PTT", 0),
    (100.0, "VehicleSpeed", 50.5),
    (101.5, "PTT", 1),
    (102.0, "VehicleSpeed", 88),
    (104.25, "PTT", 0),
    (105.0, "Recognised", "no"),
    (162.0, "PTT", 1),
    (165.5, "PTT", 0),
    (166.0, "Recognised", "yes"),
    (170.0, "PTT", 1),
    (171.0, "PTT", 0),
]
WINDOWS = [((1.5, 4.25), "50.5", "no"), ((62, 65.5), "88", "yes"), ((70, 71), "88", None)]


def read(log, **options):
    options = InputOptions(**{"button": "ptt", "clock_offset": 100} | options)
    return [
        str(item)
        if isinstance(item, CabinsenseError)
        else (item.span, item.cells.get("vehiclespeed"), item.cells.get("recognised"))
        for item in read_log(log.with_name("drive.wav"), log, options, [])
    ]


def long_table(folder, changes):
    (log := folder / "bus.csv").write_text("time,signal,value\n" + "".join(f"{t},{s},{v}\n" for t, s, v in changes))
    return log


def frame(time, signal, value, channel=0):
    identifier, data = {
        "PTT": lambda: (256, bytes([value])),
        "VehicleSpeed": lambda: (512, round(value * 100).to_bytes(3, "little")),
        "Recognised": lambda: (768, bytes([value == "yes"])),
        "Unknown": lambda: (5, b""),
    }[signal]()
    extended = signal == "VehicleSpeed"
    return can.Message(time + 1.7e9, identifier, is_extended_id=extended, data=data, channel=channel)


def can_log(path, frames):
    path.with_name("car.dbc").write_text(DBC)
    with can.Logger(path) as writer:
        for message in frames:
            writer.on_message_received(message)
    # An .asc file counts from its first frame.
    return {"dbc": (path.with_name("car.dbc"),), "clock_offset": 0 if ".asc" in path.name else 1.7e9 + 100}


@pytest.mark.parametrize("order", [list, reversed, lambda changes: random.Random(0).sample(changes, len(changes))])
def test_a_long_table_gives_presses_with_their_signals_in_any_order(tmp_path, order):
    assert read(long_table(tmp_path, order(CHANGES))) == WINDOWS


def test_a_verdict_under_another_name_is_still_taken_after_its_press(tmp_path, phone):
    soundfile.write(drive := tmp_path / "drive.wav", phone, 16000)
    log = long_table(tmp_path, [(0, "AsrOk", 1), (1, "PTT", 1), (3, "PTT", 0), (3.5, "AsrOk", 0), (3.6, "Gear", 2)])
    (result,) = run_json("replay", drive, "--windows", log, "--button", "PTT", "--recognised", "AsrOk")
    assert result["log"] == {"asrok": "0"}


def test_a_wide_table_with_iso_times_gives_the_same(tmp_path):
    signals, rows = ["PTT", "VehicleSpeed", "Recognised"], []
    for time, signal, value in CHANGES:
        moment = datetime.fromisoformat("2026-03-01T09:59:00+01:00") + timedelta(seconds=time - 100)
        rows.append(";".join([moment.isoformat(), *(str(value) if name == signal else "" for name in signals)]))
    (log := tmp_path / "bus.csv").write_text("\n".join(["Timestamp;" + ";".join(signals), "[s];;[km/h];", *rows]))
    assert read(log, clock_offset=parse_time("2026-03-01 08:59:00Z")) == WINDOWS


@pytest.mark.parametrize("name", ["bus.asc", "bus.blf", "bus.log", "bus.csv", "bus.log.gz"])
def test_can_logs_give_the_same(tmp_path, name):
    changes = sorted([*CHANGES, (130, "Unknown", 0), (140, "PTT", 3), (141, "PTT", 0)], key=lambda change: change[0])
    options = can_log(log := tmp_path / name, [frame(*change) for change in changes])
    assert read(log, **options) == read(log, **options, button="PTT=voice") == WINDOWS
    assert read(log, **options, signals=("Wheel.Counter",)) == [(span, None, verdict) for span, _, verdict in WINDOWS]
    with pytest.raises(CabinsenseError, match="with --dbc"):
        read(log)


def test_a_can_log_that_is_cut_short_or_holds_two_buses_says_so(tmp_path):
    frames = [frame(*change, channel="can0") for change in CHANGES]
    options = can_log(log := tmp_path / "bus.log", frames)
    log.write_text(log.read_text() + "(1700000180.0) ca")
    error, *windows = read(log, **options)
    assert ("cannot be read past frame 11" in error, windows) == (True, WINDOWS)
    can_log(log, [*frames, frame(180, "PTT", 1, "can1")])
    with pytest.raises(CabinsenseError, match="Wheel is on the channels can0 and can1"):
        read(log, **options)
    assert read(log, **options, can_channel="can0") == WINDOWS


def test_the_buttons_faults_are_named(tmp_path):
    states = [
        (165.5, "released"),
        (101.5, "1"),
        (103, "1E+00"),
        (104.25, "0"),
        (162, "0x1"),
        (170, "on"),
        (171, "half"),
    ]
    log = long_table(tmp_path, [(102, "speed", 88), *((time, "PTT", value) for time, value in states)])
    bad_value, unreleased, *windows = read(log)
    assert [span for span, *_ in windows] == [(1.5, 4.25), (62, 65.5)]
    assert 'line 9: "half" is neither' in bad_value
    assert "line 8: the button is pressed and never released" in unreleased
    for button in (None, "push"):
        with pytest.raises(CabinsenseError, match="--button; the log has ptt, speed"):
            read(log, button=button)


def test_memory_does_not_grow_with_a_logs_length(tmp_path, monkeypatch):
    monkeypatch.setattr("cabinsense_tools.files.sheets._SAMPLE_BYTES", 4096)
    peaks = []
    for count in (2000, 2000, 20_000):  # the first run pays for imports
        log = long_table(tmp_path, [(100 + step / 100, "PTT", int(150 <= step < 425)) for step in range(count)])
        tracemalloc.start()
        assert read(log) == [((1.5, 4.25), None, None)]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_the_clock_offset_is_found_from_speech_or_refused(tmp_path):
    rng = np.random.default_rng(0)
    speech = [read_mono(file)[:40_000] for file in sorted(SPEECH.glob("*.opus"))]
    drive = rng.normal(0, 0.005, 120 * 16000)
    starts = [6, 19, 27, 48, 59, 83, 97, 110]
    for number, start in enumerate([*starts, 37, 70]):  # the last two are talk without a press
        words = speech[number % len(speech)]
        drive[round((start + 0.4) * 16000) :][: len(words)] += words
    soundfile.write(tmp_path / "drive.wav", drive.clip(-1, 1), 16000)

    def replay_arguments(starts):
        changes = [(5000.25 + start + 3.3 * up, "PTT", 1 - up) for start in starts for up in (0, 1)]
        return "replay", tmp_path / "drive.wav", "--windows", long_table(tmp_path, changes), "--clock-offset", "auto"

    found = run_json(*replay_arguments([-300, -41, *starts, 500]))
    assert [result["start"] for result in found] == pytest.approx(starts, abs=0.3)
    assert "try --clock-offset auto" in run(*replay_arguments(starts)[:-2], status=1).stderr
    assert "cannot find the clock offset" in run(*replay_arguments([3, 12, 33, 41, 66, 74, 101]), status=1).stderr
