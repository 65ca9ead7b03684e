"""A recipe and labelled windows in, a bundle out."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from cabinsense.bundle.manifest import (
    BranchSettings,
    EncoderSettings,
    LikelihoodRatioSettings,
    Manifest,
    MeasurementSettings,
    StatisticsSettings,
)
from cabinsense.bundle.reading import Bundle
from cabinsense.errors import CabinsenseError, SettingsError
from cabinsense.kernels.arrays import Floats, Samples
from cabinsense.pipeline.branch import BranchStream, Frontend, Head
from cabinsense.pipeline.features import whole_frames
from cabinsense.result import NO_EVENT
from cabinsense.settings import Target
from cabinsense_tools.bundles.writing import gaussians_file
from cabinsense_tools.calibration.calibrate import Calibrated, calibrate, calibrate_on_key
from cabinsense_tools.calibration.dataset import ScoredDataset
from cabinsense_tools.calibration.logistic import check_coverage, own_base_scores, unit_calibration
from cabinsense_tools.files.keys import Entry, truth_of
from cabinsense_tools.mixing.events import event_kind, measured_sources, source_of
from cabinsense_tools.progress import progress
from cabinsense_tools.training import fit
from cabinsense_tools.training.corpus import Corpus
from cabinsense_tools.training.labels import STRIDE, measurement_delay
from cabinsense_tools.training.recipe import Recipe

_GAUSSIANS, _HEAD, _ENCODER = "gaussians.npz", "head.onnx", "encoder.onnx"
_UBM_WINDOWS, _UBM_FRAMES_PER_GAUSSIAN = 2000, 600
_HELD_OUT = 5  # without a calibration key, one speaker in this many is kept for calibration


def train(
    recipe: Recipe, corpus: Corpus, calibration_key: list[Entry] | None, out: Path, channel: int | None = None
) -> Calibrated:
    """A recipe with an encoder keeps its checkpoints beside `out`, the bundle's folder."""
    if corpus.size == 0:
        raise CabinsenseError("the key has no labelled windows")
    if calibration_key:
        labels = [entry.events for entry in calibration_key if entry.events]
        check_coverage(truth_of(labels, corpus.targets), corpus.targets, "the calibration windows")
    nuisance = set(recipe.back_end.nuisance)
    if nuisance and (lacking := nuisance - set(next(corpus.windows([0]))[0].cells)):
        raise SettingsError(f"the recipe's nuisance columns are not in the key: {', '.join(sorted(lacking))}")
    held_speakers = set() if calibration_key else set(corpus.speakers[_HELD_OUT - 1 :: _HELD_OUT])
    held: list[int] = []

    def kept(task: str) -> Iterator[tuple[Entry, Samples]]:
        """The windows for the back end. The others' numbers go to `held`."""
        for index, (entry, samples) in enumerate(progress(corpus.windows(range(corpus.size)), task, corpus.size)):
            if entry.speaker in held_speakers if held_speakers else not calibration_key and index % _HELD_OUT == 0:
                held.append(index)
            else:
                yield entry, samples

    if recipe.encoder:
        branch, files, classifier = _encoder_frontend(recipe, corpus, out)
    else:
        branch, files = _plain_frontend(recipe, corpus)
        classifier = None
    if recipe.back_end.kind == "ubm":
        ubm = Frontend(branch, files).mixtures[0]
        frames = ((entry, whole_frames(recipe.features, samples)) for entry, samples in kept("adapting"))
        adapted = fit.adapt_to_targets(ubm, frames, corpus.targets, recipe.back_end.relevance)
        files |= {_GAUSSIANS: gaussians_file([ubm, *adapted]), _HEAD: fit.identity_head(len(adapted))}
    else:
        entries, vectors = _vectors(Frontend(branch, files), kept("supervectors"))
        check_coverage(truth_of([entry.events for entry in entries], corpus.targets), corpus.targets, "the SVMs")
        files[_HEAD] = fit.fit_head(vectors, entries, corpus.targets, recipe.back_end, classifier)

    front, head = Frontend(branch, files), Head(files[_HEAD])
    outputs = head(BranchStream(front).accumulator.vector()[None]).shape[1]
    bundle = Bundle(_manifest(recipe, corpus, branch, outputs), files)
    base_scores = own_base_scores(len(corpus.targets), outputs)
    if calibration_key:
        return calibrate_on_key(bundle, calibration_key, channel, base_scores)
    entries, vectors = _vectors(front, progress(corpus.windows(held), "calibration", len(held)))
    return calibrate(bundle, ScoredDataset(entries, [], head(vectors)), base_scores)


