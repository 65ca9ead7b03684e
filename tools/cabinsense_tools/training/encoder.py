"""Training the encoder together with its Gaussians: seeded, and resumable after every round."""

import ctypes
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import cross_entropy as cross_entropy_of_classes
from tqdm import tqdm

from cabinsense.errors import SettingsError
from cabinsense_tools.files.outputs import replacing
from cabinsense_tools.mixing.mixer import Mixer
from cabinsense_tools.training.batches import SHARE_BANDS, Batch, Batches
from cabinsense_tools.training.network import STRIDE, Network, Pooling
from cabinsense_tools.training.recipe import EncoderRecipe, Recipe

_WARM_UP_STEPS = 100
_DECAYING_SHARE = 0.9
_FINISHING_SIDE_LOSSES = 0.25
_FROZEN_NORMS_FROM = 0.75
_SHARE_LOSS_SCALE = 10
_MASKED_BANDS = 8
_MALLOC_OPTIONS = {-1: 2_000_000_000, -2: 256 << 20, -3: 32 << 20}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


def build_network(recipe: Recipe, events: int, others: int = 0) -> Network:
    assert recipe.encoder
    torch.manual_seed(recipe.seed)
    pooling = Pooling(recipe.back_end.gaussians, recipe.encoder.outputs, recipe.back_end.relevance)
    return Network(recipe.encoder, recipe.features.bands, pooling, events, (events + 2) * SHARE_BANDS, others)


def train_encoder(recipe: Recipe, mixer: Mixer, checkpoint: Path) -> Network:
    """Trains on one core while a second process mixes."""
    plan = recipe.encoder
    assert plan
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    _keep_freed_memory()
    network = build_network(recipe, len(mixer.events), len(mixer.others))
    optimisers = _optimisers(network, plan)
    parts: list[torch.nn.Module | torch.optim.Optimizer] = [network, *optimisers]
    identity = recipe.model_dump_json(include={"seed", "mixing", "features", "encoder"}, exclude={"encoder": {"spans"}})
    identity += repr({kind: len(pool.clips) for kind, pool in mixer.recorded.items()})
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        if saved["identity"] != identity:
            raise SettingsError(f"{checkpoint} comes from another recipe or other sources; delete it to start anew")
        for part, state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(state)
        done = saved["rounds"]

    mixer.load()
    per_round, rounds = plan.batches * plan.passes, plan.rounds + plan.finishing_rounds
    batches = _mixed_batches(Batches(mixer, recipe.features, plan), plan, done)
    with tqdm(desc="encoder", total=rounds * per_round, initial=done * per_round, disable=None) as progress:
        for round_ in range(done, rounds):
            rng = np.random.default_rng([recipe.seed, round_])
            # A batch's statistics depend on its windows' length, so the end is trained with those of the runtime.
            network.train(round_ < _FROZEN_NORMS_FROM * rounds)
            losses, side_weight = [], 1.0 if round_ < plan.rounds else _FINISHING_SIDE_LOSSES
            for step, batch in enumerate(_passes(rng, batches, plan), round_ * per_round):
                rate = plan.learning_rate * _schedule(step, rounds * per_round)
                loss = _loss(network, plan, rng, batch, side_weight)
                losses.append(_step(network, optimisers, rate, loss))
                progress.update()
            progress.set_postfix(loss=f"{np.mean(losses):.4f}")
            with replacing(checkpoint) as draft:
                states = [part.state_dict() for part in parts]
                torch.save({"identity": identity, "rounds": round_ + 1, "states": states}, draft)
    return network.eval()


def _schedule(step: int, steps: int) -> float:
    """A short rise and a long fall."""
    return min(1, (step + 1) / _WARM_UP_STEPS, (1 - step / steps) / _DECAYING_SHARE)


def _keep_freed_memory() -> None:
    """Otherwise glibc gives each step's tensors back to the kernel, and the page faults take a sixth of the time."""
    if sys.platform == "linux":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def _optimisers(network: Network, plan: EncoderRecipe) -> list[torch.optim.Optimizer]:
    matrices = list(network.matrices())
    rest = [parameter for parameter in network.parameters() if all(parameter is not m for m in matrices)]
    return [
        torch.optim.Muon(matrices, weight_decay=plan.weight_decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, weight_decay=0.01, fused=True),
    ]


def _mixed_batches(batches: Batches, plan: EncoderRecipe, done: int) -> Iterator[Batch]:
    numbers = range(done * plan.batches, (plan.rounds + plan.finishing_rounds) * plan.batches)
    # As arrays, since each waiting tensor would hold shared memory and a file descriptor.
    options: dict[str, Any] = {"collate_fn": _unchanged, "num_workers": 1, "prefetch_factor": plan.batches}
    return iter(torch.utils.data.DataLoader(batches, None, sampler=numbers, **options))


def _unchanged(batch: Batch) -> Batch:
    return batch


def _passes(rng: np.random.Generator, batches: Iterator[Batch], plan: EncoderRecipe) -> Iterator[Batch]:
    kept = []
    for batch in islice(batches, plan.batches):
        kept.append(batch)
        yield batch
    for _ in range(plan.passes - 1):
        yield from (kept[index] for index in rng.permutation(len(kept)))


def _loss(network: Network, plan: EncoderRecipe, rng: np.random.Generator, batch: Batch, side_weight: float) -> Tensor:
    frames, labels, activity, shares = (torch.from_numpy(part).float() for part in batch[:4])
    # Each pass sees the batch a little differently: later by part of a step, and with some bands hidden.
    frames = frames.roll(int(rng.integers(STRIDE)), dims=1)
    bands = frames.unflatten(2, (2, -1))
    for window in np.flatnonzero(rng.random(len(bands)) < 0.5):
        first = rng.integers(bands.shape[3])
        bands[window, :, :, first : first + rng.integers(1, _MASKED_BANDS + 1)] = 0
    with torch.autocast("cpu", enabled=plan.bfloat16):
        hidden = network.encode(frames).float()
    supervectors = network.pooling(network.embedding(hidden))
    events = cross_entropy(network.window_head(supervectors), labels) + cross_entropy(
        network.activity(hidden), activity
    )
    separation = cross_entropy(network.share_head(hidden), shares) * _SHARE_LOSS_SCALE
    others = cross_entropy_of_classes(network.other_head(supervectors), torch.from_numpy(batch.others))
    return events + side_weight * (plan.share_weight * separation + plan.other_weight * others)


def _step(network: Network, optimisers: list[torch.optim.Optimizer], rate: float, loss: Tensor) -> float:
    network.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return loss.item()
