"""The one way in which a function becomes a kernel.

A kernel is a function in this folder with the `@kernel` decorator, written in the Python that numba compiles.
- Its annotations give its types: `int`, `float`, or a C-ordered array, which has one dimension unless it is written
  like `Annotated[Doubles, 2]`. It returns an `int`, a `float` or nothing.
- It allocates nothing: the caller passes any memory, and arrays are copied in a loop, not by `a[:] = b`.
- It calls no C library. `math.sqrt` works, and `lanes` has `exp` and `log`.
- It checks no bounds, so its caller must.

`building` compiles all kernels into one file, which `machine_code` loads without numba.
"""

import ctypes
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, NamedTuple, cast, get_args, get_origin

import numpy as np

from cabinsense.kernels.machine_code import MachineCode, load_or_fall_back

KERNELS: list[Kernel] = []

# Machine code is linked to nothing, so each call gives it a table: these functions of Python's, then the array type.
PYTHON_FUNCTIONS = (
    "PyLong_AsLongLong",
    "PyFloat_AsDouble",
    "PyFloat_FromDouble",
    "PyErr_Occurred",
    "PyErr_BadArgument",
)
_METH_FASTCALL = 0x80


class ArrayType(NamedTuple):
    dtype: np.dtype[Any]
    ndim: int


def _array_type(annotation: Any) -> ArrayType:
    scalar, ndim = get_args(annotation) if get_origin(annotation) is Annotated else (annotation, 1)
    while nested := get_args(scalar):  # how deep `NDArray` holds its scalar type depends on numpy's version
        scalar = nested[-1]
    return ArrayType(np.dtype(scalar), ndim)


class _MethodDefinition(ctypes.Structure):
    """Python's PyMethodDef."""

    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def _as_builtin(code: MachineCode, name: str) -> Callable[..., Any]:
    """A kernel's entry point as one of Python's built-in functions."""
    functions = [ctypes.cast(ctypes.pythonapi[function], ctypes.c_void_p).value for function in PYTHON_FUNCTIONS]
    table = np.array([*functions, id(np.ndarray)], np.uintp)
    definition = _MethodDefinition(b"kernel", code.addresses[name], _METH_FASTCALL)
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    create = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    # The last argument becomes the function's `__module__`, which keeps what it points to alive.
    return cast(Callable[..., Any], create(ctypes.addressof(definition), table, (definition, code)))


class Kernel:
    """Runs a function's machine code, which is loaded at the first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        *parameters, self.returns = function.__annotations__.values()
        self.parameters = [kind if kind in (int, float) else _array_type(kind) for kind in parameters]

    @cached_property
    def _run(self) -> Callable[..., Any]:
        code = load_or_fall_back() if self in KERNELS else None
        if code:
            return _as_builtin(code, self.name)
        from cabinsense.kernels.jit import jit

        return jit(self.function)

    def __call__(self, *arguments: Any) -> Any:
        try:
            result = self._run(*arguments)
        except TypeError as error:
            error.add_note(f"The kernel {self.name} takes {self.parameters}, with arrays in C order.")
            raise
        return self.returns(result) if self.returns else None


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Kernels of this folder are compiled ahead of time. Any other is compiled by each process that calls it."""
    made = Kernel(function)
    if function.__module__.startswith(f"{__package__}."):
        KERNELS.append(made)
    return cast(Function, made)
