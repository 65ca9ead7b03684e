"""A vector of 16 floats for kernels.

numba leaves short loops over rows of one array scalar, and has no vector exp or log. These values are plain
LLVM vectors, which the compiler maps to whatever the machine has: NEON, SSE, AVX or nothing.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from cabinsense.kernels.arrays import Floats
from cabinsense.kernels.compiling import helper

LANES = 16

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_FUSED = ("contract",)

Lanes = Any  # in annotations; the values exist only inside kernels


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


register_model(_LanesType)(_LanesModel)
_lanes = _LanesType()

if TYPE_CHECKING:

    def _intrinsic(function: Callable[..., Any]) -> Callable[..., Any]: ...
else:
    _intrinsic = intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _FLOATS.as_pointer())


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _lanes:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The 16 values from `offset` on, counted through a C-ordered float32 array as if it were flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_lanes(array, types.intp), generate) if _is_flat(array) else None


@_intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.void(array, types.intp, _lanes), generate) if _is_flat(array) else None


def _is_flat(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


@_intrinsic
def splat(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[0], value)

    return _lanes(value), generate


def _elementwise(instruction: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    """An operation on two vectors, or on a vector and a number."""

    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return instruction(builder, *(_broadcast(context, builder, *pair) for pair in pairs))

        return _lanes(left, right), generate

    return apply


def _define(symbols: tuple[Any, ...], instruction: str) -> None:
    apply = _elementwise(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=_FUSED))
    for symbol in symbols:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
maximum = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _reduction(name: str, *start: Any) -> Callable[..., Any]:
    @_intrinsic
    def reduce(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = ir.FunctionType(ir.FloatType(), [*(part.type for part in start), _FLOATS])
            function = cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{LANES}f32")
            return builder.call(function, [*start, arguments[0]], fastmath=("reassoc", "nnan"))

        return types.float32(_lanes), generate

    return reduce


total = _reduction("llvm.vector.reduce.fadd", ir.FloatType()(0))
largest = _reduction("llvm.vector.reduce.fmax")


def _unary(instructions: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    @_intrinsic
    def apply(_: Any, value: Any) -> Any:
        return _lanes(_lanes), lambda context, builder, signature, arguments: instructions(builder, *arguments)

    return apply


def _each(value: int) -> Any:
    return _INTEGERS([value] * LANES)


@_unary
def _truncate(builder: Any, value: Any) -> Any:
    return builder.sitofp(builder.fptosi(value, _INTEGERS), _FLOATS)


@_unary
def _power_of_two(builder: Any, whole: Any) -> Any:
    biased = builder.add(builder.fptosi(whole, _INTEGERS), _each(127))
    return builder.bitcast(builder.shl(biased, _each(23)), _FLOATS)


@_unary
def _exponent(builder: Any, positive: Any) -> Any:
    biased = builder.lshr(builder.bitcast(positive, _INTEGERS), _each(23))
    return builder.sitofp(builder.sub(biased, _each(127)), _FLOATS)


@helper
def exp(value: Lanes) -> Lanes:
    """For values up to 0. Stops at exp(-40), which keeps later products clear of slow denormal numbers."""
    value = maximum(value, -40.0)
    whole = _truncate(value * 1.4426950408889634 - 0.5)
    x = value - whole * 0.6931471805599453
    series = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    return series * _power_of_two(whole)


@helper
def log(positive: Lanes) -> Lanes:
    """By the series of atanh, on a mantissa between 1/√2 and √2."""
    whole = _exponent(positive * 1.4142135623730951)
    mantissa = positive * _power_of_two(0 - whole)
    x = (mantissa - 1) / (mantissa + 1)
    square = x * x
    return whole * 0.6931471805599453 + x * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@helper
def scratch(size: int) -> Floats:
    """Uninitialised memory that starts on a cache line, so that no vector straddles two."""
    memory = np.empty(size + LANES, np.float32)
    skip = np.int64(-(np.int64(memory.ctypes.data) // 4) % LANES)
    return memory[skip : skip + size]
