"""Diagonal Gaussian mixtures, and the statistics of frames under them."""

import math

import numpy as np

from cabinsense.kernels.arrays import Doubles, Floats, Frames
from cabinsense.kernels.lanes import LANES
from cabinsense.kernels.statistics import accumulate, adapt_means


class Mixture:
    """`weights` is (Gaussians,); `means` and `variances` are (Gaussians, values)."""

    def __init__(self, weights: Doubles, means: Doubles, variances: Doubles) -> None:
        if means.ndim != 2 or variances.shape != means.shape or weights.shape != means.shape[:1]:
            raise ValueError("the Gaussians' weights, means and variances differ in shape")
        if not (np.isfinite(means).all() and (variances > 0).all() and (weights > 0).all()):
            raise ValueError("the Gaussians need finite means and positive weights and variances")
        self.weights, self.means, self.variances = (np.asarray(a, float) for a in (weights, means, variances))
        # Frames are centred first: the expanded square below would lose single precision far from zero.
        self.centre = (self.weights @ self.means / self.weights.sum()).astype(np.float32)
        self.offsets = np.ascontiguousarray(self.means - self.centre)
        self.inverse_deviations = np.ascontiguousarray(self.variances**-0.5)
        self.kl_scales = np.sqrt(self.weights)[:, None] * self.inverse_deviations
        count, width = means.shape
        terms = np.zeros((math.ceil(count / LANES) * LANES, 1 + 2 * width))
        terms[:, 0] = -1e30  # padding, which no frame belongs to
        spread = np.log(2 * np.pi * self.variances) + self.offsets**2 / self.variances
        terms[:count, 0] = np.log(self.weights) - 0.5 * spread.sum(axis=1)
        terms[:count, 1::2] = self.offsets / self.variances
        terms[:count, 2::2] = -0.5 / self.variances
        # (blocks of Gaussians, terms of the log density, lanes)
        self.table = terms.reshape(-1, LANES, 1 + 2 * width).transpose(0, 2, 1).astype(np.float32, order="C")

    def log_likelihood(self, frames: Frames) -> float:
        """Summed over the frames."""
        return self.accumulate_into(frames, np.empty((0, 0)))

    def accumulate_into(self, frames: Frames, totals: Doubles) -> float:
        if frames.shape[1] != len(self.centre):
            raise ValueError(f"frames have {frames.shape[1]} values, but the Gaussians {len(self.centre)}")
        return accumulate(frames, self.centre, self.table, totals)


class Statistics:
    """The zeroth- and first-order statistics of all frames so far."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self._totals = np.zeros((1 + len(self.mixture.centre), len(self.mixture.table) * LANES))

    def add(self, frames: Frames) -> None:
        self.mixture.accumulate_into(frames, self._totals)

    def supervector(self, relevance: float, scales: Doubles, occupancy: bool = False) -> Floats:
        """How far MAP adaptation moves each mean, (F - N·mean) / (N + relevance), times `scales` and in one row.

        With `occupancy`, each Gaussian's N / (N + relevance) follows.
        """
        vector = np.empty(scales.size + occupancy * len(scales), np.float32)
        adapt_means(self._totals, self.mixture.offsets, float(relevance), scales, vector)
        return vector
