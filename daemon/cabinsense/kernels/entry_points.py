"""The C function through which Python calls a kernel, as it would call a built-in function.

It checks and unpacks the arguments in machine code. Doing that in Python, or through ctypes, would cost more than most
kernels take for a block.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cabinsense.kernels.compiling import PYTHON_FUNCTIONS, ArrayType, Kernel
from cabinsense.kernels.helpers import helper
from cabinsense.kernels.jit import jit

# Byte offsets in an object, an array and a dtype. They belong to Python's and numpy's stable C ABI.
_HEADER = object.__basicsize__
_TYPE = _HEADER - 8
_DATA, _NDIM, _SHAPE, _DTYPE, _FLAGS = (_HEADER + offset for offset in (0, 8, 16, 40, 48))
_BYTE_ORDER, _TYPE_NUMBER = _HEADER + 10, _HEADER + 12
_C_ORDERED, _BIG_ENDIAN = 1, ord(">")

# Places in the table that an entry point is given; see `compiling.PYTHON_FUNCTIONS`.
_AS_INT, _AS_FLOAT, _FROM_FLOAT, _OCCURRED, _BAD_ARGUMENT, _NDARRAY = range(len(PYTHON_FUNCTIONS) + 1)

_TEMPLATE = """
def entry(table, arguments, count):
    if count != {count}:
        return _refuse(table)
    {names}, = {unpacked},
    if _call(_lookup(table, _OCCURRED), 0, np.intp):
        return 0
    if not ({checks}):
        return _refuse(table)
    try:
        result = function({arguments})
    except Exception:
        return _refuse(table)
    return _call(_lookup(table, _FROM_FLOAT), {result}, np.intp)
"""


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())

    return types.voidptr(types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _call(_: Any, address: Any, argument: Any, returns: Any) -> Any:
    """Call the C function at `address`. One that takes no argument ignores it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(signature.return_type), [arguments[1].type])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])

    return returns.instance_type(types.intp, argument, returns), generate


@helper
def _read(address: int, dtype: Any) -> Any:
    return numba.carray(_pointer(address), 1, dtype)[0]


@helper
def _is_array(array: int, ndarray: int, type_number: int, ndim: int) -> bool:
    if _read(array + _TYPE, np.intp) != ndarray:
        return False
    dtype = _read(array + _DTYPE, np.intp)
    return bool(
        _read(array + _NDIM, np.int32) == ndim
        and _read(array + _FLAGS, np.int32) & _C_ORDERED != 0
        and _read(dtype + _TYPE_NUMBER, np.int32) == type_number
        and _read(dtype + _BYTE_ORDER, np.uint8) != _BIG_ENDIAN
    )


@helper
def _data(array: int) -> Any:
    return _pointer(_read(array + _DATA, np.intp))


@helper
def _length(array: int, axis: int) -> Any:
    return _read(_read(array + _SHAPE, np.intp) + 8 * axis, np.intp)


@helper
def _lookup(table: int, index: int) -> Any:
    return _read(_read(table + _DATA, np.intp) + 8 * index, np.intp)


@helper
def _refuse(table: int) -> int:
    """Raise a TypeError."""
    _call(_lookup(table, _BAD_ARGUMENT), 0, np.int32)
    return 0


def entry_point(kernel: Kernel) -> Any:
    """A numba cfunc in Python's METH_FASTCALL convention. It returns a float whatever the kernel does."""
    names = [f"p{index}" for index in range(len(kernel.parameters))]
    unpacked, checks, arguments = [], ["True"], []
    for index, (name, kind) in enumerate(zip(names, kernel.parameters, strict=True)):
        argument = f"_read(arguments + {8 * index}, np.intp)"
        if isinstance(kind, ArrayType):
            unpacked.append(argument)
            checks.append(f"_is_array({name}, _lookup(table, _NDARRAY), {kind.dtype.num}, {kind.ndim})")
            shape = "".join(f"_length({name}, {axis}), " for axis in range(kind.ndim))
            arguments.append(f"numba.carray(_data({name}), ({shape}), np.{kind.dtype.name})")
        else:
            convert, dtype = ("_AS_INT", "np.int64") if kind is int else ("_AS_FLOAT", "np.float64")
            unpacked.append(f"_call(_lookup(table, {convert}), {argument}, {dtype})")
            arguments.append(name)
    source = _TEMPLATE.format(
        count=len(names),
        result="float(result)" if kernel.returns else "0.0",
        names=", ".join(names),
        unpacked=", ".join(unpacked),
        checks=" and ".join(checks),
        arguments=", ".join(arguments),
    )
    scope = globals() | {"function": jit(kernel.function)}
    exec(source, scope)
    return numba.cfunc(types.intp(types.intp, types.intp, types.intp))(scope["entry"])
