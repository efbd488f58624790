import math

import pytest
import torch

from stforecast.config import TrainConfig
from stforecast.training.optimizer import MuonWithAdamW, orthogonalise, rate_factor


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_orthogonalising_is_near_the_polar_factor(shape):
    torch.manual_seed(0)
    matrices = torch.randn(3, *shape)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    in_own_basis = left.mT @ orthogonalise(matrices) @ right.mT
    torch.testing.assert_close(in_own_basis, torch.eye(16).expand(3, -1, -1), atol=0.35, rtol=0)


@pytest.mark.parametrize(("kind", "tolerance"), [("muon", 0.03), ("adamw", 1e-6)])
def test_each_part_follows_torchs_own_and_skips_what_has_no_gradient(kind, tolerance):
    torch.manual_seed(0)
    ours, theirs = ([torch.nn.Parameter(torch.ones(48, 16)) for _ in range(3)] for _ in range(2))
    if kind == "muon":
        optimizers = MuonWithAdamW([], ours, TrainConfig()), torch.optim.Muon(theirs, 0.02, 0.1)
    else:
        optimizers = MuonWithAdamW(ours, [], TrainConfig()), torch.optim.AdamW(theirs, 4e-3, weight_decay=0.1)
    for step in range(6):
        for place, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            gradient = torch.randn_like(one)
            one.grad, other.grad = (None, None) if step == 2 * place else (gradient, gradient.clone())
        for optimizer in optimizers:
            optimizer.step()
    assert (torch.cat(ours) - torch.cat(theirs)).norm() < tolerance * (torch.cat(theirs) - 1).norm() + 1e-5


def test_rates_rise_for_the_warm_up_and_then_fall():
    linear, cosine = (TrainConfig(schedule=each, warm_up=0.1) for each in ("linear", "cosine"))
    steps = 0, 9, 10, 40, 99
    assert [rate_factor(step, 100, linear) for step in steps] == pytest.approx([0.1, 1, 1, 2 / 3, 1 / 90])
    assert rate_factor(40, 100, cosine) == pytest.approx(math.cos(math.pi / 6) ** 2)
    assert rate_factor(0, 1, linear) == 1
