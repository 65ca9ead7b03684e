"""The one way in which a function becomes a kernel."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

from cabinsense.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., object])

# Reordered sums let loops vectorise. NaN and infinity keep their meaning, so bad samples can be found.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use, or load from the kernel cache. Kernels check no bounds: their callers must."""
    dispatcher = numba.njit(fastmath=_FAST_MATH, error_model="numpy")(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A function that only kernels call. Its code is cached as part of theirs."""
    return cast(Function, numba.njit(fastmath=_FAST_MATH, error_model="numpy", forceinline=True)(function))
