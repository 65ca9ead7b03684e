"""The kernels' machine code on disk: finding it, checking it, and having it built where it is missing.

A file holds the code, a line of JSON with each kernel's offset, and a SHA-256. Its name says which processor and which
source it was built for. The head unit's wheel has such files in this folder; other installations build one into
a cache.
"""

import hashlib
import json
import logging
import mmap
import os
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cabinsense.errors import CabinsenseError

SHIPPED = Path(__file__).parent

_DIGEST_BYTES = hashlib.sha256().digest_size
_log = logging.getLogger(__name__)


class MachineCodeError(CabinsenseError):
    """The kernels can be neither loaded nor built."""


class Processor(NamedTuple):
    machine: str
    llvm_name: str
    flags: str  # that /proc/cpuinfo must list
    llvm_features: str = ""


_V2 = "cx16 lahf_lm popcnt pni ssse3 sse4_1 sse4_2"
_V3 = f"{_V2} abm avx avx2 bmi1 bmi2 f16c fma movbe xsave"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
PROCESSORS = {  # the fastest first
    "x86-64-v4": Processor("x86_64", "x86-64-v4", _V4),
    "x86-64-v3": Processor("x86_64", "x86-64-v3", _V3),
    "x86-64-v2": Processor("x86_64", "x86-64-v2", _V2),
    "armv8-a": Processor("aarch64", "generic", "", "+fix-cortex-a53-835769"),
}


class MachineCode(NamedTuple):
    path: Path
    memory: mmap.mmap
    addresses: dict[str, int]


def usable_processors() -> list[str]:
    """Those of `PROCESSORS` whose code runs here; none unless this is 64-bit Linux."""
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return []
    flags = set(Path("/proc/cpuinfo").read_text().split())
    kinds = PROCESSORS.items()
    return [name for name, kind in kinds if kind.machine == platform.machine() and flags >= set(kind.flags.split())]


def cache_folder() -> Path:
    if chosen := os.environ.get("CABINSENSE_CACHE"):
        return Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cabinsense"
    except RuntimeError as error:
        raise MachineCodeError("this user has no home; set CABINSENSE_CACHE to a writable folder") from error


@cache
def _file_name(processor: str) -> str:
    """Kernels take in code and constants from this folder alone, and depend on the size of an object's header."""
    source = b"".join(file.read_bytes() for file in sorted(SHIPPED.glob("*.py")))
    return f"{processor}-{hashlib.sha256(source + bytes([object.__basicsize__])).hexdigest()[:16]}.kernels"


def _digest(processor: str, content: bytes) -> bytes:
    """It covers the name, so that a file for another processor or release fails even if it is renamed."""
    return hashlib.sha256(_file_name(processor).encode() + content).digest()


def save(folder: Path, processor: str, code: bytes, offsets: dict[str, int]) -> None:
    content = code + b"\n" + json.dumps(offsets).encode()
    draft = folder / f"{processor}-{os.getpid()}.draft"
    draft.write_bytes(content + _digest(processor, content))
    draft.replace(folder / _file_name(processor))  # a running daemon keeps the file that it mapped


def _open(folder: Path, processor: str) -> MachineCode:
    path = folder / _file_name(processor)
    with path.open("rb") as file:
        stored = file.read()
        content, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
        if digest != _digest(processor, content):
            raise MachineCodeError(f"{path} is damaged")
        # Never writable, as systemd's MemoryDenyWriteExecute demands.
        memory = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
    start = np.frombuffer(memory, np.uint8).ctypes.data
    offsets = json.loads(content.rpartition(b"\n")[2])
    return MachineCode(path, memory, {name: start + offset for name, offset in offsets.items()})


def _build(processor: str) -> MachineCode:
    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise MachineCodeError(f"cannot write the kernels to {folder}; set CABINSENSE_CACHE to a writable folder")
    command = [sys.executable, "-P", "-m", f"{__package__}.building", str(folder), processor]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    try:
        subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
        return _open(folder, processor)
    except subprocess.CalledProcessError as error:
        raise MachineCodeError(f"cannot compile the kernels: {error.stderr[-400:].strip() or error}") from error
    except OSError as error:
        raise MachineCodeError(f"cannot run kernels from {folder}: {error}") from error


@cache
def load() -> MachineCode:
    """The fastest code for this processor, built first if there is none."""
    processors = usable_processors()
    if not processors:
        raise MachineCodeError("compiled kernels need Linux on ARM64, or on x86-64 with SSE4.2")
    try:
        return _open(SHIPPED, processors[0])
    except (OSError, MachineCodeError) as error:
        if not find_spec("numba"):
            raise MachineCodeError(f"cannot load the compiled kernels ({error}); install cabinsense again") from error
    with suppress(OSError, MachineCodeError):
        return _open(cache_folder(), processors[0])
    return _build(processors[0])


@cache
def load_or_fall_back() -> MachineCode | None:
    """None if this process must compile the kernels in memory, as a desk with nowhere to write does."""
    try:
        return load()
    except MachineCodeError as error:
        if not (find_spec("numba") and _may_compile()):
            raise
        _log.warning("%s; compiling in memory, which takes time at each start", error)
        return None


def _may_compile() -> bool:
    from llvmlite.binding import check_jit_execution

    try:
        check_jit_execution()
    except OSError:
        return False
    return True
