"""The loop's wait for input, which takes in a run of like messages without waking the interpreter.

A client sends audio every 20 ms or so, and after each sleep the caches are cold: the shortest way through Python
then costs more than the audio's features do. This decides only when bytes are handed over, never what they mean.
"""

import asyncio
import math
import select
import selectors
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from cabinsense.pipeline.kernels import Indices, helper, kernel

_LONGEST_SECONDS = 1.0  # after which a slow or stalled client's bytes are handed over anyway
_ROOM_BYTES = 1 << 18

Bytes = NDArray[np.uint8]

_POLLFD = np.dtype([("fd", np.intc), ("events", np.short), ("revents", np.short)])
_poll = types.ExternalFunction("poll", types.intc(types.voidptr, types.ulong, types.intc))
_read = types.ExternalFunction("read", types.intp(types.intc, types.voidptr, types.uintp))
_clock_gettime = types.ExternalFunction("clock_gettime", types.intc(types.intc, types.voidptr))


class Run(NamedTuple):
    """What a connection expects next: so many `messages` of `size` bytes that begin with `line`."""

    socket: int
    line: bytes
    size: int
    messages: int
    deliver: Callable[[bytes], None]


@helper
def _now(timespec: Indices) -> float:
    _clock_gettime(time.CLOCK_MONOTONIC, timespec.ctypes)
    return float(timespec[0] + timespec[1] * 1e-9)


@kernel
def _gather(
    watched: NDArray[np.intc], line: bytes, size: int, wanted: int, seconds: float, timespec: Indices, room: Bytes
) -> int:
    """Read from the first of two descriptors into `room` until something needs Python. Returns the bytes read."""
    filled, deadline = 0, _now(timespec) + seconds
    while filled < wanted and seconds > 0:
        # The socket does not block, so the read fails if it was the other descriptor that ended the wait.
        _poll(watched.ctypes, 2, math.ceil(seconds * 1000))
        count = _read(watched[0], room[filled:].ctypes, len(room) - filled)
        if count <= 0:
            break
        for start in range(filled - filled % size, filled + count, size):
            for at in range(start, min(start + len(line), filled + count)):
                if room[at] != line[at - start]:
                    return int(filled + count)
        filled, seconds = filled + count, deadline - _now(timespec)
    return filled


class GatheringSelector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self._run: Run | None = None
        # The selector's own descriptor is readable whenever the loop has something else to do.
        self._watched = np.array([(self.fileno(), select.POLLIN, 0)] * 2, _POLLFD).view(np.intc)
        self._scratch = np.zeros(2, np.int64), np.empty(_ROOM_BYTES, np.uint8)

    def compile(self) -> None:
        _gather(self._watched, b"", 1, 0, 0.0, *self._scratch)

    def expect(self, run: Run) -> None:
        """Holds for the loop's next wait only."""
        self._run = run

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        run, self._run = self._run, None
        if run is None or timeout == 0:
            return super().select(timeout)
        if ready := super().select(0):  # or a client that never pauses would shut the others out
            return ready
        self._watched[0] = run.socket
        seconds, wanted = min(timeout or math.inf, _LONGEST_SECONDS), min(run.size * run.messages, _ROOM_BYTES)
        if filled := _gather(self._watched, run.line, run.size, wanted, seconds, *self._scratch):
            asyncio.get_running_loop().call_soon(run.deliver, self._scratch[1][:filled].tobytes())
        return []
