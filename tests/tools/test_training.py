import numpy as np
import pytest
import soundfile
import torch
import transformers
from sklearn.svm import LinearSVC
from support import ROOT, run, run_json

from cabinsense import Detector
from cabinsense.bundle.manifest import StatisticsSettings
from cabinsense.errors import CabinsenseError
from cabinsense.pipeline.branch import Head
from cabinsense.pipeline.encoder import Encoder, EncoderStream
from cabinsense.pipeline.features import whole_frames
from cabinsense.pipeline.supervector import Supervector
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.files.outputs import replacing
from cabinsense_tools.mixing.mixer import Mixer, MixSettings
from cabinsense_tools.mixing.sources import read_sources
from cabinsense_tools.training import loop
from cabinsense_tools.training.encoder import EncoderTraining
from cabinsense_tools.training.export_encoder import export_encoder, export_gaussians
from cabinsense_tools.training.fit import fit_head
from cabinsense_tools.training.labels import STRIDE
from cabinsense_tools.training.network import Network, Pooling
from cabinsense_tools.training.recipe import RECIPES, BackEndRecipe, Schedule, read_recipe
from cabinsense_tools.training.rehearsal import Rehearsal
from cabinsense_tools.training.warm_start import start_from

TINY_ENCODER = """
name = "tiny"
windows = 100
mixing = { profile = "strong_augmentation", synthetic_clips = 3 }
features = { bands = 32, contrast = true }
back_end = { gaussians = 4, relevance = 4, blend = true, unnamed = true }
refinement = { rounds = 2, batches = 1, passes = 1, batch_seconds = 30, averaged_rounds = [0, 2] }
[encoder]
channels = [4, 8]
width = 16
outputs = 4
rounds = 1
finishing_rounds = 1
passes = 2
pass_gap = 1
batches = 2
batch_seconds = 30
"""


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


def test_a_blend_weighs_both_classifiers_alike_whatever_their_scale():
    vectors = np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32)
    trained = np.array([[0.0, 100.0]]), np.zeros(1)
    head = Head(fit_head(vectors, entries(vectors[:, 0] > 0), ["b"], BackEndRecipe(blend=True), trained))
    origin, first, second = head(np.float32([[0, 0], [1, 0], [0, 1]]))[:, 0]
    assert second - origin == pytest.approx(first - origin, rel=0.1)


def test_nuisance_projection_makes_scores_deaf_to_the_car():
    rng = np.random.default_rng(0)
    cars, truth, direction = rng.integers(8, size=800), rng.random(800) < 0.5, np.float32([1, 1, 0, 0])
    vectors = (rng.normal(0, 0.3, (800, 4)) + np.outer(truth, [1, 0, 1, 0]) + np.outer(cars / 8, direction)).astype("f")
    recipes = BackEndRecipe(), BackEndRecipe(nuisance=["car"], nuisance_rank=1)
    heads = (Head(fit_head(vectors, entries(truth, car=cars), ["b"], recipe)) for recipe in recipes)
    plain, projected = (np.abs(head(vectors + direction) - head(vectors)).max() for head in heads)
    assert projected < plain / 4


def test_a_head_gives_every_target_the_margin_for_a_sound_with_no_name():
    rng, recipe = np.random.default_rng(0), BackEndRecipe(blend=True, rivals=True, unnamed=True)
    vectors, trained = rng.normal(size=(60, 4)).astype("f"), (rng.normal(size=(3, 4)), rng.normal(size=3))
    outputs = Head(fit_head(vectors, entries(vectors[:, 0] > 0), ["a", "b"], recipe, trained))(vectors)
    unnamed = vectors @ trained[0][2] + trained[1][2]
    np.testing.assert_allclose(outputs[:, 2:], np.column_stack([outputs[:, 1], outputs[:, 0], unnamed, unnamed]), 1e-4)


