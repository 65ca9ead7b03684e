"""Linear SVMs on supervectors."""

import numpy as np
from sklearn.svm import LinearSVC

from cabinsense.kernels.arrays import Doubles, Floats
from cabinsense_tools.bundles.graph_builder import GraphBuilder
from cabinsense_tools.files.keys import Truth


def fit_svms(vectors: Floats, truth: Truth, svm_c: float) -> tuple[Doubles, Doubles]:
    """One against all: weights (targets, values) and biases, which apply to the vectors as given."""
    centre = vectors.mean(axis=0, dtype=np.float64)
    scaled = vectors - centre
    length = float(np.linalg.norm(scaled)) / len(scaled) ** 0.5 or 1.0
    scaled /= length
    svm = LinearSVC(C=svm_c, class_weight="balanced", dual=True, tol=0.02, max_iter=5000, random_state=0)
    rows = [(svm.fit(scaled, column).coef_[0] / length, svm.intercept_[0]) for column in truth.T]
    weights, biases = map(np.array, zip(*rows, strict=True))
    return weights, biases - weights @ centre


def extended_head(head: bytes, weights: Doubles, biases: Doubles) -> bytes:
    """The head with more SVMs on its input, whose outputs follow its own."""
    builder = GraphBuilder(head)
    added = builder.linear(builder.graph.input[0].name, weights, biases)
    builder.output(builder.node("Concat", builder.old_outputs[0], added, axis=1), ["windows", None])
    return builder.finish()
