import pytest
import torch

from cabinsense_tools.training.muon import Muon


@pytest.mark.parametrize("shape", [(32, 72), (72, 32)])
def test_it_moves_a_matrix_as_torchs_muon_does(shape):
    start, *gradients = torch.randn(6, *shape, generator=torch.Generator().manual_seed(0))
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimisers = Muon([ours], 0.1), torch.optim.Muon([theirs], weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        ours.grad = theirs.grad = gradient
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # bfloat16 has only eight bits
