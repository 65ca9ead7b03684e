"""A vector of 16 floats for kernels.

numba leaves short loops over rows of one array scalar, and has no vector exp or log. These values are plain
LLVM vectors, which the compiler maps to whatever the machine has: NEON, SSE, AVX or nothing.
They take + - * /, also with plain numbers. Those operators and the functions without a body are implemented
in `intrinsics`.
"""

from typing import Any

import numpy as np

from cabinsense.kernels.arrays import Floats
from cabinsense.kernels.helpers import helper

LANES = 16

Lanes = Any  # in annotations; the values exist only inside kernels


def load(array: Floats, offset: int) -> Lanes:
    """The 16 values from `offset` on, counted through a C-ordered array as if it were flat."""


def store(array: Floats, offset: int, value: Lanes) -> None:
    """Write 16 values where `load` would read them."""


def splat(value: Any) -> Lanes:
    """One number in every lane."""


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The larger in each lane."""


def total(value: Lanes) -> Any:
    """The sum of the lanes, a float32."""


def largest(value: Lanes) -> Any:
    """The largest lane, a float32."""


def truncate(value: Lanes) -> Lanes:
    """Rounded towards zero."""


def power_of_two(whole: Lanes) -> Lanes:
    """For whole numbers from -126 to 127."""


def exponent(positive: Lanes) -> Lanes:
    """The logarithm to base 2, rounded down."""


@helper
def exp(value: Lanes) -> Lanes:
    """For values up to 0. Stops at exp(-40), which keeps later products clear of slow denormal numbers."""
    value = maximum(value, -40.0)
    whole = truncate(value * 1.4426950408889634 - 0.5)
    x = value - whole * 0.6931471805599453
    series = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    return series * power_of_two(whole)


@helper
def log(positive: Lanes) -> Lanes:
    """By the series of atanh, on a mantissa between 1/√2 and √2."""
    whole = exponent(positive * 1.4142135623730951)
    mantissa = positive * power_of_two(0 - whole)
    x = (mantissa - 1) / (mantissa + 1)
    square = x * x
    return whole * 0.6931471805599453 + x * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


def scratch(size: int) -> Floats:
    """Working memory to pass to a kernel, from which `carve` can take parts of `size` values in all."""
    return np.empty(size + 4 * LANES, np.float32)


@helper
def carve(memory: Floats, size: int) -> tuple[Floats, Floats]:
    """One of up to four parts, and the rest. A part starts on a cache line, so that no vector straddles two."""
    start = np.int64(-(np.int64(memory.ctypes.data) // 4) % LANES)
    return memory[start : start + size], memory[start + size :]
