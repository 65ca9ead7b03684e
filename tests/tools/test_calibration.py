import sys

import numpy as np
import pytest
from support import run, run_json, scores

from cabinsense.bundle.manifest import CalibrationSettings
from cabinsense.bundle.reading import read_bundle
from cabinsense.pipeline.scoring import Calibrator
from cabinsense_tools.calibration.dataset import ScoredDataset, folds
from cabinsense_tools.calibration.logistic import fit_calibration, own_base_scores
from cabinsense_tools.files.keys import Entry, read_key
from cabinsense_tools.training.recipe import RECIPES


def test_calibration_settings_spare_plain_windows_and_free_the_other_margins():
    truth = np.tile(np.eye(3, dtype=bool), (50, 1))
    outputs = 1.5 * truth + np.random.default_rng(0).normal(size=truth.shape)
    plain, wary, free = (
        fit_calibration(outputs, truth, ["music", "phone", "no_event"], own_base_scores(3, 3), settings=settings)
        for settings in (
            CalibrationSettings(),
            CalibrationSettings(no_event_weight=4),
            CalibrationSettings(cross_target_scale=2),
        )
    )
    usual, lower = (Calibrator(calibration)(outputs)[truth[:, 2], :2].mean() for calibration in (plain, wary))
    assert lower < usual - 0.1
    assert free.matrix[0][1] < plain.matrix[0][1] < 0


def test_a_siren_counts_against_the_events_that_it_resembles():
    targets, truth = ["music", "phone", "siren", "no_event"], np.tile(np.eye(4, dtype=bool), (100, 1))
    outputs = 3 * truth + np.random.default_rng(0).normal(size=truth.shape)
    outputs[truth[:, 2], 0] += 3  # the margin of music is as high for a siren as for music
    ignoring_sirens = np.ones_like(truth)
    ignoring_sirens[truth[:, 2], 0] = False

    def sirens_called_music(judged):
        calibration = fit_calibration(
            outputs, truth, targets, own_base_scores(4, 4), CalibrationSettings(), judged=judged
        )
        return (Calibrator(calibration)(outputs)[truth[:, 2], 0] > 0).mean()

    assert sirens_called_music(None) < sirens_called_music(ignoring_sirens) / 2


def test_a_key_that_never_names_an_event_says_nothing_about_it():
    labels = [("a", "barking"), ("a", "no_event"), ("b", "no_event")]
    dataset = ScoredDataset([Entry(folder, "", events={event}) for folder, event in labels], [], None)
    assert dataset.judged(["barking", "no_event"]).tolist() == [[True, True], [True, True], [False, True]]


def test_folds_keep_speakers_and_recordings_apart():
    rng = np.random.default_rng(0)
    sounds = ["+".join(f"r{n}" for n in rng.integers(40, size=rng.integers(3))) for _ in range(300)]
    entries = [Entry(None, "", cells={"speaker": f"s{rng.integers(12)}", "recordings": names}) for names in sounds]

    def heard(rows):
        return {name for row in rows for cell in entries[row].cells.values() for name in cell.split("+")} - {""}

    splits = list(folds(entries))
    assert sorted(row for _, tested in splits for row in tested) == list(range(300))
    assert all(len(fitted) > 100 and heard(fitted).isdisjoint(heard(tested)) for fitted, tested in splits)


def test_calibrate_reports_the_causes_that_evaluate_would(keys, tmp_path):
    rows = ["path,events,speaker,cause"]
    for entry in read_key(keys[1]):
        if len(entry.events) == 1 and "dog" not in entry.events:
            (event,) = entry.events
            rows.append(f"{entry.file},{event},{entry.speaker},{event.replace('no_event', 'none')}")
    (key := tmp_path / "key.csv").write_text("\n".join(rows))
    (calibrated,), (evaluated,) = run_json("calibrate", key, "--out", tmp_path / "car"), run_json("evaluate", key)
    for figure in ("right", "wrong", "needless", "confusion"):
        assert calibrated["before"]["field"][figure] == evaluated["field"][figure]
    assert 0 < calibrated["after"]["field"]["right"]["value"] < 1
    assert "needless" in run("calibrate", key, "--out", tmp_path / "again").stdout


def test_calibrate_and_fuse_use_the_bundles_own_calibration_settings(keys, tmp_path):
    offsets = []
    for weight in (1, 8):
        folder = tmp_path / str(weight)
        recipe = f'name = "m"\ncalibration.no_event_weight = {weight}\nback_end = {{ gaussians = 1, relevance = 0 }}'
        (tmp_path / "recipe.toml").write_text(recipe)
        run("train", tmp_path / "recipe.toml", keys[0], "--out", folder / "trained")
        run("fuse", folder / "trained", "--calibration", keys[1], "--out", folder / "fused")
        run("calibrate", keys[1], "--model", folder / "fused", "--out", folder / "car")
        assert read_bundle(folder / "car").manifest.calibration_settings.no_event_weight == weight
        offsets.append(read_bundle(folder / "fused").manifest.calibration.offset)
    assert offsets[0] != pytest.approx(offsets[1], abs=0.01)


def test_a_fusion_runs_all_its_branches(keys, tmp_path):
    for name in ("svm-means", "ubm-ffbe"):
        (recipe := tmp_path / f"{name}.toml").write_text((RECIPES / f"{name}.toml").read_text().replace("256", "8"))
        run("train", recipe, keys[0], "--out", tmp_path / name)
    members = [tmp_path / "svm-means", tmp_path / "ubm-ffbe"]
    run("fuse", *members, "--calibration", keys[1], "--out", tmp_path / "fused")
    *alone, fused = run_json("evaluate", keys[1], *(f"--model={model}" for model in [*members, tmp_path / "fused"]))
    assert fused["cllr"] < min(summary["cllr"] for summary in alone)
    assert (
        "other targets"
        in run("fuse", "cabin", members[0], "--calibration", keys[1], "--out", tmp_path / "x", status=1).stderr
    )


def test_calibrate_adds_an_event_without_torch(keys, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "--add dog" in run("calibrate", keys[0], "--out", tmp_path / "car", status=1).stderr
    (report,) = run_json("calibrate", keys[0], "--out", tmp_path / "car", "--add", "Dog=a dog was barking")
    assert (report["added"], report["untouched"]) == (["dog"], ["music", "coughing", "laughing", "crying", "barking"])
    assert run_json("evaluate", keys[1], "--model", tmp_path / "car")[0]["targets"]["dog"]["cost"] < 0.15
    dogs = [entry.file for entry in read_key(keys[1]) if entry.events == {"dog"}]
    assert "a dog was barking" in run("detect", *dogs, "--model", tmp_path / "car").stdout


def test_calibrate_says_when_nothing_was_gained(keys, tmp_path):
    rows = [f"{e.file},{'+'.join(e.events)},{e.speaker}" for e in read_key(keys[0]) if "dog" not in e.events]
    (key := tmp_path / "key.csv").write_text("\n".join(["path,events,speaker", *rows]))
    assert "refitted the" in run("calibrate", key, "--out", tmp_path / "first").stdout
    outcome = run("calibrate", key, "--out", tmp_path / "second", "--model", tmp_path / "first")
    assert "nothing was gained" in outcome.stdout
    first, second = (
        run_json("detect", keys[1].parent / "000001.wav", "--model", tmp_path / m)[0] for m in ("first", "second")
    )
    assert scores(first) == scores(second)
