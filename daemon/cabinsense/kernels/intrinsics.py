"""The LLVM instructions behind the operations of `lanes`, given to numba through its extension interface."""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from cabinsense.kernels import lanes
from cabinsense.kernels.lanes import LANES

Function = Callable[..., Any]

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_EXPONENT_BIAS, _MANTISSA_BITS = _INTEGERS([127] * LANES), _INTEGERS([23] * LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


register_model(_LanesType)(_LanesModel)
_VECTOR = _LanesType()
_MEMORY = object()  # stands for a C-ordered float32 array of any dimensions


def _define(function: Function, returns: Any, parameters: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    """Make `function` callable in kernels. `emit` gets an IR builder and the arguments, an array as its address."""

    def fits(given: Any, wanted: Any) -> bool:
        if wanted is _MEMORY:
            return isinstance(given, types.Array) and given.dtype == types.float32 and given.layout == "C"
        return bool(given == wanted or (isinstance(given, types.Number) and isinstance(wanted, types.Number)))

    @wraps(function)  # numba reads the parameters from the signature
    def result_type(*given: Any) -> Any:
        return returns if len(given) == len(parameters) and all(map(fits, given, parameters, strict=True)) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(given)(context, builder, value).data
            if wanted is _MEMORY
            else context.cast(builder, value, given, wanted)
            for value, given, wanted in zip(arguments, signature.args, parameters, strict=True)
        ]
        result = emit(builder, *values)
        return context.get_dummy_value() if returns == types.void else result

    type_callable(function)(lambda context: result_type)
    patterns = {_MEMORY: types.Array, _VECTOR: _VECTOR}
    lower_builtin(function, *(patterns.get(wanted, types.Number) for wanted in parameters))(generate)


def _address(builder: Any, memory: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(memory, [offset]), _FLOATS.as_pointer())


def _load(builder: Any, memory: Any, offset: Any) -> Any:
    return builder.load(_address(builder, memory, offset), align=4)


def _store(builder: Any, memory: Any, offset: Any, value: Any) -> None:
    builder.store(value, _address(builder, memory, offset), align=4)


def _splat(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))


def _elementwise(function: Function, emit: Callable[[Any, Any, Any], Any]) -> None:
    """An operation on two vectors, or on a vector and a number."""
    for pair in ((_VECTOR, _VECTOR), (_VECTOR, types.float32), (types.float32, _VECTOR)):
        _define(function, _VECTOR, pair, lambda builder, a, b: emit(builder, _splat(builder, a), _splat(builder, b)))


def _arithmetic(instruction: str, *symbols: Function) -> None:
    for symbol in symbols:
        _elementwise(symbol, lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))


def _reduction(function: Function, name: str, *start: Any) -> None:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [*(part.type for part in start), _FLOATS])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.{name}.v{LANES}f32")
        return builder.call(reduce, [*start, value], fastmath=("reassoc", "nnan"))

    _define(function, types.float32, (_VECTOR,), emit)


def _truncate(builder: Any, value: Any) -> Any:
    return builder.sitofp(builder.fptosi(value, _INTEGERS), _FLOATS)


def _power_of_two(builder: Any, whole: Any) -> Any:
    biased = builder.add(builder.fptosi(whole, _INTEGERS), _EXPONENT_BIAS)
    return builder.bitcast(builder.shl(biased, _MANTISSA_BITS), _FLOATS)


def _exponent(builder: Any, positive: Any) -> Any:
    biased = builder.lshr(builder.bitcast(positive, _INTEGERS), _MANTISSA_BITS)
    return builder.sitofp(builder.sub(biased, _EXPONENT_BIAS), _FLOATS)


_define(lanes.load, _VECTOR, (_MEMORY, types.intp), _load)
_define(lanes.store, types.void, (_MEMORY, types.intp, _VECTOR), _store)
_define(lanes.splat, _VECTOR, (types.float32,), _splat)
_define(lanes.truncate, _VECTOR, (_VECTOR,), _truncate)
_define(lanes.power_of_two, _VECTOR, (_VECTOR,), _power_of_two)
_define(lanes.exponent, _VECTOR, (_VECTOR,), _exponent)
_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)
_elementwise(lanes.maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_reduction(lanes.total, "fadd", ir.FloatType()(0))
_reduction(lanes.largest, "fmax")
