import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import soundfile
from support import run, run_json

from cabinsense.errors import CabinsenseError
from cabinsense_tools.files.outputs import replacing, write_text, writing


@pytest.fixture
def desk(tmp_path, monkeypatch, phone):
    monkeypatch.chdir(tmp_path)
    for name in ("a.wav", "b.wav"):
        soundfile.write(name, phone, 16000)


def test_a_rerun_replaces_its_own_output_until_a_person_edits_it(tmp_path):
    write_text(path := tmp_path / "out.txt", "first")
    write_text(path, "second")
    assert path.read_text() == "second"
    path.write_text("second, corrected")
    with pytest.raises(CabinsenseError, match="has been edited"):
        write_text(path, "third")
    assert path.read_text() == "second, corrected"


def test_an_edit_made_during_the_run_is_kept(tmp_path):
    write_text(path := tmp_path / "out.txt", "first")
    with pytest.raises(CabinsenseError, match="has been edited"), writing(path):
        path.write_text("mine")
    assert path.read_text() == "mine"


def test_a_merged_file_stays_the_users(tmp_path):
    (path := tmp_path / "labels.csv").write_text("mine")
    write_text(path, "mine, and more", merged=True)
    with pytest.raises(CabinsenseError, match="choose another output"):
        write_text(path, "something else")
    assert path.read_text() == "mine, and more"


@pytest.mark.parametrize("option", ["--report", "--out"])
def test_a_recording_is_never_replaced(desk, option):
    before = Path("a.wav").read_bytes()
    assert "choose another output" in run("replay", option, "a.wav", "b.wav", status=1).stderr
    assert Path("a.wav").read_bytes() == before


def test_a_failed_run_leaves_the_earlier_results(desk):
    run("replay", "a.wav", "--json", "--out", "w.jsonl")
    earlier = Path("w.jsonl").read_text()
    run("replay", "typo.wav", "--json", "--out", "w.jsonl", status=1)
    run("replay", "typo.wav", "b.wav", "--jobs", 1, "--json", "--out", "w.jsonl", status=1)
    assert Path("w.jsonl").read_text() == earlier != ""
    assert Path("w.partial.jsonl").read_text() == earlier.replace("a.wav", "b.wav")


def test_private_files_and_folders_stay_private(tmp_path):
    (path := tmp_path / "out.txt").touch(0o600)
    (folder := tmp_path / "bundle").mkdir(0o700)
    with writing(path) as file:
        file.write("names")
        assert stat.S_IMODE(Path(file.name).parent.stat().st_mode) == 0o700
    write_text(path, "some names", failed=lambda: True)
    with replacing(folder) as draft:
        draft.mkdir()
    modes = [stat.S_IMODE(made.stat().st_mode) for made in (path, tmp_path / "out.partial.txt", folder)]
    assert modes == [0o600, 0o600, 0o700]


def test_a_pipe_is_written_to_and_a_link_is_followed(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_text)
        write_text(pipe, "results")
    assert (received.result(), pipe.is_fifo()) == ("results", True)
    (link := tmp_path / "link").symlink_to(tmp_path / "target")
    write_text(link, "results")
    assert ((tmp_path / "target").read_text(), link.is_symlink()) == ("results", True)


def test_the_detectors_own_labels_are_not_the_truth(desk):
    run("replay", "a.wav", "--format", "audacity", "--out", "a.txt")
    assert "no window has true events" in run("evaluate", "a.wav", status=1).stderr
    Path("a.txt").write_text(Path("a.txt").read_text() + "0\t2\tphone\n2\t4\tno_event\n")
    assert run_json("evaluate", "a.wav")[0]["windows"] == 2
