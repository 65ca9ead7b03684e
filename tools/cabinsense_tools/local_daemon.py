"""A daemon of one's own, for the demo and the benchmarks."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cabinsense.errors import CabinsenseError


@dataclass(frozen=True)
class LocalDaemon:
    process: subprocess.Popen[bytes]
    socket: Path
    log: Path


@contextmanager
def local_daemon(*options: str | Path, env: dict[str, str] | None = None) -> Iterator[LocalDaemon]:
    """Started with these options of `serve`, and listening by the time that the block begins."""
    with tempfile.TemporaryDirectory(prefix="cabinsense-") as folder:
        socket, log = Path(folder, "socket"), Path(folder, "log")
        with log.open("wb") as errors:
            command = [sys.executable, "-m", "cabinsense", "serve", "--socket", socket, *options]
            process = subprocess.Popen(list(map(str, command)), stderr=errors, env=env)
        try:
            while not socket.exists():
                if process.poll() is not None:
                    raise CabinsenseError(log.read_text().strip().removeprefix("error: "))
                time.sleep(0.005)
            yield LocalDaemon(process, socket, log)
        finally:
            process.terminate()
            process.wait()
