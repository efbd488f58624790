"""A training step on the METR-LA week, to be timed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.common import LA_GRAPH, WEEK
from stforecast.config import resolve
from stforecast.runs.fit.problem import Problem, prepare
from stforecast.runs.use.forecaster import build_forecaster, show_training_rows, task_of
from stforecast.training.loss import summed_loss
from stforecast.training.optimizer import MuonWithAdamW
from stforecast.training.plan import make_plan


def our_step(*settings: dict[str, Any], fast_paths: bool = True) -> Callable[[], None]:
    return step_on(prepare(WEEK, LA_GRAPH, None, resolve(*settings)), fast_paths)


def step_on(problem: Problem, fast_paths: bool = True) -> Callable[[], None]:
    """Gathering the batch, forward, backward and the update, at the trainer's batch size and precision."""
    config = problem.config
    plan = make_plan(config, task_of(config, problem.record, problem.adjacency), len(problem.split.train))
    sample = problem.sample().map(torch.tensor)
    forecaster = build_forecaster(config, problem.record, problem.adjacency, None, sample).train()
    show_training_rows(forecaster, problem.training_rows)
    if fast_paths:
        forecaster.model.speed_up_training()
    hidden = forecaster.model.hidden_matrices()
    others = [each for each in forecaster.parameters() if each not in set(hidden)]
    optimizer = MuonWithAdamW(others, hidden, config.train)
    windows, rng = problem.windows(), np.random.default_rng(0)

    def step() -> None:
        batch = windows[rng.choice(problem.split.train, plan.batch_size)].map(torch.from_numpy)
        with torch.autocast("cpu", torch.bfloat16, enabled=plan.bf16):
            forecast = forecaster(batch)
        (summed_loss(forecast, batch, forecaster.target_std) / forecast.median.numel()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
