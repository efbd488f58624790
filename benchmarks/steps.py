"""Training steps on the METR-LA week, to be timed: the plain model's, and the trainer's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from common import LA_GRAPH, WEEK
from stforecast.training.fitting import initial_forecaster
from stforecast.training.optimizers import Updater
from stforecast.training.step import Step
from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from stforecast.config import resolve
from stforecast.data.windows import Windows
from stforecast.runs.problem import Problem, prepare
from stforecast.training.plan import Plan, make_plan

PLAIN_BATCH = 32
PLAIN_SIZE = {
    "model": {"width": 64, "heads": 8, "feedforward": 128, "blocks": 2, "space": "gcn", "graph_layers": 2},
    "train": {"batch_size": PLAIN_BATCH},
}


class Plain(nn.Module):
    """Two stock Transformer layers and two GCN layers."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        assert problem.adjacency is not None
        edges = problem.adjacency.tocoo()
        self.edges = torch.tensor(np.stack([edges.row, edges.col])).long(), torch.tensor(edges.data).float()
        self.embed = nn.Linear(1, 64)
        self.position = nn.Parameter(torch.zeros(12, 64))
        self.time = nn.Sequential(
            *(nn.TransformerEncoderLayer(64, 8, 128, dropout=0, batch_first=True) for _ in range(2))
        )
        self.space = nn.ModuleList(GCNConv(64, 64, cached=True) for _ in range(2))
        self.head = nn.Linear(64, 12)

    def forward(self, x: Tensor) -> Tensor:
        steps = self.embed(x.transpose(1, 2)) + self.position
        hidden = self.time(steps.flatten(0, 1))[:, -1].unflatten(0, steps.shape[:2])
        for layer in self.space:
            hidden = layer(hidden, *self.edges).relu()
        return self.head(hidden).transpose(1, 2)


def _batches(problem: Problem, size: int) -> Callable[[], list[Tensor]]:
    windows, rng = Windows(problem.series, 12, 12), np.random.default_rng(0)
    return lambda: list(map(torch.from_numpy, windows[rng.integers(len(problem.split.train), size=size)]))


def plain_step() -> tuple[Callable[[], None], float]:
    """The step, and how many of them make an epoch."""
    problem = prepare(WEEK, LA_GRAPH, None, resolve())
    model, batch = Plain(problem), _batches(problem, PLAIN_BATCH)
    optimizer = torch.optim.AdamW(model.parameters())
    (mean,), (std,) = problem.record.mean, problem.record.std

    def step() -> None:
        readings, _, targets = batch()
        optimizer.zero_grad()
        (model((readings - mean) / std) * std + mean - targets).abs().mean().backward()
        optimizer.step()

    return step, len(problem.split.train) / PLAIN_BATCH


def our_step(*settings: dict[str, Any]) -> tuple[Callable[[], None], Plan]:
    """Gathering the batch, forward, backward and the update, by the paths that the trainer would choose."""
    problem = prepare(WEEK, LA_GRAPH, None, resolve(None, *settings))
    plan, forecaster = make_plan(problem), initial_forecaster(problem, None).train()
    loss, batch = Step(forecaster, plan.bf16, plan.lanes, plan.compile), _batches(problem, plan.batch_size)
    updater = Updater(forecaster, problem.config.train, 10_000)

    def step() -> None:
        error, count = loss(*batch())
        (error / count).backward()
        updater.update()

    return step, plan
