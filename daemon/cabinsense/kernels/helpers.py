"""Functions that only kernels call."""

from collections.abc import Callable

NEW_HELPERS: list[Callable[..., object]] = []  # those that numba has not yet been told of


def helper[Function: Callable[..., object]](function: Function) -> Function:
    """Let kernels call this function. It is inlined into them."""
    NEW_HELPERS.append(function)
    return function
