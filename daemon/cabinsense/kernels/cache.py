"""Compiled kernels on disk, for machines that lose power and cannot always write.

numba's own cache refuses a read-only folder and runs whatever bytes it finds. This one checks a digest first,
and treats every failure as a miss: the cost is a compilation, never a crash.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path | None:
    """$CABINSENSE_CACHE, or the user's cache folder; None for a user without a home."""
    if chosen := os.environ.get("CABINSENSE_CACHE"):
        return Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cabinsense"
    except RuntimeError:
        return None


@cache
def _sources(module: str) -> bytes:
    """A kernel may take in code and constants from its own module and from any in this folder."""
    files = [Path(str(sys.modules[module].__file__)), *sorted(Path(__file__).parent.glob("*.py"))]
    return b"".join(file.read_bytes() for file in files)


class KernelCache(NullCache):  # type: ignore[misc]
    """Stands in for a dispatcher's cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__
        self._module = function.__module__

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        machine = repr((str(signature), codegen.magic_tuple(), numba.__version__, sys.version_info[:2]))
        key = hashlib.sha256(machine.encode() + _sources(self._module)).hexdigest()
        folder = cache_folder()
        return folder and folder / f"{self._name}-{key[:24]}.kernel"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        path = self._path(signature, target_context.codegen())
        try:
            stored = path.read_bytes() if path else b""
        except OSError:
            return None
        digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() != digest:
            return None
        # Finished machine code needs only the allocator, not the compiler's slow-loading registries.
        rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if path := self._path(signature, compiled.codegen):
            payload = serialize.dumps(compiled._reduce())
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(hashlib.sha256(payload).digest() + payload)
