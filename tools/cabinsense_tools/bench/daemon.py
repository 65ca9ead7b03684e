"""The running daemon: how soon it answers, what it costs in real time, and how it holds up."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice

import numpy as np

from cabinsense.bundle.manifest import RATE
from cabinsense.errors import CabinsenseError
from cabinsense.kernels.arrays import Samples
from cabinsense.pipeline.intake import BLOCK_SECONDS
from cabinsense.protocol.client import Client
from cabinsense_tools.bench.measure import CHUNK_SAMPLES, Row, chunked, process_cpu_seconds, resident_megabytes
from cabinsense_tools.bench.yamnet import Yamnet
from cabinsense_tools.files.audio import to_pcm
from cabinsense_tools.local_daemon import local_daemon

_CHUNK_SECONDS = CHUNK_SAMPLES / RATE
_SOAK_CLIENTS = 16
_PEER_SECONDS = {2: 2, 4: 4, 20: 4}  # for each length of window, how much the peer scores at the release


def _milliseconds_after_a_nap(work: Callable[[], object]) -> float:
    time.sleep(_CHUNK_SECONDS)  # as between real chunks, so that caches and clocks have cooled
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def latency_rows(audio: Samples, yamnet: Yamnet, count: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    ours, theirs = ({seconds: list[float]() for seconds in lengths} for lengths in (_PEER_SECONDS, (2, 4)))
    with local_daemon("--no-microphone") as daemon, Client(daemon.socket) as client:
        for _ in range(count):
            for seconds, times in ours.items():
                # A release may fall anywhere in a block.
                length = round((seconds + rng.uniform(-0.5, 0.5) * BLOCK_SECONDS) * RATE)
                window = np.resize(np.roll(audio, rng.integers(len(audio))), length)
                client.start_audio()
                for chunk in chunked(window):
                    client.send(to_pcm(chunk))
                client.ping()
                times.append(_milliseconds_after_a_nap(client.stop))
            for seconds, times in theirs.items():
                times.append(_milliseconds_after_a_nap(partial(yamnet, [window[: seconds * RATE]])))
    for seconds, peer_seconds in _PEER_SECONDS.items():
        for name, percent in (("median", 50), ("99th percentile", 99)):
            own, peer = (float(np.percentile(values, percent)) for values in (ours[seconds], theirs[peer_seconds]))
            what = f"release to result, {seconds} s, {name}"
            yield Row(what=what, unit="ms", ours=own, peer=f"YAMNet on {peer_seconds} s", theirs=peer)


def _cpu_percent(pid: int, work: Callable[[], object]) -> float:
    began, used = time.monotonic(), process_cpu_seconds(pid)
    work()
    return (process_cpu_seconds(pid) - used) / (time.monotonic() - began) * 100


def real_time_rows(windows: list[Samples], microphone: bool) -> Iterator[Row]:
    """The daemon's share of a core during a press, with the start and the result; and the microphone's delay."""
    waits: list[float] = []

    def upload(window: Samples) -> None:
        client.start_audio()
        for chunk in chunked(window):
            time.sleep(_CHUNK_SECONDS)
            client.send(to_pcm(chunk))
        client.stop()

    def capture(window: Samples) -> None:
        client.start()
        time.sleep(len(window) / RATE)
        released = time.perf_counter()
        status = client.stop().status
        waits.append((time.perf_counter() - released) * 1000)
        if status not in ("ok", "no_signal"):
            raise CabinsenseError(f"the microphone does not work: {client.status().microphone_error}")

    presses = {"socket": upload, "microphone": capture} if microphone else {"socket": upload}
    with local_daemon() as daemon, Client(daemon.socket) as client:
        for source, press in presses.items():
            shares = [_cpu_percent(daemon.process.pid, partial(press, window)) for window in windows]
            yield Row(what=f"during a press, audio from the {source}", unit="% CPU", ours=float(np.median(shares)))
    if waits:
        yield Row(what="release to result, from the microphone, median", unit="ms", ours=float(np.median(waits)))


def soak_rows(windows: list[Samples], count: int) -> Iterator[Row]:
    """Any window that is lost, or answered with another's id or scores, ends the benchmark with an error."""
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            began = time.monotonic()
            with local_daemon(env=os.environ | {"CABINSENSE_CACHE": cache}):
                yield Row(what=f"start to ready, {state} kernel cache", unit="s", ours=time.monotonic() - began)

    def hammer(ids: range) -> None:
        with Client(daemon.socket, timeout=30) as client:
            for id, (pcm, expected) in zip(ids, islice(cycle(cases), ids.start % len(cases), None), strict=False):
                client.start_audio(id=id)
                client.send(pcm)
                if (result := client.stop()).id != id or result.events != expected:
                    raise CabinsenseError(f"window {id} got another window's result")

    with local_daemon() as daemon, Client(daemon.socket) as watcher, ThreadPoolExecutor(_SOAK_CLIENTS) as pool:
        pid, cases = daemon.process.pid, []
        for pcm in map(to_pcm, windows):
            watcher.start_audio()
            watcher.send(pcm)
            cases.append((pcm, watcher.stop().events))
        for first, last in ((0, count // 10), (count // 10, count)):
            list(pool.map(hammer, [range(first + client, last, _SOAK_CLIENTS) for client in range(_SOAK_CLIENTS)]))
            answered = sum(watcher.status().windows.values()) - len(cases)
            yield Row(
                what=f"resident after {answered} windows from 16 clients", unit="MB", ours=resident_megabytes(pid)
            )
        yield Row(what="idle", unit="% CPU", ours=_cpu_percent(pid, partial(time.sleep, 5)))
