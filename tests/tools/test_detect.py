import numpy as np
import soundfile
from support import run, run_json, same_scores, scores


def test_bad_files_get_one_line_each_and_the_rest_are_scored(tmp_path, monkeypatch, cabin, phone):
    monkeypatch.chdir(tmp_path)
    soundfile.write("good.wav", phone, 16000)
    soundfile.write("nan.wav", np.append(phone / 32768, np.nan), 16000, "FLOAT")
    soundfile.write("low.wav", phone, 4000)
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.raw").write_text("not audio at all")
    causes = {"missing.wav": "No such file", "empty.wav": "empty", "text.raw": "cannot be read as audio"}
    causes |= {"nan.wav": "not finite", "low.wav": "rate must be", ".": "directory"}
    errors = run("detect", *causes, "good.wav", status=1).stderr.splitlines()
    for line, (name, cause) in zip(errors, causes.items(), strict=True):
        assert line.startswith(f"error: {name}: ")
        assert cause in line
    (result,) = run_json("detect", *causes, "./good.wav", status=1)
    assert result["id"] == "./good.wav"
    assert scores(result) == same_scores(cabin.detect(phone))


def test_wrong_usage_ends_with_2():
    assert "Missing argument" in run("detect", status=2).stderr
