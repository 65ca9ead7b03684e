import sys

import numpy as np
import pytest
import soundfile
import torch
from sklearn.svm import LinearSVC
from support import need, run, run_json, scores

from cabinsense import Detector
from cabinsense.bundle.manifest import StatisticsSettings
from cabinsense.errors import CabinsenseError
from cabinsense.pipeline.branch import Head
from cabinsense.pipeline.encoder import Encoder, EncoderStream
from cabinsense.pipeline.scoring import Calibrator
from cabinsense.pipeline.supervector import Supervector
from cabinsense_tools.calibration.logistic import CalibrationSettings, fit_calibration, own_outputs
from cabinsense_tools.files.keys import Entry, read_key
from cabinsense_tools.files.outputs import replacing
from cabinsense_tools.mixing.mixer import Mixer, MixSettings
from cabinsense_tools.mixing.sources import read_sources
from cabinsense_tools.mixing.synthesis import midi
from cabinsense_tools.training import encoder
from cabinsense_tools.training.export_encoder import export_encoder, export_gaussians
from cabinsense_tools.training.fit import fit_head
from cabinsense_tools.training.network import STRIDE
from cabinsense_tools.training.recipe import RECIPES, BackEndRecipe, read_recipe

TINY_ENCODER = """
name = "tiny"
windows = 100
mixing = { wide = true, far_fetched = true, synthetic_clips = 3 }
features = { bands = 32, contrast = true }
back_end = { gaussians = 4, relevance = 4 }
[encoder]
channels = [4, 8]
width = 16
outputs = 4
rounds = 1
finishing_rounds = 1
passes = 2
batches = 2
batch_seconds = 30
"""


@pytest.fixture(scope="module")
def keys(sources, tmp_path_factory):
    """Windows to learn from, and others to test on."""
    folder = tmp_path_factory.mktemp("mixed")
    for seed, count in enumerate((300, 150)):
        run("mix", sources, "--out", folder / str(seed), "--count", count, "--seed", seed, "--cars", 10)
    return folder / "0" / "key.csv", folder / "1" / "key.csv"


def test_mixing_is_seeded_and_labels_what_it_placed(sources, keys, tmp_path):
    run("mix", sources, "--out", tmp_path / "again", "--count", 2, "--cars", 10)
    first, again, other = (
        (folder / "000002.wav").read_bytes() for folder in (keys[0].parent, tmp_path / "again", keys[1].parent)
    )
    assert first == again != other
    assert {event for entry in read_key(keys[0]) for event in entry.events} == {
        "phone",
        "talking",
        "siren",
        "dog",
        "no_event",
    }
    assert "already exists" in run("mix", sources, "--out", tmp_path / "again", status=1).stderr
    mixer = Mixer(read_sources(sources), MixSettings(wide=True, synthetic_clips=2))
    for mixture in map(mixer.mix, range(60)):
        assert 0 < np.abs(mixture.samples).max() <= 1
        assert set(mixture.spans) == set(mixture.stems) & set(mixer.events)
        for event, (start, end) in mixture.spans.items():
            power = mixture.stems[event] ** 2
            assert power[round(start * 16000) : round((end + 0.1) * 16000)].sum() > 0.99 * power.sum() > 0


def test_rendered_music_and_singing_make_sound(sources):
    need("fluidsynth", packages="fluidsynth fluid-soundfont-gm")
    settings = read_recipe("cabin").mixing.model_copy(update={"synthetic_clips": 3})
    one_font = MixSettings.model_validate(settings.model_dump() | {"sound_font": str(settings.sound_font[0])})
    for name, pool in Mixer(read_sources(sources), one_font).synthetic.items():
        assert all(clip.samples().std() > 100 for clip in pool.clips), name
        assert len({clip.samples().tobytes() for clip in pool.clips}) == 3


