"""A recipe and labelled windows in, a bundle out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cabinsense.bundle.manifest import (
    BranchSettings,
    EncoderSettings,
    LikelihoodRatioSettings,
    Manifest,
    StatisticsSettings,
)
from cabinsense.bundle.reading import Bundle
from cabinsense.detector import Detector
from cabinsense.errors import CabinsenseError, SettingsError
from cabinsense.kernels.arrays import Doubles, Floats, Samples
from cabinsense.pipeline.branch import BranchStream, Frontend, Head
from cabinsense.pipeline.features import whole_frames
from cabinsense.result import NO_EVENT
from cabinsense.settings import Target
from cabinsense_tools.calibration.logistic import (
    PLAIN_CALIBRATION,
    CalibrationSettings,
    check_coverage,
    cross_validated,
    fit_calibration,
    own_outputs,
    unit_calibration,
)
from cabinsense_tools.calibration.observed import Observed, observe
from cabinsense_tools.evaluation.summary import Summary
from cabinsense_tools.files.keys import Entry, truth_of
from cabinsense_tools.files.segments import answered
from cabinsense_tools.progress import progress
from cabinsense_tools.training import fit
from cabinsense_tools.training.corpus import Corpus
from cabinsense_tools.training.export import gaussians_file, revised
from cabinsense_tools.training.recipe import Recipe

PHRASES = {
    "music": "music was playing",
    "phone": "a phone was ringing",
    "talking": "someone else was talking",
    "coughing": "someone was coughing",
    "laughing": "someone was laughing",
    "siren": "a siren was sounding",
}

_GAUSSIANS, _HEAD, _ENCODER = "gaussians.npz", "head.onnx", "encoder.onnx"
_UBM_WINDOWS, _UBM_FRAMES_PER_GAUSSIAN = 2000, 600
_HELD_OUT = 5  # without a calibration key, one speaker in this many is kept for calibration


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    summary: Summary  # cross-validated, on the calibration windows


def train(
    recipe: Recipe, corpus: Corpus, calibration_key: list[Entry] | None, checkpoint: Path, channel: int | None = None
) -> Trained:
    """`checkpoint` is used only by a recipe with an encoder."""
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

    branch, files = _encoder_front(recipe, corpus, checkpoint) if recipe.encoder else _plain_front(recipe, corpus)
    if recipe.back_end.kind == "ubm":
        ubm = Frontend(branch, files).mixtures[0]
        frames = ((entry, whole_frames(recipe.features, samples)) for entry, samples in kept("adapting"))
        adapted = fit.adapt_to_targets(ubm, frames, corpus.targets, recipe.back_end.relevance)
        files |= {_GAUSSIANS: gaussians_file([ubm, *adapted]), _HEAD: fit.identity_head(len(adapted))}
    else:
        entries, vectors = _vectors(Frontend(branch, files), kept("supervectors"))
        check_coverage(truth_of([entry.events for entry in entries], corpus.targets), corpus.targets, "the SVMs")
        files[_HEAD] = fit.fit_head(vectors, entries, corpus.targets, recipe.back_end)

    outputs = len(corpus.targets) * (1 + recipe.back_end.rivals)
    bundle = Bundle(_manifest(recipe, corpus, branch, outputs), files)
    opinions = own_outputs(len(corpus.targets), outputs)
    if calibration_key:
        return calibrate_on_key(bundle, calibration_key, channel, opinions, recipe.calibration)
    entries, vectors = _vectors(Frontend(branch, files), progress(corpus.windows(held), "calibration", len(held)))
    return _calibrate(bundle, Observed(entries, [], Head(files[_HEAD])(vectors)), opinions, recipe.calibration)


def _vectors(front: Frontend, windows: Iterable[tuple[Entry, Samples]]) -> tuple[list[Entry], Floats]:
    entries, vectors = [], []
    for entry, samples in windows:
        stream = BranchStream(front)
        stream.push(samples, last=True)
        entries.append(entry)
        vectors.append(stream.accumulator.vector())
    return entries, np.array(vectors, np.float32)


def calibrate_on_key(
    bundle: Bundle,
    key: list[Entry],
    channel: int | None,
    opinions: list[Doubles],
    settings: CalibrationSettings = PLAIN_CALIBRATION,
) -> Trained:
    detector = Detector(bundle)
    observed = observe(detector, answered(detector, [entry for entry in key if entry.events], channel))
    return _calibrate(bundle, observed, opinions, settings)


def _calibrate(bundle: Bundle, observed: Observed, opinions: list[Doubles], settings: CalibrationSettings) -> Trained:
    targets = [target.name for target in bundle.manifest.targets]
    summary = observed.summary(bundle.manifest.name, targets, cross_validated(observed, targets, opinions, settings))
    calibration = fit_calibration(observed.outputs, observed.truth(targets), targets, opinions, settings=settings)
    return Trained(revised(bundle, calibration=calibration), summary)


def _plain_front(recipe: Recipe, corpus: Corpus) -> tuple[BranchSettings, dict[str, bytes]]:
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


def _encoder_front(recipe: Recipe, corpus: Corpus, checkpoint: Path) -> tuple[BranchSettings, dict[str, bytes]]:
    if not corpus.mixer:
        raise SettingsError("an encoder learns from the parts of each window, so give a list of sources, not a key")
    from cabinsense_tools.training.encoder import train_encoder
    from cabinsense_tools.training.export_encoder import export_encoder, export_gaussians
    from cabinsense_tools.training.network import STRIDE

    assert recipe.encoder
    network = train_encoder(recipe, corpus.mixer, checkpoint)
    branch = BranchSettings(
        features=recipe.features,
        encoder=EncoderSettings(
            graph=_ENCODER, stride=STRIDE, activity=corpus.mixer.events, spans=recipe.encoder.spans
        ),
        accumulator=StatisticsSettings(relevance=recipe.back_end.relevance, kl_scaling=False, occupancy=True),
        gaussians=_GAUSSIANS,
        head=_HEAD,
    )
    return branch, {_ENCODER: export_encoder(network), _GAUSSIANS: gaussians_file([export_gaussians(network.pooling)])}


def _manifest(recipe: Recipe, corpus: Corpus, branch: BranchSettings, outputs: int) -> Manifest:
    phrases = PHRASES | recipe.phrases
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
        early_margin=recipe.early_margin,
        speakers=corpus.speakers,
    )
