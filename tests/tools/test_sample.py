import re
import shlex

from support import ROOT, run, run_json


def test_every_command_in_the_replay_guide_runs_on_the_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "replay.md").read_text(), re.DOTALL)
    for line in "".join(blocks).splitlines():
        program, *arguments = shlex.split(line)
        if program == "cd":
            monkeypatch.chdir(*arguments)
        else:
            assert program == "cabinsense"
            run(*arguments)
    assert "chime" in run_json("replay", "drives/city.wav", "--model", "my-car")[0]["events"]


def test_the_samples_bus_log_tells_the_same_as_its_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("sample", "trial")
    from_table = run_json("replay", "trial/drives/city.wav")
    bus = ["--windows", "trial/bus.log", "--dbc", "trial/car.dbc", "--button", "PTT", "--clock-offset", 1000]
    from_bus = run_json("replay", "trial/drives/city.wav", *bus)
    assert len(from_bus) == 30
    for ours, theirs in zip(from_bus, from_table, strict=True):
        assert (ours["start"], ours["end"], ours["events"]) == (theirs["start"], theirs["end"], theirs["events"])
        assert float(ours["log"]["vehiclespeed"]) == float(theirs["log"]["speed"])
    assert "already exists" in run("sample", "trial", status=1).stderr