def test_every_sound_font_is_played(sources, tmp_path, monkeypatch):
    need("fluidsynth", packages="fluidsynth fluid-soundfont-gm")
    fonts, played, render = [tmp_path / f"{name}.sf2" for name in "abc"], set(), midi.render
    for font in fonts:
        font.symlink_to(read_recipe("cabin").mixing.sound_font[0])
    monkeypatch.setattr(midi, "render", lambda *arguments: played.add(arguments[-1]) or render(*arguments))
    for clip in Mixer(read_sources(sources), MixSettings(sound_font=fonts, synthetic_clips=4)).synthetic["song"].clips:
        clip.samples()
    assert played == set(fonts)


def test_missing_sound_fonts_are_all_named_before_any_work(sources, tmp_path):
    settings = MixSettings(sound_font=[tmp_path / "piano.sf2", tmp_path / "organ.sf2"])
    with pytest.raises(CabinsenseError, match=r"piano\.sf2.*organ\.sf2"):
        Mixer(read_sources(sources), settings)


@pytest.mark.parametrize("name", sorted({path.stem for path in RECIPES.glob("*.toml")} - {"cabin"}))
def test_every_recipe_gives_a_bundle_that_beats_chance(name, keys, tmp_path):
    text = (RECIPES / f"{name}.toml").read_text()
    small = "\n".join(line for line in text.splitlines() if not line.startswith("gaussians")) + "\ngaussians = 8"
    (recipe := tmp_path / "recipe.toml").write_text(text if name == "svm-means" else small)
    run("train", recipe, keys[0], "--out", tmp_path / "bundle")
    (summary,) = run_json("evaluate", keys[1], "--model", tmp_path / "bundle")
    assert summary["targets"]["siren"]["eer"] < 0.42
    if read_recipe(name).exclusive:
        found = Detector.load(tmp_path / "bundle").detect(soundfile.read(keys[1].parent / "000001.wav")[0])
        assert sum(event.detected for event in found.events.values()) == 1


def entries(truth, **columns):
    return [
        Entry(None, "", None, {"ab"[int(yes)]}, {c: str(v[row]) for c, v in columns.items()})
        for row, yes in enumerate(truth)
    ]


def test_the_onnx_head_gives_the_trained_svms_scores():
    vectors = np.random.default_rng(0).normal(3, 2, (200, 30)).astype(np.float32)
    truth = vectors[:, 0] + vectors[:, 1] > 7
    scaled = vectors - vectors.mean(axis=0)
    scaled /= np.sqrt((scaled**2).sum(axis=1).mean())
    svm = LinearSVC(class_weight="balanced", dual=True, tol=0.02, random_state=0).fit(scaled, truth)
    head = Head(fit_head(vectors, entries(truth), ["b"], BackEndRecipe()))
    np.testing.assert_allclose(head(vectors)[:, 0], svm.decision_function(scaled), atol=1e-3)


@pytest.mark.parametrize(("normalisation", "tolerance"), [("rank", 0.02), ("polynomial_rank", 0.15)])
def test_rank_normalisation_makes_an_svm_linear_in_the_ranks(normalisation, tolerance):
    vectors = np.random.default_rng(0).gamma(3, size=(2000, 1)).astype(np.float32)
    head = Head(fit_head(vectors, entries(vectors[:, 0] > 3), ["b"], BackEndRecipe(normalisation=normalisation)))
    margins = head(np.sort(vectors, axis=0))[:, 0]
    np.testing.assert_allclose((margins - margins[0]) / np.ptp(margins), np.linspace(0, 1, 2000), atol=tolerance)


def test_nuisance_projection_makes_scores_deaf_to_the_car():
    rng = np.random.default_rng(0)
    cars, truth, direction = rng.integers(8, size=800), rng.random(800) < 0.5, np.float32([1, 1, 0, 0])
    vectors = (rng.normal(0, 0.3, (800, 4)) + np.outer(truth, [1, 0, 1, 0]) + np.outer(cars / 8, direction)).astype("f")
    recipes = BackEndRecipe(), BackEndRecipe(nuisance=["car"], nuisance_rank=1)
    heads = (Head(fit_head(vectors, entries(truth, car=cars), ["b"], recipe)) for recipe in recipes)
    plain, projected = (np.abs(head(vectors + direction) - head(vectors)).max() for head in heads)
    assert projected < plain / 4


