"""The teacher: a pretrained Whisper encoder, fine-tuned on the mixer's windows. It has heard far more than we have."""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import gelu

from cabinsense.bundle.manifest import RATE
from cabinsense_tools.mixing.mixer import Mixer
from cabinsense_tools.training import loop
from cabinsense_tools.training.batches import TEACHER_WINDOWS, Batch, mixed_windows, stacked
from cabinsense_tools.training.labels import event_labels
from cabinsense_tools.training.recipe import Recipe, TeacherRecipe
from cabinsense_tools.training.rehearsal import Tensors

STEP_SAMPLES = 320
_HEAD_GAIN = 15  # the new head must learn faster than the pretrained layers


class Teacher(nn.Module):
    def __init__(self, recipe: TeacherRecipe, events: int) -> None:
        from transformers import WhisperFeatureExtractor, WhisperModel  # slow to import, and only a teacher needs it

        super().__init__()
        self._recipe, self._events = recipe, events
        self._extractor = WhisperFeatureExtractor.from_pretrained(recipe.model)
        self.encoder = WhisperModel.from_pretrained(recipe.model, dtype=torch.float32).encoder
        self.encoder.embed_positions.requires_grad_(False)
        self.width: int = self.encoder.config.d_model
        # Without it, the first steps teach the layers to give every window the mean answer, and they forget.
        self.centring = nn.BatchNorm1d(self.width, momentum=0.02, affine=False)
        self.head = nn.Linear(self.width, 2 * events + 2)
        nn.init.zeros_(self.head.weight)
        nn.init.constant_(self.head.bias, -2 / _HEAD_GAIN)

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The hidden steps, their activity, and the window's logits in the order of the label `present`."""
        encoder, log_mel = self.encoder, self._log_mel(samples)
        # Whisper's own forward pass insists on 30 s of audio, which would be ten times the work.
        with loop.mixed_precision(self._recipe):
            hidden = gelu(encoder.conv2(gelu(encoder.conv1(log_mel)))).transpose(1, 2)
            hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
            for layer in encoder.layers:
                hidden = layer(hidden, None)
        hidden = self.centring(encoder.layer_norm(hidden.float()).flatten(0, 1)).view_as(hidden)
        logits = self.head(hidden) * _HEAD_GAIN
        present = logits[..., self._events :].logsumexp(dim=1) - math.log(logits.shape[1])
        return hidden, logits[..., : self._events], present

    def _log_mel(self, samples: Tensor) -> Tensor:
        samples = 0.5 * samples / (samples.abs().amax(dim=1, keepdim=True) + 1e-9)
        features = self._extractor(samples.numpy(), sampling_rate=RATE, padding="longest", return_tensors="pt")
        return torch.as_tensor(features.input_features)


def train_teacher(recipe: Recipe, mixer: Mixer, checkpoint: Path) -> Teacher:
    plan, events = recipe.teacher, mixer.sources.events
    assert plan
    teacher = Teacher(plan, len(events))

    def make_batch(number: int) -> Batch:
        mixtures = mixed_windows(mixer, TEACHER_WINDOWS, number, plan.batch_seconds, "finishing")
        moments = (np.arange(len(mixtures[0].samples) // STEP_SAMPLES) + 0.5) * STEP_SAMPLES / RATE
        return stacked([event_labels(mixture, events, moments) | {"samples": mixture.samples} for mixture in mixtures])

    def losses(batch: Tensors, _: Generator) -> Tensors:
        _hidden, activity, present = teacher(batch["samples"])
        return {
            "present": cross_entropy(present, batch["present"]),
            "activity": cross_entropy(activity, batch["activity"]),
        }

    optimiser = torch.optim.AdamW(teacher.parameters(), betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    identity = recipe.model_dump_json(include={"mixing", "teacher"}) + mixer.sources.identity
    loop.run(loop.Job("teacher", teacher, [optimiser], plan, make_batch, losses, identity), checkpoint)
    return teacher.eval()
