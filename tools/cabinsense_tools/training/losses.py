"""What the encoder is trained to do, as a list of named losses. A new target is one more entry in `LOSSES`."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from cabinsense.bundle.manifest import CUT_START_STEPS, SHORTEST_WORD_STEPS
from cabinsense_tools.training.network import Encoded, Network, Pooling
from cabinsense_tools.training.rehearsal import Tensors

_UNNAMED_RANK = 24  # few enough directions that recordings of one kind of sound must share them
_LEVEL_FLOOR = 10 ** (-26 / 10)  # relative to the driver: below it, a level's error does not matter
_TEMPERATURE = 2.0


class Student(nn.Module):
    """The encoder with its Gaussians, and the heads that only training uses."""

    def __init__(self, network: Network, pooling: Pooling, unnamed_groups: int, teacher_width: int) -> None:
        super().__init__()
        self.network, self.pooling = network, pooling
        self.present = nn.Linear(pooling.outputs, network.activity.out_features + 2)
        self.unnamed = nn.Sequential(
            nn.Linear(pooling.outputs, _UNNAMED_RANK, bias=False), nn.Linear(_UNNAMED_RANK, unnamed_groups + 1)
        )
        self.imitation = nn.Linear(network.activity.in_features, teacher_width)


class Attempt(NamedTuple):
    """One batch, and what the student made of it."""

    student: Student
    batch: Tensors
    encoded: Encoded
    supervectors: Tensor
    emphasis: Tensor  # a weight for each column of the label `present`


def _present(attempt: Attempt) -> Tensor:
    return cross_entropy(attempt.student.present(attempt.supervectors), attempt.batch["present"], attempt.emphasis)


def _activity(attempt: Attempt) -> Tensor:
    return cross_entropy(attempt.encoded.activity, attempt.batch["activity"], attempt.emphasis[:-2])


def _shares(attempt: Attempt) -> Tensor:
    return -(attempt.encoded.share_logits.log_softmax(dim=-2) * attempt.batch["shares"]).sum(dim=-2).mean()


def _levels(attempt: Attempt) -> Tensor:
    """The error, in nepers, of the energies within the command: the driver's, the noise's, and all the rest's."""
    batch, encoded = attempt.batch, attempt.encoded

    def totals(powers: Tensor) -> Tensor:
        energies = (powers * batch["in_command"].unsqueeze(-1)).sum(dim=1)
        return torch.cat([energies[:, :2], energies[:, 2:].sum(dim=1, keepdim=True)], dim=1)

    true = totals((batch["shares"] * encoded.band_powers.unsqueeze(-2)).sum(dim=-1))
    floor = _LEVEL_FLOOR * true[:, :1] + 1e-14
    return functional.smooth_l1_loss((totals(encoded.powers) + floor).log(), (true + floor).log(), beta=0.3)


def _speech(attempt: Attempt) -> Tensor:
    batch = attempt.batch
    speaking, cut_start, cut_end = attempt.encoded.speech.unbind(dim=-1)
    cut_start = cut_start[:, CUT_START_STEPS]
    return (
        cross_entropy(speaking, batch["speaking"])
        + cross_entropy(cut_start, batch["cut_start"].unsqueeze(1).expand_as(cut_start))
        + cross_entropy(cut_end, batch["cut_end"]) / 2
        + cross_entropy(speaking.topk(SHORTEST_WORD_STEPS).values.mean(dim=1), batch["speaking"].amax(dim=1))
    )


def _unnamed(attempt: Attempt) -> Tensor:
    return functional.cross_entropy(attempt.student.unnamed(attempt.supervectors), attempt.batch["unnamed"].long())


def _teacher_scores(attempt: Attempt) -> Tensor:
    soft_labels = torch.sigmoid(attempt.batch["teacher_present"] / _TEMPERATURE)
    return cross_entropy(attempt.student.present(attempt.supervectors) / _TEMPERATURE, soft_labels) * _TEMPERATURE


def _teacher_steps(attempt: Attempt) -> Tensor:
    steps = attempt.batch["teacher_steps"]
    imitated = attempt.student.imitation(attempt.encoded.hidden)
    return 1 - functional.cosine_similarity(imitated, steps - steps.mean(dim=(0, 1)), dim=-1).mean()


class Loss(NamedTuple):
    name: str
    label: str  # it counts in the batches that have this label
    weight: float
    compute: Callable[[Attempt], Tensor]


LOSSES = [
    Loss("present", "present", 2.5, _present),
    Loss("activity", "activity", 1.0, _activity),
    Loss("shares", "shares", 0.7, _shares),
    Loss("levels", "shares", 0.2, _levels),
    Loss("speech", "speaking", 0.35, _speech),
    Loss("unnamed", "unnamed", 0.03, _unnamed),
    Loss("teacher_scores", "teacher_present", 1.0, _teacher_scores),
    Loss("teacher_steps", "teacher_steps", 0.7, _teacher_steps),
]
