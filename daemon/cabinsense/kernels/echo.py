"""A short complex filter along time in each frequency bin: fitting it by weighted least squares, and applying it.

The reference has `taps - 1` more frames than the microphone: frame t is predicted from its frames t to t + taps - 1.
"""

from typing import Annotated

from cabinsense.kernels.arrays import Floats, Frames
from cabinsense.kernels.compiling import kernel
from cabinsense.kernels.helpers import helper
from cabinsense.kernels.lanes import LANES, Lanes, load, splat, store

Spectra = Annotated[Floats, 3]  # (frames, 2, bins): the real and the imaginary parts, with a multiple of LANES bins
Complex = tuple[Lanes, Lanes]


@helper
def _get(spectra: Spectra, frame: int, first_bin: int) -> Complex:
    bins = spectra.shape[2]
    return load(spectra, 2 * frame * bins + first_bin), load(spectra, (2 * frame + 1) * bins + first_bin)


@helper
def _put(spectra: Spectra, frame: int, first_bin: int, value: Complex) -> None:
    bins = spectra.shape[2]
    store(spectra, 2 * frame * bins + first_bin, value[0])
    store(spectra, (2 * frame + 1) * bins + first_bin, value[1])


@helper
def _add_product(total: Complex, a: Complex, b: Complex) -> Complex:
    return total[0] + (a[0] * b[0] - a[1] * b[1]), total[1] + (a[0] * b[1] + a[1] * b[0])


@helper
def _correlate(column: Spectra, spectra: Spectra, first_frame: int, first_bin: int) -> Complex:
    total = splat(0), splat(0)
    for frame in range(len(column)):
        total = _add_product(total, _get(column, frame, 0), _get(spectra, first_frame + frame, first_bin))
    return total


@helper
def _solve(system: Spectra, taps: int, out: Spectra, first_bin: int) -> None:
    """Gaussian elimination on the upper triangle of a positive definite matrix, with the right side as last column."""
    width = taps + 1
    for pivot in range(taps):
        diagonal = _get(system, pivot * width + pivot, 0)[0]
        for row in range(pivot + 1, taps):
            real, imaginary = _get(system, pivot * width + row, 0)
            factor = 0 - real / diagonal, imaginary / diagonal
            for column in range(row, width):
                at = row * width + column
                _put(system, at, 0, _add_product(_get(system, at, 0), factor, _get(system, pivot * width + column, 0)))
    for row in range(taps - 1, -1, -1):
        known = splat(0), splat(0)
        for column in range(row + 1, taps):
            known = _add_product(known, _get(system, row * width + column, 0), _get(out, column, first_bin))
        real, imaginary = _get(system, row * width + taps, 0)
        diagonal = _get(system, row * width + row, 0)[0]
        _put(out, row, first_bin, ((real - known[0]) / diagonal, (imaginary - known[1]) / diagonal))


@kernel
def fit_filter(
    reference: Spectra, target: Spectra, weights: Frames, ridge: Frames, column: Spectra, system: Spectra, out: Spectra
) -> None:
    """Solve the normal equations. `target` is already weighted, and `ridge`, (taps, bins), is added to the diagonal.

    The working memory is `column`, (frames, 2, LANES), and `system`, (taps * (taps + 1), 2, LANES).
    """
    taps, bins = ridge.shape
    for first_bin in range(0, bins, LANES):
        for row in range(taps):
            for frame in range(len(target)):
                real, imaginary = _get(reference, frame + row, first_bin)
                _put(column, frame, 0, (real, 0 - imaginary))
            _put(system, row * (taps + 1) + taps, 0, _correlate(column, target, 0, first_bin))
            for frame in range(len(target)):
                real, imaginary = _get(column, frame, 0)
                weight = load(weights, frame * bins + first_bin)
                _put(column, frame, 0, (real * weight, imaginary * weight))
            for other in range(row, taps):
                real, imaginary = _correlate(column, reference, other, first_bin)
                if other == row:
                    real = real * 1.0001 + load(ridge, row * bins + first_bin)  # stays positive despite rounding
                _put(system, row * (taps + 1) + other, 0, (real, imaginary))
        _solve(system, taps, out, first_bin)


@kernel
def apply_filter(reference: Spectra, taps: Spectra, out: Spectra) -> None:
    for frame in range(len(out)):
        for first_bin in range(0, out.shape[2], LANES):
            total = splat(0), splat(0)
            for tap in range(len(taps)):
                total = _add_product(total, _get(taps, tap, first_bin), _get(reference, frame + tap, first_bin))
            _put(out, frame, first_bin, total)
