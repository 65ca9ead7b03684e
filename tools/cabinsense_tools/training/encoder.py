"""Training the encoder together with its Gaussians."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cabinsense.bundle.manifest import RATE
from cabinsense.errors import SettingsError
from cabinsense.pipeline.features import whole_frames
from cabinsense.result import OTHER
from cabinsense_tools.mixing.events import measured_sources
from cabinsense_tools.mixing.mixer import Mixer
from cabinsense_tools.mixing.rendering import Mixture
from cabinsense_tools.training import loop
from cabinsense_tools.training.batches import ENCODER_WINDOWS, REFINEMENT_WINDOWS, Batch, mixed_windows, stacked
from cabinsense_tools.training.labels import MEASUREMENT_DELAY, STRIDE, Labels, event_labels, measurement_labels
from cabinsense_tools.training.losses import LOSSES, Attempt, Student
from cabinsense_tools.training.muon import Muon
from cabinsense_tools.training.network import Network, Pooling
from cabinsense_tools.training.recipe import Recipe, RefinementRecipe
from cabinsense_tools.training.rehearsal import Tensors
from cabinsense_tools.training.teacher import Teacher
from cabinsense_tools.training.warm_start import start_from

_MASKED_BANDS = 8


class EncoderTraining:
    def __init__(self, recipe: Recipe, mixer: Mixer, teacher: Teacher | None) -> None:
        assert recipe.encoder
        self._recipe, self._plan, self._mixer, self._teacher = recipe, recipe.encoder, mixer, teacher
        sources, plan = mixer.sources, recipe.encoder
        self._taught_rounds = range(recipe.teacher.taught_rounds or plan.finishing_rounds if recipe.teacher else 0)
        groups = sorted(sources.recorded[OTHER].groups) if OTHER in sources.recorded else []
        self._unnamed_numbers = {group: number for number, group in enumerate(groups, 1)}
        if unknown := set(plan.loss_weights) - {loss.name for loss in LOSSES}:
            names = ", ".join(loss.name for loss in LOSSES)
            raise SettingsError(f"loss_weights: there is no loss {min(unknown)}; there are {names}")
        if recipe.refinement and (unknown := set(recipe.refinement.emphasis) - set(sources.events)):
            raise SettingsError(f"emphasis: there is no event {min(unknown)}; there are {', '.join(sources.events)}")
        torch.manual_seed(recipe.seed)
        network = Network(plan, recipe.encoder_features, len(sources.events), len(measured_sources(sources.events)))
        pooling = Pooling(recipe.back_end.gaussians, plan.outputs, recipe.back_end.relevance)
        self.student = Student(network, pooling, len(groups), teacher.width if teacher else 1)
        if plan.start:
            start_from(plan.start, network, pooling, torch.from_numpy(self._batch(0)["frames"]).float())

    def run(self, stem: Path) -> Student:
        """Each stage's checkpoint is `stem` with a suffix."""
        recipe, plan = self._recipe, self._plan
        identity = recipe.model_dump_json(include={"seed", "mixing", "features", "teacher", "encoder"})
        identity += recipe.back_end.model_dump_json(include={"gaussians", "relevance"}) + self._mixer.sources.identity
        losses = partial(self._losses, None)
        job = loop.Job("encoder", self.student, self._optimisers(), plan, self._batch, losses, identity)
        loop.run(job, Path(f"{stem}.checkpoint"))
        if refinement := recipe.refinement:
            losses = partial(self._losses, refinement)
            identity += refinement.model_dump_json()
            make_batch = partial(self._refinement_batch, refinement)
            job = loop.Job("refinement", self.student, self._optimisers(), refinement, make_batch, losses, identity)
            loop.run(replace(job, frozen_norms_from=0), Path(f"{stem}.refinement"))
        return self.student.eval()

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        matrices = [layer.weight for layer in self.student.network.layers()]
        rest = [parameter for parameter in self.student.parameters() if all(parameter is not m for m in matrices)]
        return [
            Muon(matrices, self._plan.weight_decay),
            torch.optim.AdamW(rest, weight_decay=0.01, fused=True),
        ]

    def _batch(self, number: int) -> Batch:
        plan, mixer = self._plan, self._mixer
        finishing_round = number // plan.batches - plan.rounds
        profile = "finishing" if finishing_round >= 0 else mixer.settings.profile
        mixtures = mixed_windows(mixer, ENCODER_WINDOWS, number, plan.batch_seconds, profile)
        batch = stacked([self._example(mixture) for mixture in mixtures])
        if self._teacher and finishing_round in self._taught_rounds:
            batch |= _teacher_labels(self._teacher, mixtures, batch["activity"].shape[1])
        return batch

    def _refinement_batch(self, refinement: RefinementRecipe, number: int) -> Batch:
        mixtures = mixed_windows(self._mixer, REFINEMENT_WINDOWS, number, refinement.batch_seconds, refinement.profile)
        return stacked([self._example(mixture) for mixture in mixtures])

    def _example(self, mixture: Mixture) -> Labels:
        features, events = self._recipe.encoder_features, self._mixer.sources.events
        frames = whole_frames(features, mixture.samples)
        steps = len(frames) // STRIDE
        moments = (np.arange(steps) + 0.5) * STRIDE * features.hop_samples / RATE - self._plan.spans.delay
        return {
            "frames": frames[: steps * STRIDE].astype(np.float16),
            "unnamed": np.array(self._unnamed_numbers.get(mixture.scene.unnamed_group, 0)),
            **event_labels(mixture, events, moments),
            **measurement_labels(mixture, events, features, steps),
        }

    def _losses(self, refinement: RefinementRecipe | None, batch: Tensors, rng: Generator) -> Tensors:
        student, weights = self.student, self._plan.loss_weights
        dropout, supervector_dropout, emphasis = (
            (refinement.dropout, refinement.supervector_dropout, refinement.emphasis) if refinement else (0, 0, {})
        )
        _mask_bands(batch["frames"], rng)
        with loop.mixed_precision(refinement or self._plan):
            encoded = student.network(batch["frames"], dropout=dropout)
        supervectors = functional.dropout(student.pooling(encoded.embedding), supervector_dropout)
        columns = torch.tensor([*(emphasis.get(event, 1.0) for event in self._mixer.sources.events), 1.0, 1.0])
        attempt = Attempt(student, batch, encoded, supervectors, columns)
        applicable = [loss for loss in LOSSES if loss.label in batch]
        return {loss.name: weights.get(loss.name, loss.weight) * loss.compute(attempt) for loss in applicable}


def _mask_bands(frames: Tensor, rng: Generator) -> None:
    """Hide a few bands of half the windows, so that each pass sees a batch differently. The energies stay."""
    bands = frames.unflatten(2, (3, -1))[:, :, 1:]
    for window in np.flatnonzero(rng.random(len(bands)) < 0.5):
        first = rng.integers(bands.shape[3])
        bands[window, :, :, first : first + rng.integers(1, _MASKED_BANDS + 1)] = 0


def _teacher_labels(teacher: Teacher, mixtures: list[Mixture], steps: int) -> Batch:
    with torch.inference_mode():
        hidden, _, present = teacher(torch.from_numpy(np.array([mixture.samples for mixture in mixtures])))
        # Late, because the teacher also hears what follows each step.
        at_steps = functional.adaptive_avg_pool1d(hidden.transpose(1, 2), steps + 1)
        delayed = functional.pad(at_steps, (MEASUREMENT_DELAY, 0), "replicate")[..., :steps].transpose(1, 2)
    return {"teacher_present": present.numpy(), "teacher_steps": delayed.half().numpy()}
