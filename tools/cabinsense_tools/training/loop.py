"""The training loop of the teacher and the encoder: seeded, and resumable after every round."""

import ctypes
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from tqdm import tqdm

from cabinsense.errors import SettingsError
from cabinsense_tools.files.outputs import replacing
from cabinsense_tools.training.batches import Batch, prefetched
from cabinsense_tools.training.recipe import Schedule

Tensors = dict[str, Tensor]

_WARM_UP_STEPS = 100
_DECAYING_SHARE = 0.9
_FROZEN_NORMS_FROM = 0.5
_MALLOC_OPTIONS = {-1: 2_000_000_000, -2: 256 << 20, -3: 32 << 20}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


@dataclass(frozen=True)
class Job:
    name: str
    model: torch.nn.Module
    optimisers: list[torch.optim.Optimizer]
    schedule: Schedule
    make_batch: Callable[[int], Batch]
    losses: Callable[[Tensors, Generator], Tensors]  # each already weighted
    identity: str  # all that decides the outcome; a checkpoint with another is refused


def run(job: Job, checkpoint: Path) -> None:
    """Train on one core, from the checkpoint if there is one."""
    _configure_process()
    schedule = job.schedule
    done, rounds = _resume(job, checkpoint), schedule.total_rounds
    if done >= rounds:
        return
    per_round = schedule.batches * schedule.passes
    batches = prefetched(job.make_batch, range(done * schedule.batches, rounds * schedule.batches), schedule.batches)
    with tqdm(desc=job.name, total=rounds * per_round, initial=done * per_round, disable=None) as progress:
        for round_ in range(done, rounds):
            rng, losses = np.random.default_rng(round_), defaultdict(list)
            # A batch's statistics depend on its windows' length, so the end is trained with those of the runtime.
            job.model.train(round_ < _FROZEN_NORMS_FROM * rounds)
            for step, batch in enumerate(_passes(rng, batches, schedule), round_ * per_round):
                rate = schedule.learning_rate * _rate_factor(step, rounds * per_round)
                tensors = {name: torch.from_numpy(array).to(torch.float32, copy=True) for name, array in batch.items()}
                for name, loss in _step(job, job.losses(tensors, rng), rate).items():
                    losses[name].append(loss)
                progress.update()
            progress.set_postfix({name: f"{np.mean(values):.3f}" for name, values in losses.items()})
            with replacing(checkpoint) as draft:
                states = [job.model.state_dict(), *(optimiser.state_dict() for optimiser in job.optimisers)]
                torch.save({"identity": job.identity, "rounds": round_ + 1, "states": states}, draft)


def _resume(job: Job, checkpoint: Path) -> int:
    """Returns the number of rounds that are done."""
    if not checkpoint.exists():
        return 0
    saved = torch.load(checkpoint, weights_only=True)
    if saved["identity"] != job.identity:
        raise SettingsError(f"{checkpoint} comes from another recipe or other sources; delete it to start anew")
    job.model.load_state_dict(saved["states"][0])
    for optimiser, state in zip(job.optimisers, saved["states"][1:], strict=True):
        optimiser.load_state_dict(state)
    return int(saved["rounds"])


def _configure_process() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    # Otherwise glibc gives each step's tensors back to the kernel, and the page faults take a sixth of the time.
    if sys.platform == "linux":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def _rate_factor(step: int, steps: int) -> float:
    """A short rise and a long fall."""
    return min(1, (step + 1) / _WARM_UP_STEPS, (1 - step / steps) / _DECAYING_SHARE)


def _passes(rng: Generator, batches: Iterator[Batch], schedule: Schedule) -> Iterator[Batch]:
    kept = []
    for batch in islice(batches, schedule.batches):
        kept.append(batch)
        yield batch
    for _ in range(schedule.passes - 1):
        yield from (kept[index] for index in rng.permutation(len(kept)))


def _step(job: Job, losses: Tensors, rate: float) -> dict[str, float]:
    job.model.zero_grad()
    torch.stack(list(losses.values())).sum().backward()
    torch.nn.utils.clip_grad_norm_(job.model.parameters(), 1.0)
    for optimiser in job.optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return {name: loss.item() for name, loss in losses.items()}
