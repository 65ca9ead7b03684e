"""The options with which numba compiles a kernel, in this process or for `building`."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable

import cabinsense.kernels.intrinsics  # noqa: F401
from cabinsense.kernels.helpers import NEW_HELPERS

OPTIONS = {
    # Reordered sums let loops vectorise. NaN and infinity keep their meaning, so bad samples can be found.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "forceinline": True,
}


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    while NEW_HELPERS:
        register_jitable(**OPTIONS)(NEW_HELPERS.pop())
    return cast(Callable[..., Any], numba.njit(**OPTIONS)(function))
