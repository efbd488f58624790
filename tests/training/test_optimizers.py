import math

import pytest
import torch

from stforecast.config import TrainConfig
from stforecast.training.optimizers import Muon, Updater, orthogonalise, rate_factor


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_orthogonalising_is_near_the_polar_factor(shape):
    torch.manual_seed(0)
    matrices = torch.randn(3, *shape)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    in_own_basis = left.mT @ orthogonalise(matrices) @ right.mT
    torch.testing.assert_close(in_own_basis, torch.eye(16).expand(3, -1, -1), atol=0.35, rtol=0)


def test_muon_follows_torchs_own():
    torch.manual_seed(0)
    ours, theirs = ([torch.nn.Parameter(torch.ones(48, 16)) for _ in range(2)] for _ in range(2))
    optimizers = Muon(ours, 0.02, 0.1), torch.optim.Muon(theirs, 0.02, 0.1)
    for _ in range(5):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (torch.cat(ours) - torch.cat(theirs)).norm() < 0.03 * (torch.cat(theirs) - 1).norm()


def test_rates_rise_for_a_tenth_and_then_fall():
    steps = 0, 9, 10, 40, 99
    assert [rate_factor(step, 100, "linear") for step in steps] == pytest.approx([0.1, 1, 1, 2 / 3, 1 / 90])
    assert rate_factor(40, 100, "cosine") == pytest.approx(math.cos(math.pi / 6) ** 2)
    assert rate_factor(0, 1, "linear") == 1


@pytest.mark.parametrize(("averaging", "lag"), [(0, 0), (0.05, 4)])
def test_the_average_trails_the_weights_and_is_swapped_back(averaging, lag):
    model = torch.nn.Linear(1, 1, bias=False)
    updater = Updater(model, TrainConfig(averaging=averaging, learning_rate=1e-12), steps=100)
    for step in range(100):
        model.weight.data.fill_(step)
        model.weight.grad = torch.zeros(1, 1)
        updater.update()
    with updater.averaged():
        assert model.weight.item() == pytest.approx(99 - lag, abs=0.01)  # a memory of m steps lags by m - 1
    assert model.weight.item() == 99
