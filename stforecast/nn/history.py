"""Reading earlier days: the level that traffic has lately had, and future steps that query the past."""

import os
from typing import NamedTuple

from torch import Tensor, nn

from stforecast.nn.attention import TemporalBlock

PRIOR = 2.0  # readings that the level of training is worth beside the recent ones
LEAST_SPREAD = float(os.environ.get("X_FLOOR", 0.1))  # in scaled units


class Level(NamedTuple):
    """A sensor's mean and spread. Measured against them, a quiet winter looks like a busy summer."""

    mean: Tensor
    spread: Tensor

    def relative(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread


def levels(past: Tensor, any_day: Tensor) -> tuple[Level, Level]:
    """The level in training and the level lately, each `[..., 1]`.

    `past` is `[..., day, step]`, NaN where missing. `any_day` is `[..., step, (mean, mean square)]` in
    training. Each reading is set against its own time of day, so that a history with only nights in it does
    not look quiet. With no readings, the two levels are the same.
    """
    usual, square = any_day.unbind(-1)
    mean = usual.mean(-1, keepdim=True)
    variance = (square - 2 * usual * mean + mean**2).clamp(min=0) + LEAST_SPREAD**2  # [..., step]
    trained = Level(mean, variance.mean(-1, keepdim=True).sqrt())

    counts = (~past.isnan()).sum(-2)
    drift = (past.nansum(-2) - counts * usual).sum(-1, keepdim=True) / (counts.sum(-1, keepdim=True) + PRIOR)
    seen = ((past - (mean + drift)[..., None]) ** 2 + LEAST_SPREAD**2).nansum(-2).sum(-1, keepdim=True)
    expected, prior = (counts * variance).sum(-1, keepdim=True), PRIOR * trained.spread**2
    return trained, Level(mean + drift, trained.spread * ((seen + prior) / (expected + prior)).sqrt())


class PastDays(nn.Module):
    """Each future step attends over the same stretch of earlier days.

    A key is one time of day, on all those days at once. So the diagonal is a step's own time of day, and a
    rush hour that comes early lies just off it.
    """

    def __init__(self, features: int, block: TemporalBlock) -> None:
        super().__init__()
        width = block.attention.out.out_features
        self.embed = nn.Linear(features, width)
        self.norm = nn.LayerNorm(width)
        self.block = block

    def forward(self, future: Tensor, past: Tensor, position: Tensor) -> Tensor:
        """`future` is `[sequence, step, width]`, and `past` is `[sequence, step, feature]`."""
        memory = self.embed(past)
        if os.environ.get("X_DIRECT", "1") == "1":
            future = future + memory
        return self.block(future, self.norm(memory + position))
