"""The back ends: a UBM, adapted mixtures for likelihood ratios, and linear SVMs on supervectors."""

import warnings
from collections.abc import Iterable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from cabinsense.kernels.arrays import Doubles, Floats, Frames
from cabinsense.pipeline.branch import Head
from cabinsense.pipeline.gaussians import Mixture, Statistics
from cabinsense.result import NO_EVENT
from cabinsense_tools.bundles.graph_builder import GraphBuilder
from cabinsense_tools.calibration.svm import fit_svms
from cabinsense_tools.files.keys import Entry, truth_of
from cabinsense_tools.training.normalise import NORMALISATIONS, nuisance_basis
from cabinsense_tools.training.recipe import BackEndRecipe

Linear = tuple[Doubles, Doubles]  # weights (targets, values) and biases

_EM_ITERATIONS = 25
_ROWS_AT_ONCE = 256
_BEYOND_ANY_MARGIN = 100.0


def fit_ubm(frames: Frames, gaussians: int, seed: int) -> Mixture:
    model = GaussianMixture(
        gaussians,
        covariance_type="diag",
        reg_covar=1e-3,
        max_iter=_EM_ITERATIONS,
        init_params="k-means++",
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # a UBM need not converge
        model.fit(frames)
    return Mixture(model.weights_, model.means_, model.covariances_)


def adapt_to_targets(
    ubm: Mixture, windows: Iterable[tuple[Entry, Frames]], targets: list[str], relevance: float
) -> list[Mixture]:
    """Means-only MAP, from all frames of each target's windows."""
    statistics = {target: Statistics(ubm) for target in targets}
    for entry, frames in windows:
        for event in entry.events:
            statistics[event].add(frames)
    shifts = (own.supervector(relevance, np.ones_like(ubm.means)) for own in statistics.values())
    return [Mixture(ubm.weights, ubm.means + shift.reshape(ubm.means.shape), ubm.variances) for shift in shifts]


def fit_head(
    vectors: Floats, entries: list[Entry], targets: list[str], recipe: BackEndRecipe, trained: Linear | None = None
) -> bytes:
    """The normalisation, the nuisance projection and the SVMs, as one ONNX graph.

    `trained` is the classifier that an encoder was trained with, for a recipe that blends it in. Its last row is for a
    sound with no name. The outputs are runs over the targets: their margins, then any rivals', then any such sound's.
    """
    builder, labels = GraphBuilder(), [entry.events for entry in entries]
    source = builder.input("supervectors", ["windows", vectors.shape[1]])
    if normalise := NORMALISATIONS.get(recipe.normalisation):
        source = normalise(builder, source, vectors)
        builder.output(source, ["windows", vectors.shape[1]])
        graph = builder.finish()
        builder, normalised = GraphBuilder(graph), Head(graph)
        vectors = np.concatenate(
            [normalised(part) for part in np.array_split(vectors, len(vectors) // _ROWS_AT_ONCE + 1)]
        )
    if recipe.nuisance:
        columns = [[entry.cells[column] for entry in entries] for column in recipe.nuisance]
        basis = nuisance_basis(vectors, labels, columns, recipe.nuisance_rank)
        # The SVMs' weights are sums of these vectors, so they ignore the nuisance without a step of their own.
        vectors = vectors - vectors @ basis.T @ basis
    weights, biases = fit_svms(vectors, truth_of(labels, targets), recipe.svm_c)
    if trained and recipe.blend:
        weights, biases = _blended(
            vectors, [(weights, biases), (trained[0][: len(targets)], trained[1][: len(targets)])]
        )
    runs = [builder.linear(source, weights, biases)]
    if recipe.rivals:
        is_rival = ~np.eye(len(targets), dtype=bool) & (np.array(targets) != NO_EVENT)
        each = builder.node(
            "Add", builder.node("Unsqueeze", runs[0], [1]), np.where(is_rival, 0.0, -_BEYOND_ANY_MARGIN)
        )
        runs.append(builder.node("ReduceMax", each, axes=[2], keepdims=0))
    if trained and recipe.unnamed:
        runs.append(builder.node("Tile", builder.linear(source, trained[0][-1:], trained[1][-1:]), [1, len(targets)]))
    builder.output(builder.node("Concat", *runs, axis=1), ["windows", None])
    return builder.finish()


def _blended(vectors: Floats, classifiers: list[Linear]) -> Linear:
    """Their mean, once the margins of each have the same spread."""
    spreads = [float(np.std(vectors @ weights.T + biases)) for weights, biases in classifiers]
    weights, biases = (
        np.average(parts, axis=0, weights=np.reciprocal(spreads)) for parts in zip(*classifiers, strict=True)
    )
    return weights, biases


def identity_head(width: int) -> bytes:
    builder = GraphBuilder()
    builder.output(builder.node("Identity", builder.input("ratios", ["windows", width])), ["windows", width])
    return builder.finish()
