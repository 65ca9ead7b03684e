import numpy as np
import pytest
import soundfile
from support import run, run_json, same_scores, scores


def test_bad_files_get_one_line_each_and_the_rest_are_scored(tmp_path, monkeypatch, cabin, phone):
    monkeypatch.chdir(tmp_path)
    soundfile.write("good.wav", phone, 16000)
    soundfile.write("nan.wav", np.append(phone / 32768, np.nan), 16000, "FLOAT")
    soundfile.write("array.wav", np.zeros((9000, 4)), 16000)
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.raw").write_text("not audio at all")
    causes = {"missing.wav": "No such file", "empty.wav": "empty", "text.raw": "cannot be read as audio"}
    causes |= {"nan.wav": "not finite", "array.wav": "choose a channel", ".": "directory"}
    errors = run("detect", *causes, "good.wav", status=1).stderr.splitlines()
    for line, (name, cause) in zip(errors, causes.items(), strict=True):
        assert line.startswith(f"error: {name}: ")
        assert cause in line
    (result,) = run_json("detect", *causes, "./good.wav", status=1)
    assert result["id"] == "./good.wav"
    assert scores(result) == same_scores(cabin.detect(phone))


@pytest.mark.parametrize(
    ("form", "coding", "tolerance"),
    [
        ("WAV", "PCM_24", 1e-3),
        ("WAV", "FLOAT", 1e-3),
        ("RF64", "PCM_16", 1e-3),
        ("FLAC", "PCM_16", 1e-3),
        ("OGG", "OPUS", 2),
    ],
)
def test_formats_agree_as_far_as_their_coding_allows(tmp_path, cabin, phone, form, coding, tolerance):
    soundfile.write(tmp_path / "clip", phone / 32768, 16000, coding, format=form)
    (result,) = run_json("detect", tmp_path / "clip")
    assert scores(result) == pytest.approx(scores(cabin.detect(phone)), abs=tolerance)
    assert result["explanation"] == "a phone was ringing"


@pytest.mark.parametrize(("riff", "data"), [(0, 0), (8, 0), (36, 0), (2**32 - 1, 2**32 - 1), (32_036, 32_000)])
def test_a_wav_whose_recorder_died_is_read_whole_or_refused_for_that_reason(tmp_path, phone, riff, data):
    soundfile.write(path := tmp_path / "cut.wav", phone, 16000)
    content = bytearray(path.read_bytes())
    content[4:8], content[40:44] = riff.to_bytes(4, "little"), data.to_bytes(4, "little")
    path.write_bytes(content)
    if riff in (8, 2**32 - 1):
        assert run_json("detect", path)[0]["duration"] == 4
    else:
        assert "stopped before it wrote the length" in run("detect", path, status=1).stderr


def test_a_chunk_after_the_samples_is_no_fault(tmp_path, phone):
    soundfile.write(path := tmp_path / "tagged.wav", phone, 16000)
    path.write_bytes(path.read_bytes() + b"LIST\4\0\0\0INFO")
    assert run_json("detect", path)[0]["duration"] == 4


def test_wrong_usage_ends_with_2():
    assert "Missing argument" in run("detect", status=2).stderr
