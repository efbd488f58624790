"""Reading earlier days against the level that traffic has lately had."""

from typing import NamedTuple

import torch
from torch import Tensor

PRIOR = 2.0  # readings that the level of training is worth beside the recent ones
LEAST_SPREAD = 0.1  # in scaled units
HIDDEN_DAYS = 0.2  # in training
CUT_SHORT = 0.05  # the share of training windows that are given less history, as `predict` may be


class Level(NamedTuple):
    """A sensor's mean and spread. Against them, a quiet winter looks like a busy summer."""

    mean: Tensor
    spread: Tensor

    def relative(self, values: Tensor) -> Tensor:
        if not self.spread.requires_grad:
            return (values - self.mean) / self.spread
        # The probe follows gradients through the level, and one missing value would make them all NaN.
        missing = values.isnan()
        return torch.where(missing, torch.nan, (values.masked_fill(missing, 0) - self.mean) / self.spread)

    def absolute(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.mean, values, self.spread)

    def within(self, outer: "Level | None") -> "Level":
        """This level, which is relative to `outer`, in the units that `outer` is in."""
        return self if outer is None else Level(outer.absolute(self.mean), outer.spread * self.spread)

    def first(self, channels: int) -> "Level":
        """Where the last axis runs over channels."""
        return Level(self.mean[..., :channels], self.spread[..., :channels])

    def widened(self) -> "Level":
        """For values that have one more axis."""
        return Level(self.mean[..., None], self.spread[..., None])


class History(NamedTuple):
    readings: Tensor  # [sensor, batch, target, day, step], relative to `lately`; NaN where missing
    unlike: Tensor  # [batch, step, day]: that day was of another kind, as a Sunday is to a working day
    trained: Level
    lately: Level

    def as_lately(self, usual: Tensor) -> Tensor:
        """The profile's features, which come from training, in the units of `lately.relative`."""
        level = self.trained.widened()
        is_mean = torch.arange(usual.shape[-1], device=usual.device) != 1
        return (usual - level.mean * is_mean) / level.spread


def levels(past: Tensor, any_day: Tensor) -> tuple[Level, Level]:
    """The level in training, and the level lately.

    `past` is `[..., day, step]`, NaN where missing. `any_day` is `[..., step, (mean, mean square)]` in
    training. Each reading is set against its own time of day, so that a history with only nights in it does
    not look quiet. With no readings, the two levels are the same.
    """
    usual, square = any_day.unbind(-1)
    mean = usual.mean(-1, keepdim=True)
    variance = (square - 2 * usual * mean + mean**2).clamp(min=0) + LEAST_SPREAD**2  # [..., step]
    trained = Level(mean, variance.mean(-1, keepdim=True).sqrt())

    there = ~past.isnan()
    counts, past = there.sum(-2), torch.where(there, past, 0)
    drift = (past.sum(-2) - counts * usual).sum(-1, keepdim=True) / (counts.sum(-1, keepdim=True) + PRIOR)
    squares = ((past - (mean + drift)[..., None]) ** 2 + LEAST_SPREAD**2) * there
    seen, expected = (each.sum(-1, keepdim=True) for each in (squares.sum(-2), counts * variance))
    prior = PRIOR * trained.spread**2
    return trained, Level(mean + drift, trained.spread * ((seen + prior) / (expected + prior)).sqrt())


def thinned(past: Tensor) -> Tensor:
    """Hides some days of `[sensor, batch, target, day, step]`, or the model would know windows by them.

    Now and then a window also loses all its older days, or all.
    """
    days = torch.arange(past.shape[3], device=past.device)[:, None]
    kept = torch.rand(past.shape[1], 1, 1, 1, device=past.device) * (len(days) + 1) / CUT_SHORT - 1
    shown = torch.rand_like(past[..., :1]) >= HIDDEN_DAYS
    return torch.where(shown & (days < kept), past, torch.nan)