def test_the_runtime_mirrors_the_torch_network():
    recipe = read_recipe("cabin")
    features, torch_frames = recipe.encoder_features, torch.randn(2, 200, recipe.encoder_features.width) * 3
    network, pooling = Network(recipe.encoder, features, 8, 10), Pooling(32, 32, recipe.back_end.relevance)
    with torch.no_grad():
        network(torch_frames)  # moves the batch norms from their start
        pooling.log_deviations.normal_(0, 0.2)
        pooling.logits.normal_()
        expected = network.eval()(torch_frames[0])
        expected_vector = pooling(expected.embedding[None])[0]
    graph = export_encoder(network)
    assert str(ROOT).encode() not in graph
    stream = EncoderStream(Encoder(graph, STRIDE))
    blocks = filter(None, map(stream.push, np.split(torch_frames[0].numpy(), [1, 7, 8, 90])))
    steps, activity, measurements = map(np.concatenate, zip(*blocks, strict=True))
    settings = StatisticsSettings(relevance=recipe.back_end.relevance, kl_scaling=False, occupancy=True)
    (supervector := Supervector(export_gaussians(pooling), settings)).add(steps)
    np.testing.assert_allclose(supervector.vector(), expected_vector, atol=1e-3)
    np.testing.assert_allclose(activity, expected.activity, atol=1e-3)
    np.testing.assert_allclose(measurements[:, :3], expected.speech.sigmoid(), atol=1e-3)
    np.testing.assert_allclose(measurements[:, 3:], expected.powers, rtol=1e-2, atol=1e-6)


@pytest.mark.parametrize(("model", "dilations"), [("cabin-0.2", [1, 2, 4, 8, 16]), ("cabin", None)])
def test_an_encoder_starts_where_a_bundle_left_off(model, dilations, phone):
    recipe, frontend = read_recipe("cabin"), Detector.load(model).model.frontends[0]
    plan = recipe.encoder.model_copy(update={"dilations": dilations or recipe.encoder.dilations})
    samples = (phone[:48_640] / 32768).astype("f")
    frames = torch.from_numpy(whole_frames(recipe.encoder_features, samples))
    network = Network(plan, recipe.encoder_features, 8, 10)
    start_from(model, network, Pooling(32, 32, 4), frames)
    expected = EncoderStream(frontend.encoder).push(whole_frames(frontend.settings.features, samples))[0]
    np.testing.assert_allclose(network(frames).embedding.detach(), expected, atol=1e-2)
    with pytest.raises(CabinsenseError, match="other sizes"):
        narrow = Network(plan.model_copy(update={"width": 64}), recipe.encoder_features, 8, 10)
        start_from(model, narrow, Pooling(32, 32, 4), frames)


def test_a_recipe_of_version_0_2_opens_whole(tmp_path):
    (old := tmp_path / "old.toml").write_text(
        'name = "old"\ncalibration = { freedom = 1, no_event_weight = 2 }\n'
        "mixing = { wide = true, far_fetched = true }\n"
        "features = { bands = 32, contrast = true }\nencoder = { rounds = 2, share_weight = 0.5, other_weight = 0 }"
    )
    recipe = read_recipe(old)
    assert (recipe.calibration.cross_target_scale, recipe.mixing.profile) == (1, "strong_augmentation")
    assert recipe.encoder.loss_weights == {"shares": 0.5, "unnamed": 0}
    assert [MixSettings(wide=wide, far_fetched=False).profile for wide in (True, False)] == ["wide", "plain"]


@pytest.fixture
def tiny_whisper(tmp_path):
    """A Whisper model's folder, with random weights."""
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = transformers.WhisperConfig(encoder_attention_heads=2, decoder_attention_heads=2, **sizes)
    transformers.WhisperModel(config).save_pretrained(tmp_path / "whisper")
    transformers.WhisperFeatureExtractor().save_pretrained(tmp_path / "whisper")
    return tmp_path / "whisper"


def test_each_batch_comes_back_after_the_gap_and_then_leaves_the_disk(tmp_path):
    (folder := tmp_path / "batches").mkdir()
    (folder / "0.pt").write_text("from another recipe")
    schedule = Schedule(rounds=4, batches=2, passes=3, pass_gap=1)
    rehearsal = Rehearsal(lambda number: {"number": np.array(number)}, schedule, folder, is_resumed=False)
    turns = [[int(batch["number"]) for batch in turn] for turn in rehearsal.from_number(0)]
    assert turns == [[0], [1], [2, 0], [3, 1], [4, 2, 0], [5, 3, 1], [6, 4, 2], [7, 5, 3]]
    assert sorted(path.stem for path in folder.iterdir()) == ["4", "5", "6", "7"]


