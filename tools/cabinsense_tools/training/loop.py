"""The training loop of the teacher and the encoder: seeded, and resumable after every round."""

import ctypes
import sys
from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from tqdm import tqdm

from cabinsense.errors import SettingsError
from cabinsense_tools.files.outputs import replacing
from cabinsense_tools.training.batches import Batch
from cabinsense_tools.training.recipe import Schedule
from cabinsense_tools.training.rehearsal import Rehearsal, Tensors

_WARM_UP_BATCHES = 100
_DECAYING_SHARE = 0.9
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
    frozen_norms_from: float = 0.35  # as a share of the rounds


def mixed_precision(schedule: Schedule) -> torch.autocast:
    """A processor that lacks bfloat16 imitates it, which is slower than float32."""
    is_native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))
    return torch.autocast("cpu", enabled=schedule.bfloat16 and is_native)


def run(job: Job, checkpoint: Path) -> None:
    """Train on one core while others mix, from the checkpoint if there is one."""
    _configure_process()
    done, kept = _resume(job, checkpoint)
    if done < job.schedule.total_rounds:
        _train(job, checkpoint, done, kept)
    if kept:
        job.model.load_state_dict({name: sum(weights[name] for weights in kept) / len(kept) for name in kept[0]})


def _train(job: Job, checkpoint: Path, done: int, kept: list[Tensors]) -> None:
    """`kept` gains the weights that are to be averaged."""
    schedule, rounds = job.schedule, job.schedule.total_rounds
    rehearsal = Rehearsal(job.make_batch, schedule, Path(f"{checkpoint}.batches"), is_resumed=done > 0)
    first, total = done * schedule.batches, rounds * schedule.batches
    turns = enumerate(rehearsal.from_number(first), first)
    with tqdm(desc=job.name, total=total, initial=first, disable=None) as progress:
        for round_ in range(done, rounds):
            rng, losses = np.random.default_rng(round_), defaultdict(list)
            torch.manual_seed(round_)  # for dropout
            # A batch's statistics depend on its windows' length, so the end is trained with those of the runtime.
            job.model.train(round_ < job.frozen_norms_from * rounds)
            for number, batches in islice(turns, schedule.batches):
                rate = schedule.learning_rate * _rate_factor(number, total)
                steps = [_step(job, job.losses(batch, rng), rate) for batch in batches]
                for name, loss in steps[0].items():  # only a new batch shows how well the model generalises
                    losses[name].append(loss)
                progress.update()
            progress.set_postfix({name: f"{np.mean(values):.3f}" for name, values in losses.items()})
            kept += _to_keep(job, round_ + 1)
            with replacing(checkpoint) as draft:
                states = [job.model.state_dict(), *(optimiser.state_dict() for optimiser in job.optimisers)]
                torch.save({"identity": job.identity, "rounds": round_ + 1, "states": states, "kept": kept}, draft)
    rehearsal.discard()


def _to_keep(job: Job, rounds_done: int) -> list[Tensors]:
    return [deepcopy(job.model.state_dict())] * job.schedule.averaged_rounds.count(rounds_done)


def _resume(job: Job, checkpoint: Path) -> tuple[int, list[Tensors]]:
    """Returns the number of rounds that are done, and the weights that have been kept for averaging."""
    if not checkpoint.exists():
        return 0, _to_keep(job, 0)
    saved = torch.load(checkpoint, weights_only=True)
    if saved["identity"] != job.identity:
        raise SettingsError(f"{checkpoint} comes from another recipe or other sources; delete it to start anew")
    job.model.load_state_dict(saved["states"][0])
    for optimiser, state in zip(job.optimisers, saved["states"][1:], strict=True):
        optimiser.load_state_dict(state)
    return int(saved["rounds"]), saved["kept"]


def _configure_process() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    # Otherwise glibc gives each step's tensors back to the kernel, and the page faults take a sixth of the time.
    if sys.platform == "linux":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def _rate_factor(number: int, total: int) -> float:
    """A short rise and a long fall."""
    return min(1, (number + 1) / _WARM_UP_BATCHES, (1 - number / total) / _DECAYING_SHARE)


def _step(job: Job, losses: Tensors, rate: float) -> dict[str, float]:
    job.model.zero_grad()
    torch.stack(list(losses.values())).sum().backward()
    torch.nn.utils.clip_grad_norm_(job.model.parameters(), 1.0)
    for optimiser in job.optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return {name: loss.item() for name, loss in losses.items()}
