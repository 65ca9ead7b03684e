"""The loop's wait for input, which takes in a run of like messages without waking the interpreter.

A client sends audio every 20 ms or so, and after each sleep the caches are cold: the shortest way through Python
then costs more than the audio's features do. This decides only when bytes are handed over, never what they mean.
"""

import asyncio
import ctypes
import math
import os
import selectors
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from cabinsense.kernels.arrays import Indices
from cabinsense.kernels.compiling import helper, waiting_kernel
from cabinsense.pipeline.intake import FIRST_BLOCK_SECONDS

_LONGEST_SECONDS = FIRST_BLOCK_SECONDS + 0.1  # after which a slow or stalled client's bytes are handed over anyway
_ROOM_BYTES = 1 << 18

Bytes = NDArray[np.uint8]

_epoll_wait = types.ExternalFunction("epoll_wait", types.intc(types.intc, types.voidptr, types.intc, types.intc))
_read = types.ExternalFunction("read", types.intp(types.intc, types.voidptr, types.uintp))
_timerfd_settime = types.ExternalFunction(
    "timerfd_settime", types.intc(types.intc, types.intc, types.voidptr, types.uintp)
)


class Run(NamedTuple):
    """What a connection expects next: so many `messages` of `size` bytes that begin with `line`."""

    socket: int  # which the loop is watching for input
    line: bytes
    size: int
    messages: int
    deliver: Callable[[bytes], None]


@helper
def _set_timer(timer: int, seconds: float, itimerspec: Indices) -> None:
    """At 0 it is stopped, and no longer readable."""
    itimerspec[:2] = 0
    itimerspec[2], itimerspec[3] = divmod(math.ceil(seconds * 1e9), 1_000_000_000)
    _timerfd_settime(timer, 0, itimerspec.ctypes, 0)


@helper
def _begin_with(line: bytes, size: int, room: Bytes, old: int, filled: int) -> bool:
    """Whether the messages in `room` do, as far as the bytes after the `old` ones show."""
    for start in range(old - old % size, filled, size):
        for at in range(start, min(start + len(line), filled)):
            if room[at] != line[at - start]:
                return False
    return True


@waiting_kernel
def _gather(
    epoll: int, timer: int, socket: int, line: bytes, size: int, wanted: int, seconds: float, room: Bytes
) -> int:
    """Read from `socket` into `room` until something needs Python. Returns the bytes read."""
    filled, scratch = 0, np.empty(4, np.int64)  # holds an itimerspec, or two epoll events
    _set_timer(timer, seconds, scratch)  # once, since a timeout on every wait costs a tenth more
    while filled < wanted and _epoll_wait(epoll, scratch.ctypes, 2, -1) == 1:
        # The socket does not block, so the read fails if the one event was another descriptor's.
        count = _read(socket, room[filled:].ctypes, len(room) - filled)
        if count <= 0:
            break
        filled += count
        if not _begin_with(line, size, room, filled - count, filled):
            break
    _set_timer(timer, 0.0, scratch)
    return filled


class GatheringSelector(selectors.EpollSelector):
    def __init__(self) -> None:
        super().__init__()
        self._run: Run | None = None
        self._room = np.empty(_ROOM_BYTES, np.uint8)
        self._timer: int = ctypes.CDLL(None).timerfd_create(time.CLOCK_MONOTONIC, os.O_CLOEXEC)
        self.register(self._timer, selectors.EVENT_READ)  # it runs only inside `_gather`, so the loop never sees it

    def close(self) -> None:
        if self.get_map():
            os.close(self._timer)
        super().close()

    def compile(self) -> None:
        _gather(self.fileno(), self._timer, -1, b"", 1, 0, 0.0, self._room)

    def expect(self, run: Run) -> None:
        """Holds for the loop's next wait only."""
        self._run = run

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        run, self._run = self._run, None
        if run is None or timeout == 0:
            return super().select(timeout)
        seconds, wanted = min(timeout or math.inf, _LONGEST_SECONDS), min(run.size * run.messages, _ROOM_BYTES)
        if filled := _gather(self.fileno(), self._timer, run.socket, run.line, run.size, wanted, seconds, self._room):
            asyncio.get_running_loop().call_soon(run.deliver, self._room[:filled].tobytes())
            return []
        return super().select(0)
