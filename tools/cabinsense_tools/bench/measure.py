"""A benchmark's rows, and the clocks behind them."""

import resource
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from pydantic import BaseModel, computed_field

from cabinsense.kernels.arrays import Samples

CHUNK_SAMPLES = 320  # 20 ms
CPU = "µs CPU/s"


class Row(BaseModel):
    what: str
    unit: str
    ours: float
    peer: str | None = None
    theirs: float | None = None

    @computed_field
    def ratio(self) -> float | None:
        """How many times as much the peer takes."""
        return self.theirs and self.theirs / self.ours

    def text(self) -> str:
        ours = f"{self.what:52}{self.ours:10.4g} {self.unit:9}"
        return (
            f"{ours}{self.theirs:9.4g} {self.theirs / self.ours:6.2f}×  {self.peer}" if self.theirs else ours.rstrip()
        )


def chunked(samples: Samples) -> list[Samples]:
    return [samples[start : start + CHUNK_SAMPLES] for start in range(0, len(samples), CHUNK_SAMPLES)]


def cpu_seconds(*contestants: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's median, taking turns so that a busy moment hits all alike. A first round only warms up."""
    times: list[list[float]] = [[] for _ in contestants]
    for _ in range(rounds + 1):
        for own, contestant in zip(times, contestants, strict=True):
            began = time.process_time()
            contestant()
            own.append(time.process_time() - began)
    return [median(own[1:]) for own in times]


def command_cpu_seconds(command: Sequence[str | Path]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _family(pid: int) -> Iterator[Path]:
    yield Path(f"/proc/{pid}")
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield from _family(int(child))


def process_cpu_seconds(pid: int) -> float:
    """Of all threads of a running process and its children."""
    tasks = (task for process in _family(pid) for task in process.glob("task/*/schedstat"))
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def resident_megabytes(pid: int) -> float:
    """Of a running process and its children, with shared pages counted in each."""
    pages = sum(int((process / "statm").read_text().split()[1]) for process in _family(pid))
    return pages * resource.getpagesize() / 1e6
