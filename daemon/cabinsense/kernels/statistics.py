"""Diagonal Gaussian mixtures, and the statistics of frames under them."""

import math

import numpy as np

from cabinsense.kernels.arrays import Doubles, Floats, Frames
from cabinsense.kernels.compiling import kernel
from cabinsense.kernels.lanes import LANES, exp, largest, load, maximum, scratch, splat, store, total

_GROUP = 4  # frames that share each load of the Gaussians; the kernel is unrolled for exactly four
_RUN = 64  # frames summed in single precision before they join the double-precision totals


@kernel
def accumulate(frames: Frames, centre: Floats, table: Floats, totals: Doubles) -> float:
    """Add the posteriors to row 0 of `totals`, and their products with the centred frames to the later rows.

    `table` is `Mixture.table`. `totals` is (1 + values, padded Gaussians), or has no rows if only the summed
    log-likelihood, which is returned, is wanted.
    """
    width, padded = len(centre), table.shape[0] * LANES
    posteriors, values, sums = scratch(_RUN * padded), scratch((width + 1) * _RUN), scratch(LANES)
    log_likelihood = 0.0
    for first in range(0, len(frames), _RUN):
        count = min(_RUN, len(frames) - first)
        values[:] = 0
        for frame in range(count):
            values[frame] = 1
            for value in range(width):
                values[(value + 1) * _RUN + frame] = frames[first + frame, value] - centre[value]
        for block in range(len(table)):
            base = block * table.shape[1] * LANES
            for frame in range(0, count, _GROUP):
                a = b = c = d = load(table, base)
                for value in range(width):
                    linear = load(table, base + (2 * value + 1) * LANES)
                    square = load(table, base + (2 * value + 2) * LANES)
                    at = (value + 1) * _RUN + frame
                    w, x = values[np.uint64(at)], values[np.uint64(at + 1)]
                    y, z = values[np.uint64(at + 2)], values[np.uint64(at + 3)]
                    a += (square * w + linear) * w
                    b += (square * x + linear) * x
                    c += (square * y + linear) * y
                    d += (square * z + linear) * z
                at = frame * padded + block * LANES
                store(posteriors, at, a)
                store(posteriors, at + padded, b)
                store(posteriors, at + 2 * padded, c)
                store(posteriors, at + 3 * padded, d)
        for row in range(0, count * padded, padded):
            peaks = load(posteriors, row)
            for at in range(row, row + padded, LANES):
                peaks = maximum(peaks, load(posteriors, at))
            peak, masses = largest(peaks), splat(0.0)
            for at in range(row, row + padded, LANES):
                share = exp(load(posteriors, at) - peak)
                store(posteriors, at, share)
                masses += share
            mass = total(masses)
            log_likelihood += peak + math.log(mass)
            for at in range(row, row + padded, LANES):
                store(posteriors, at, load(posteriors, at) * (np.float32(1) / mass))
        for column in range(0, padded, LANES):
            for value in range(len(totals)):
                # Two sums, so that one addition need not wait for the last. A frame past the end holds zeros.
                even, odd = splat(0.0), splat(0.0)
                for frame in range(0, count, 2):
                    at = value * _RUN + frame
                    even += load(posteriors, frame * padded + column) * values[np.uint64(at)]
                    odd += load(posteriors, (frame + 1) * padded + column) * values[np.uint64(at + 1)]
                store(sums, 0, even + odd)
                target = totals[value, column : column + LANES]
                for lane in range(LANES):
                    target[lane] += sums[lane]
    return log_likelihood


@kernel
def _adapt(totals: Doubles, offsets: Doubles, relevance: float, scales: Doubles, out: Floats) -> None:
    """The scaled shifts into `out`, and after them the occupancies if it has room."""
    width = offsets.shape[1]
    for gaussian in range(len(offsets)):
        count = totals[0, gaussian]
        shrink = 1 / max(count + relevance, 1e-10)
        for value in range(width):
            deviation = totals[value + 1, gaussian] - count * offsets[gaussian, value]
            out[gaussian * width + value] = deviation * shrink * scales[gaussian, value]
        if len(out) > offsets.size:
            out[offsets.size + gaussian] = count * shrink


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
        terms = np.zeros((-(-count // LANES) * LANES, 1 + 2 * width))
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
        _adapt(self._totals, self.mixture.offsets, float(relevance), scales, vector)
        return vector
