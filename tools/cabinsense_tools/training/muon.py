"""The Muon optimiser (Jordan et al., 2024) in float32.

Torch's own always works in bfloat16. On a processor that lacks it, that makes a training step over half as long again.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_UPDATE_RMS = 0.2  # that of AdamW, so that both take one learning rate


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 1e-3, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]  # it takes no closure
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalised(matrix.grad.lerp(momentum, _MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(update, alpha=group["lr"] * _UPDATE_RMS * max(matrix.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """With all its singular values brought near one."""
    matrix = matrix / matrix.norm().clamp_min(1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC), matrix, beta=_LINEAR)
    return matrix