def test_training_ends_with_the_mean_of_the_chosen_rounds(tmp_path):
    def weight(name, averaged_rounds):
        model = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(model.weight)
        schedule = Schedule(rounds=3, batches=2, learning_rate=1, averaged_rounds=averaged_rounds)
        optimisers, batch = [torch.optim.SGD(model.parameters())], {"x": np.ones(1)}
        job = loop.Job("", model, optimisers, schedule, lambda _: batch, lambda b, _: {"": model(b["x"]).sum()}, "")
        loop.run(job, tmp_path / name)
        return model.weight.item()

    first, last = weight("first", [1]), weight("last", [])
    assert last < first < 0
    assert weight("with the start", [0, 3]) == pytest.approx(last / 2)
    assert weight("mean", [1, 3, 3]) == pytest.approx((first + 2 * last) / 3)
    assert weight("mean", [1, 3, 3]) == pytest.approx((first + 2 * last) / 3)  # from the finished checkpoint


@pytest.mark.parametrize(("wanted", "native"), [(True, True), (True, False), (False, True)])
def test_bfloat16_is_used_only_where_it_is_wanted_and_native(wanted, native, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_bf16": native})
    with loop.mixed_precision(Schedule(rounds=1, bfloat16=wanted)):
        assert (torch.eye(2) @ torch.eye(2)).dtype == (torch.bfloat16 if wanted and native else torch.float32)


def test_a_refinement_learns_an_event_as_hard_as_its_emphasis_says(sources, tmp_path):
    def activity_gradients(emphasis):
        (path := tmp_path / "tiny.toml").write_text(TINY_ENCODER.replace("[0, 2] }", f"[], emphasis = {emphasis} }}"))
        recipe = read_recipe(path)
        mixer = Mixer(read_sources(sources), recipe.mixing)
        training = EncoderTraining(recipe, mixer, None)
        batch = {name: torch.tensor(values).float() for name, values in training._batch(0).items()}
        training._losses(recipe.refinement, batch, np.random.default_rng(0))["activity"].backward()
        return dict(zip(mixer.sources.events, training.student.network.activity.bias.grad.tolist(), strict=True))

    even = activity_gradients("{}")
    assert even["talking"] != 0
    assert activity_gradients("{ talking = 3 }") == pytest.approx(even | {"talking": 3 * even["talking"]}, rel=1e-4)
    with pytest.raises(CabinsenseError, match="no event talk; there are phone, talking"):
        activity_gradients("{ talk = 3 }")


def test_an_interrupted_recipe_resumes_to_the_same_bundle(sources, keys, tiny_whisper, tmp_path, monkeypatch):
    teacher = f'[teacher]\nmodel = "{tiny_whisper}"\nrounds = 1\nbatches = 1'
    (recipe := tmp_path / "tiny.toml").write_text(TINY_ENCODER + "averaged_rounds = [1, 2]\n" + teacher)
    train = ["train", recipe, sources, "--calibration", keys[1], "--out"]
    run(*train, tmp_path / "straight")
    real_step, steps = loop._step, []

    def interrupted(*arguments):
        steps.append(None)
        if len(steps) in (1 + 2 + 3, 1 + 2 + 3 + 4 + 2):  # in the second round of the encoder, and of its refinement
            raise KeyboardInterrupt
        return real_step(*arguments)

    monkeypatch.setattr(loop, "_step", interrupted)
    run(*train, tmp_path / "resumed", status=1)
    run(*train, tmp_path / "resumed", status=1)
    assert not (tmp_path / "resumed").exists()
    run(*train, tmp_path / "resumed")
    assert len(steps) == 1 + 2 + 3 + 4 + 2 + 1  # only the interrupted rounds were done again
    assert (tmp_path / "resumed/encoder.onnx").read_bytes() == (tmp_path / "straight/encoder.onnx").read_bytes()
    assert not list(tmp_path.glob("*.batches"))
    recipe.write_text(recipe.read_text().replace("relevance = 4", "relevance = 8"))
    (tmp_path / "resumed.checkpoint").rename(tmp_path / "changed.checkpoint")
    assert "another recipe" in run(*train, tmp_path / "changed", status=1).stderr


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    (page := tmp_path / "page.html").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(page) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(page, "old")]
