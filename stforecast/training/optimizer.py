"""Muon for the hidden matrices and AdamW for the rest, as one optimiser, and the schedule of their rates."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.adamw import adamw

from stforecast.config import TrainConfig

MOMENTUM = 0.95  # Muon's


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value of `[batch, rows, columns]` towards 1, by five Newton-Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class MuonWithAdamW(torch.optim.Optimizer):
    """Muon is Nesterov momentum, orthogonalised (Jordan et al., 2024).

    `torch.optim.Muon` works in bf16, which is slow on processors without it. This one keeps float32,
    and takes matrices of one shape together. A parameter with no gradient is skipped.
    With `train.optimizer: adam`, the weight decay is part of the gradient, as in `torch.optim.Adam`.
    """

    def __init__(self, others: Sequence[Tensor], matrices: Sequence[Tensor], config: TrainConfig) -> None:
        groups = [
            {"name": "adamw", "params": others, "lr": config.learning_rate},
            {"name": "muon", "params": matrices, "lr": config.muon_rate},
        ]
        super().__init__(
            [group for group in groups if group["params"]], {"weight_decay": config.weight_decay}
        )
        self.adam = adam if config.optimizer == "adam" else adamw
        self.epsilon = config.epsilon

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                update = self._muon if group["name"] == "muon" else self._adamw
                if parameters := [each for each in group["params"] if each.grad is not None]:
                    update(parameters, group["lr"], group["weight_decay"])
        return loss

    def _adamw(self, parameters: list[Any], rate: float | Tensor, decay: float) -> None:
        states = [self.state[each] for each in parameters]
        for each, state in zip(parameters, states, strict=True):
            if not state:
                state.update(exp_avg=torch.zeros_like(each), exp_avg_sq=torch.zeros_like(each))
                state.update(step=torch.zeros((), device=each.device))
        self.adam(
            parameters,
            [each.grad for each in parameters],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            fused=all(each.is_floating_point() for each in parameters),
            has_complex=any(each.is_complex() for each in parameters),
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=decay,
            eps=self.epsilon,
            maximize=False,
        )

    def _muon(self, parameters: list[Any], rate: float | Tensor, decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in parameters:
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            by_shape[matrix.shape].append(matrix)
        for (rows, columns), matrices in by_shape.items():
            gradients = [matrix.grad for matrix in matrices]
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            updates = orthogonalise(torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM))
            torch._foreach_mul_(matrices, 1 - rate * decay)
            size = -rate * max(1, rows / columns) ** 0.5
            if isinstance(size, Tensor):  # reading it would wait for the GPU
                updates, size = updates.float() * size, 1
            torch._foreach_add_(matrices, updates.unbind(), alpha=size)


def rate_factor(step: int, steps: int, config: TrainConfig) -> float:
    """The share of the peak rate at `step`, counted from 0."""
    rising = max(round(config.warm_up * steps), 1)
    if config.schedule == "milestones":
        epochs_done = step * config.epochs // steps
        passed = sum(milestone <= epochs_done for milestone in config.milestones)
        return min((step + 1) / rising, 1) * config.milestone_factor**passed
    if step < rising:
        return (step + 1) / rising
    gone = (step - rising) / max(steps - rising, 1)
    return 1 - gone if config.schedule == "linear" else (1 + math.cos(math.pi * gone)) / 2