def _vectors(front: Frontend, windows: Iterable[tuple[Entry, Samples]]) -> tuple[list[Entry], Floats]:
    entries, vectors = [], []
    for entry, samples in windows:
        stream = BranchStream(front)
        stream.push(samples, last=True)
        entries.append(entry)
        vectors.append(stream.accumulator.vector())
    return entries, np.array(vectors, np.float32)


def _plain_frontend(recipe: Recipe, corpus: Corpus) -> tuple[BranchSettings, dict[str, bytes]]:
    back_end, rng = recipe.back_end, np.random.default_rng(recipe.seed)
    chosen = rng.permutation(corpus.size)[:_UBM_WINDOWS].tolist()
    windows = progress(corpus.windows(chosen), "frames", len(chosen))
    frames = np.concatenate([whole_frames(recipe.features, samples) for _, samples in windows])
    if len(frames) < 10 * back_end.gaussians:
        raise CabinsenseError(f"{len(frames)} frames are too few for {back_end.gaussians} Gaussians")
    sample = rng.permutation(len(frames))[: _UBM_FRAMES_PER_GAUSSIAN * max(back_end.gaussians, 32)]
    ubm = fit.fit_ubm(frames[sample], back_end.gaussians, recipe.seed)
    accumulator = (
        StatisticsSettings(relevance=back_end.relevance) if back_end.kind == "svm" else LikelihoodRatioSettings()
    )
    branch = BranchSettings(features=recipe.features, accumulator=accumulator, gaussians=_GAUSSIANS, head=_HEAD)
    return branch, {_GAUSSIANS: gaussians_file([ubm])}


def _encoder_frontend(recipe: Recipe, corpus: Corpus, out: Path) -> tuple[BranchSettings, dict[str, bytes], fit.Linear]:
    if not corpus.mixer:
        raise SettingsError("an encoder learns from the parts of each window, so give a list of sources, not a key")
    from cabinsense_tools.training.encoder import EncoderTraining
    from cabinsense_tools.training.export_encoder import export_classifier, export_encoder, export_gaussians
    from cabinsense_tools.training.teacher import train_teacher

    mixer, stem = corpus.mixer, out.resolve()
    mixer.sources.load()
    teacher = train_teacher(recipe, mixer, Path(f"{stem}.teacher")) if recipe.teacher else None
    student = EncoderTraining(recipe, mixer, teacher).run(stem)
    files = {_ENCODER: export_encoder(student.network), _GAUSSIANS: gaussians_file([export_gaussians(student.pooling)])}
    return encoder_branch(recipe, mixer.sources.events), files, export_classifier(student.present)


def encoder_branch(recipe: Recipe, events: list[str]) -> BranchSettings:
    assert recipe.encoder
    features = recipe.encoder_features
    measurement = MeasurementSettings(
        sources=measured_sources(events),
        event_sources={event: source_of(event) for event in events},
        delay=measurement_delay(features),
        **recipe.thresholds.model_dump(),
    )
    return BranchSettings(
        features=features,
        encoder=EncoderSettings(
            graph=_ENCODER, stride=STRIDE, activity=events, spans=recipe.encoder.spans, measurement=measurement
        ),
        accumulator=StatisticsSettings(relevance=recipe.back_end.relevance, kl_scaling=False, occupancy=True),
        gaussians=_GAUSSIANS,
        head=_HEAD,
    )


def _manifest(recipe: Recipe, corpus: Corpus, branch: BranchSettings, outputs: int) -> Manifest:
    phrases = {name: event_kind(name).phrase for name in corpus.targets} | recipe.phrases
    targets = [
        Target(name=name) if name == NO_EVENT else Target(name=name, phrase=phrases.get(name), prior=recipe.prior)
        for name in corpus.targets
    ]
    return Manifest(
        name=recipe.name,
        targets=targets,
        exclusive=recipe.exclusive,
        branches=[branch],
        calibration=unit_calibration(len(targets), outputs),
        calibration_settings=recipe.calibration,
        early_margin=recipe.early_margin,
        speakers=corpus.speakers,
    )
