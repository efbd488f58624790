"""One update of the weights: AdamW and Muon, their schedule, and the running average."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from stforecast.config import TrainConfig

WARM_UP = 0.1  # of the run
MUON_FROM = 16  # rows and columns; a thinner matrix is an input or output layer, which suits AdamW


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value of `[batch, rows, columns]` towards 1, by five Newton-Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al., 2024).

    `torch.optim.Muon` works in bf16, which is slow on processors without it. This one keeps float32,
    and takes matrices of one shape together.
    """

    MOMENTUM = 0.95

    def __init__(self, matrices: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape[matrix.shape].append(matrix)
        for (rows, columns), matrices in by_shape.items():
            gradients = torch.stack([matrix.grad for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - self.MOMENTUM)
            updates = orthogonalise(gradients.lerp_(momentum, self.MOMENTUM))
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(
                matrices, updates.unbind(), alpha=-group["lr"] * max(1, rows / columns) ** 0.5
            )


def rate_factor(step: int, steps: int, schedule: str) -> float:
    """The share of the peak rate at `step`, counted from 0."""
    rising = max(round(WARM_UP * steps), 1)
    if step < rising:
        return (step + 1) / rising
    gone = (step - rising) / (steps - rising)
    return 1 - gone if schedule == "linear" else (1 + math.cos(math.pi * gone)) / 2


class Updater:
    """Takes each of the `steps` steps of a run."""

    def __init__(self, model: nn.Module, config: TrainConfig, steps: int) -> None:
        self.config, self.steps, self.step = config, steps, 0
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        hidden = {
            id(layer.weight)
            for layer in model.modules()
            if config.optimizer == "muon"
            and isinstance(layer, nn.Linear)
            and min(layer.weight.shape) >= MUON_FROM
        }
        matrices = [parameter for parameter in self.parameters if id(parameter) in hidden]
        others = [parameter for parameter in self.parameters if id(parameter) not in hidden]
        self.optimizers: list[torch.optim.Optimizer] = []
        if others:
            fused = all(parameter.is_floating_point() for parameter in others)
            decay = config.weight_decay
            self.optimizers.append(
                torch.optim.AdamW(others, config.learning_rate, weight_decay=decay, fused=fused)
            )
        if matrices:
            self.optimizers.append(Muon(matrices, config.muon_rate, config.weight_decay))
        self.average = [parameter.detach().clone() for parameter in self.parameters]

    @torch.no_grad()
    def update(self) -> bool:
        """Apply the gradients and clear them. If they are not finite, change nothing and return False."""
        if not nn.utils.clip_grad_norm_(self.parameters, self.config.clip, foreach=True).isfinite():
            return False
        factor = rate_factor(self.step, self.steps, self.config.schedule)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * factor
            optimizer.step()
            optimizer.zero_grad()
        self.step += 1
        # Early on, a long memory would hold on to the untrained weights.
        memory = min(self.config.averaging * self.steps, self.step / 5)
        torch._foreach_lerp_(self.average, self.parameters, 1 / max(memory, 1))  # type: ignore[arg-type]
        return True

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside, the model holds the running average of its weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for parameter, average in zip(self.parameters, self.average, strict=True):
            held = parameter.clone()
            parameter.copy_(average)
            average.copy_(held)

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "average": self.average,
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        for average, saved in zip(self.average, state["average"], strict=True):
            average.copy_(saved)
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
