"""The statistics of frames under a diagonal Gaussian mixture, and MAP adaptation from them."""

from typing import Annotated

import numpy as np

from cabinsense.kernels.arrays import Doubles, Floats, Frames
from cabinsense.kernels.compiling import kernel
from cabinsense.kernels.lanes import LANES, carve, exp, largest, load, log, maximum, scratch, splat, store, total

Matrix = Annotated[Doubles, 2]

_GROUP = 4  # frames that share each load of the Gaussians; the kernel is unrolled for exactly four
_RUN = 64  # frames summed in single precision before they join the double-precision totals


def accumulate(frames: Frames, centre: Floats, table: Floats, totals: Doubles) -> float:
    """Add the posteriors to row 0 of `totals`, and their products with the centred frames to the later rows.

    `table` is `Mixture.table`. `totals` is (1 + values, padded Gaussians), or has no rows if only the summed
    log-likelihood, which is returned, is wanted.
    """
    memory = scratch(_RUN * (len(table) * LANES + len(centre) + 1) + LANES)
    return _accumulate(np.ascontiguousarray(frames, np.float32), centre, table, memory, totals)


@kernel
def _accumulate(frames: Frames, centre: Floats, table: Annotated[Floats, 3], memory: Floats, totals: Matrix) -> float:
    width, padded = len(centre), table.shape[0] * LANES
    posteriors, memory = carve(memory, _RUN * padded)
    values, memory = carve(memory, _RUN * (width + 1))
    sums, memory = carve(memory, LANES)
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
            log_likelihood += np.float64(peak) + largest(log(splat(mass)))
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
def adapt_means(totals: Matrix, offsets: Matrix, relevance: float, scales: Matrix, out: Floats) -> None:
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
