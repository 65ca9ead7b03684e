"""Where drives are replayed: in a pool of local processes, or on a Dask cluster."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from multiprocessing.connection import Connection

import click

from cabinsense.errors import CabinsenseError

NO_WORKERS_SECONDS = 120.0  # an adaptive cluster starts its workers only once there are tasks
_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: Callable[[], int]

    def result[Value](self, future: Future[Value]) -> Value:
        """Wait for a task, but not for ever on a cluster that has no workers."""
        idle_since = None
        while not wait([future], _POLL_SECONDS).done:
            if self.count():
                idle_since = None
            elif idle_since is None:
                idle_since = time.monotonic()
                click.echo(f"the cluster has no workers; waiting up to {NO_WORKERS_SECONDS:g} s for one", err=True)
            elif time.monotonic() - idle_since > NO_WORKERS_SECONDS:
                raise CabinsenseError("the cluster has no workers; start some with `dask worker ADDRESS`")
        try:
            return future.result()
        except BrokenExecutor as error:
            raise CabinsenseError("a worker was killed, perhaps for lack of memory; try fewer --jobs") from error


@contextmanager
def cluster_workers(scheduler: str) -> Iterator[Workers]:
    from distributed import Client

    with Client(scheduler) as client:
        yield Workers(client.get_executor(pure=False), lambda: len(client.nthreads()))


@contextmanager
def local_workers(count: int) -> Iterator[Workers]:
    """The workers watch a pipe, so that they end with this process even in mid-task, and even if it is killed."""
    context = get_context("spawn")
    watched, held = context.Pipe(duplex=False)
    with ProcessPoolExecutor(count, context, _exit_when_closed, (watched,)) as pool, watched, held:
        yield Workers(pool, lambda: count)
        pool.shutdown()


def _exit_when_closed(pipe: Connection) -> None:
    def watch() -> None:
        pipe.poll(None)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