def test_calibration_settings_spare_plain_windows_and_free_the_other_margins():
    truth = np.tile(np.eye(3, dtype=bool), (50, 1))
    outputs = 1.5 * truth + np.random.default_rng(0).normal(size=truth.shape)
    plain, wary, free = (
        fit_calibration(outputs, truth, ["music", "phone", "no_event"], own_outputs(3, 3), settings=settings)
        for settings in (CalibrationSettings(), CalibrationSettings(no_event_weight=4), CalibrationSettings(freedom=2))
    )
    usual, lower = (Calibrator(calibration)(outputs)[truth[:, 2], :2].mean() for calibration in (plain, wary))
    assert lower < usual - 0.1
    assert free.matrix[0][1] < plain.matrix[0][1] < 0


def test_the_runtime_mirrors_the_torch_network():
    recipe = read_recipe("cabin")
    network, frames = encoder.build_network(recipe, 6), torch.randn(2, 200, recipe.features.width) * 3
    with torch.no_grad():
        network.encode(frames)  # moves the batch norms from their start
        network.pooling.log_deviations.normal_(0, 0.2)
        network.pooling.logits.normal_()
        hidden = network.eval().encode(frames[:1])
        expected = network.pooling(network.embedding(hidden))[0], network.activity(hidden)[0]
    stream, activity = EncoderStream(Encoder(export_encoder(network), STRIDE)), []
    settings = StatisticsSettings(relevance=recipe.back_end.relevance, kl_scaling=False, occupancy=True)
    supervector = Supervector(export_gaussians(network.pooling), settings)
    for encoded in filter(None, map(stream.push, np.split(frames[0].numpy(), [1, 7, 8, 90]))):
        supervector.add(encoded[0])
        activity.append(encoded[1])
    np.testing.assert_allclose(supervector.vector(), expected[0], atol=1e-3)
    np.testing.assert_allclose(np.concatenate(activity), expected[1], atol=1e-3)


def test_an_interrupted_encoder_resumes_to_the_same_bundle(sources, keys, tmp_path, monkeypatch):
    (recipe := tmp_path / "tiny.toml").write_text(TINY_ENCODER)
    train = ["train", recipe, sources, "--calibration", keys[1], "--out"]
    run(*train, tmp_path / "straight")
    real_step, steps = encoder._step, []

    def interrupted_once(*arguments):
        steps.append(None)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return real_step(*arguments)

    monkeypatch.setattr(encoder, "_step", interrupted_once)
    run(*train, tmp_path / "resumed", status=1)
    assert not (tmp_path / "resumed").exists()
    run(*train, tmp_path / "resumed")
    assert len(steps) == 6 + 4  # only the second round was done again
    assert (tmp_path / "resumed/encoder.onnx").read_bytes() == (tmp_path / "straight/encoder.onnx").read_bytes()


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
    assert (report["added"], report["untouched"]) == (["dog"], ["music", "coughing", "laughing"])
    assert run_json("evaluate", keys[1], "--model", tmp_path / "car")[0]["targets"]["dog"]["cost"] < 0.25
    dogs = [entry.file for entry in read_key(keys[1]) if entry.events == {"dog"}]
    assert "a dog was barking" in run("detect", *dogs, "--model", tmp_path / "car").stdout


def test_calibrate_says_when_nothing_was_gained(keys, tmp_path):
    run("calibrate", keys[0], "--out", tmp_path / "first", "--add", "dog")
    outcome = run("calibrate", keys[0], "--out", tmp_path / "second", "--model", tmp_path / "first")
    assert "nothing was gained" in outcome.stdout
    first, second = (
        run_json("detect", keys[1].parent / "000001.wav", "--model", tmp_path / m)[0] for m in ("first", "second")
    )
    assert scores(first) == scores(second)


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    (page := tmp_path / "page.html").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(page) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(page, "old")]
