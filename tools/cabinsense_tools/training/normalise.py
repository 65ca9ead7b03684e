"""Normalisations of supervectors. Each is written once, as the graph that training and the daemon both run."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils.extmath import randomized_svd

from cabinsense.kernels.arrays import Floats
from cabinsense_tools.bundles.graph_builder import GraphBuilder

_KNOTS = 33
_DEGREE = 5
_RANKS = np.linspace(0.002, 0.998, _KNOTS)


def add_rank(builder: GraphBuilder, source: str, vectors: Floats) -> str:
    """Each value becomes its rank among the training values, from 0 to 1, interpolated between quantiles."""
    knots = np.quantile(vectors, _RANKS, axis=0)
    slopes = 1 / np.maximum(np.diff(knots, axis=0), 1e-3 * vectors.std(axis=0) + 1e-12)
    past_knots = builder.node("Sub", builder.node("Unsqueeze", source, [1]), knots[:-1])
    shares = builder.node("Clip", builder.node("Mul", past_knots, slopes), 0.0, 1.0)
    return builder.node("ReduceMean", shares, axes=[1], keepdims=0)


def add_polynomial_rank(builder: GraphBuilder, source: str, vectors: Floats) -> str:
    """The least-squares polynomial through each dimension's rank curve, held constant beyond its ends."""
    knots = np.quantile(vectors, _RANKS, axis=0).astype(np.float64)
    middle, half = (knots[-1] + knots[0]) / 2, (knots[-1] - knots[0]) / 2 + 1e-12
    # Evenly spaced points, so that the polynomial cannot swing freely in the sparse tails.
    grid = np.linspace(-1, 1, 4 * _KNOTS)
    curves = np.array([np.interp(grid, column, _RANKS) for column in ((knots - middle) / half).T])
    highest, *coefficients = np.polyfit(grid, curves.T, _DEGREE)
    scaled = builder.node("Clip", builder.node("Div", builder.node("Sub", source, middle), half), -1.0, 1.0)
    value = builder.constant(highest)
    for coefficient in coefficients:
        value = builder.node("Add", builder.node("Mul", scaled, value), coefficient)
    return value


NORMALISATIONS = {"rank": add_rank, "polynomial_rank": add_polynomial_rank}


def _group_means(vectors: Floats, groups: Sequence[object]) -> tuple[Floats, np.ndarray, np.ndarray]:
    _, members, sizes = np.unique(list(map(str, groups)), return_inverse=True, return_counts=True)
    sums = np.add.reduceat(vectors[np.argsort(members, kind="stable")], np.cumsum(sizes) - sizes)
    return (sums / sizes[:, None]).astype(np.float32), members, sizes


def nuisance_basis(vectors: Floats, labels: list[frozenset[str]], columns: list[list[str]], rank: int) -> Floats:
    """Orthonormal rows: the directions in which speakers (or cars) differ most, once the labels are taken out."""
    label_means, members, _ = _group_means(vectors, [sorted(events) for events in labels])
    residuals, directions = vectors - label_means[members], []
    for groups in columns:
        means, _, sizes = _group_means(residuals, groups)
        directions.append(randomized_svd(means * np.sqrt(sizes)[:, None], min(rank, len(sizes)), random_state=0)[2])
    return np.asarray(np.linalg.qr(np.concatenate(directions).T)[0].T, np.float32)
