"""The running daemon: how soon it answers, what it costs in real time, and how it holds up."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice

import numpy as np

from cabinsense.bundle.manifest import RATE
from cabinsense.errors import CabinsenseError
from cabinsense.kernels.arrays import Samples
from cabinsense.pipeline.intake import BLOCK_SECONDS
from cabinsense.protocol.client import Client
from cabinsense.protocol.framing import encode
from cabinsense_tools.bench.measure import CHUNK_SAMPLES, CPU, Row, chunked, process_cpu_seconds, resident_megabytes
from cabinsense_tools.bench.yamnet import Yamnet
from cabinsense_tools.files.audio import to_pcm
from cabinsense_tools.local_daemon import local_daemon

_CHUNK_SECONDS = CHUNK_SAMPLES / RATE
_SOAK_CLIENTS = 16
_PEER_SECONDS = {2: 2, 4: 4, 20: 4}  # for each length of window, how much the peer scores at the release
_DROPPING = "a loop that drops the audio"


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


@contextmanager
def _receiver(source: str, stdin: int | None = None) -> Iterator[int]:
    command = [sys.executable, "-m", "cabinsense_tools.bench.idle_receiver", source]
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE) as process:
        try:
            if not (process.stdout and process.stdout.readline()):
                raise CabinsenseError(f"the peer cannot open the {source}")
            yield process.pid
        finally:
            process.kill()


def _cpu_rate(pid: int, work: Callable[[], object]) -> float:
    began, used = time.monotonic(), process_cpu_seconds(pid)
    work()
    return (process_cpu_seconds(pid) - used) / (time.monotonic() - began) * 1e6


def _in_real_time(send: Callable[[bytes], object], samples: Samples) -> None:
    began = time.monotonic()
    for number, chunk in enumerate([to_pcm(chunk).tobytes() for chunk in chunked(samples)], 1):
        time.sleep(max(0, began + number * _CHUNK_SECONDS - time.monotonic()))
        send(chunk)


def real_time_rows(windows: list[Samples], microphone: bool) -> Iterator[Row]:
    """Whole windows, with their start and their result."""

    def uploaded(window: Samples) -> None:
        client.start_audio()
        _in_real_time(client.send, window)
        client.stop()

    def captured(seconds: float) -> None:
        client.start()
        time.sleep(seconds)
        if client.stop().status not in ("ok", "no_signal"):
            raise CabinsenseError(f"the microphone does not work: {client.status().microphone_error}")

    def dropped(seconds: float) -> float:
        with _receiver("microphone") as pid:
            return _cpu_rate(pid, partial(time.sleep, seconds))

    near, far = socket.socketpair()
    with (
        near,
        far,
        local_daemon() as daemon,
        Client(daemon.socket) as client,
        _receiver("socket", far.fileno()) as peer,
    ):
        pid, send = daemon.process.pid, lambda pcm: near.sendall(encode("audio-chunk", None, pcm))
        rates = [
            (_cpu_rate(pid, partial(uploaded, w)), _cpu_rate(peer, partial(_in_real_time, send, w))) for w in windows
        ]
        ours, theirs = np.median(rates, axis=0)
        yield Row(what="real-time window from the socket", unit=CPU, ours=ours, peer=_DROPPING, theirs=theirs)
        if microphone:
            lengths = [len(window) / RATE for window in windows]
            ours, theirs = np.median([(_cpu_rate(pid, partial(captured, s)), dropped(s)) for s in lengths], axis=0)
            yield Row(what="real-time window from the microphone", unit=CPU, ours=ours, peer=_DROPPING, theirs=theirs)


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
        yield Row(what="idle", unit="% CPU", ours=_cpu_rate(pid, partial(time.sleep, 5)) / 1e4)
