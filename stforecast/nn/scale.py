"""A scale for each sensor, so that a footpath beside a motorway is not lost in the motorway's noise."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from stforecast.data.batch import Batch
from stforecast.nn.history import Level

FAR = 5.0  # spreads from the mean; a model is shown no reading beyond it
CONSTANT = 1e-6  # a spread below this is rounding, in the network's scaled units


class SensorScale(nn.Module):
    """Each sensor's mean and spread over the training rows, in the network's scaled units.

    An untrained sensor has none, so it is measured in each window against the other sensors.
    """

    totals: Tensor  # [sensor, channel, (count, mean, variance)]
    fitted: Tensor  # [sensor, channel, (mean, spread)]
    untrained: Tensor  # [sensor, 1]
    zero: Tensor  # [channel]

    def __init__(self, sensors: int, zero: Sequence[float], untrained: Sequence[int]) -> None:
        """`zero` is a reading of 0 in each channel, scaled."""
        super().__init__()
        self.register_buffer("totals", torch.zeros(sensors, len(zero), 3))
        self.register_buffer("fitted", torch.tensor([0.0, 1.0]).repeat(sensors, len(zero), 1))
        self.register_buffer("zero", torch.tensor(zero), persistent=False)
        self.register_buffer("untrained", torch.zeros(sensors, 1, dtype=torch.bool), persistent=False)
        self.any_untrained = 0 < len(untrained) < sensors
        self.untrained[list(untrained)] = self.any_untrained

    @property
    def level(self) -> Level:
        """`[sensor, channel]`."""
        return Level(self.fitted[..., 0], self.fitted[..., 1])

    def fit(self, rows: Iterable[Tensor]) -> None:
        """Add stretches of training rows, `[time, sensor, channel]` with NaN where missing, to any before.

        A constant sensor takes the least spread of the others, and an untrained one that of the network.
        """
        for readings in rows:
            self._add(readings)
        count, mean, variance = self.totals.unbind(-1)
        spread = variance.sqrt()
        trained = (count > 0) & ~self.untrained
        varies = trained & (spread > CONSTANT)
        least = torch.where(varies, spread, 1).amin(0)
        spread = torch.where(varies, spread, least)
        self.fitted.copy_(torch.stack([torch.where(trained, mean, 0), torch.where(trained, spread, 1)], -1))

    def restore(self, totals: Tensor) -> None:
        """Go on from the `totals` of an earlier fit."""
        self.totals.copy_(totals)
        self.fit([])

    def _add(self, readings: Tensor) -> None:
        readings = readings.double()  # a quiet sensor's spread is a tiny share of its scaled mean
        count, mean, variance = self.totals.double().unbind(-1)
        total = count + (~readings.isnan()).sum(0)
        new_mean = (count * mean + readings.nansum(0)) / total.clamp(min=1)
        squares = count * (variance + (mean - new_mean) ** 2) + (readings - new_mean).square().nansum(0)
        self.totals.copy_(torch.stack([total, new_mean, squares / total.clamp(min=1)], -1))

    def forward(self, readings: Tensor) -> Level:
        """`[batch or 1, 1, sensor, channel]`, for `[batch, time, sensor, channel]`."""
        mean, spread = (each[None, None] for each in self.level)
        if not self.any_untrained:
            return Level(mean, spread)
        guess = self._guessed(readings)
        return Level(
            torch.where(self.untrained, guess.mean, mean), torch.where(self.untrained, guess.spread, spread)
        )

    def _guessed(self, readings: Tensor) -> Level:
        """A sensor that reads a tenth of what the trained ones do has a tenth of their mean and spread."""
        trained = ~self.untrained
        sizes = (self.level.mean - self.zero).abs()
        typical_size = (sizes * trained).sum(0) / trained.sum()
        typical_spread = (self.level.spread * trained).sum(0) / trained.sum()

        observed = ~readings.isnan()
        amounts = torch.where(observed, readings - self.zero, 0).abs()
        read = (amounts * trained).sum(2, keepdim=True)
        expected = (sizes * (observed & trained)).sum(2, keepdim=True)
        busy = (read + CONSTANT) / (expected + CONSTANT)  # [batch, time, 1, channel]; 1 at an average hour
        typical = (busy * typical_size * observed).sum(1, keepdim=True)
        share = (amounts.sum(1, keepdim=True) + CONSTANT) / (typical + CONSTANT)
        least = self.level.spread.amin(0)
        return Level(self.zero + share * typical_size, torch.maximum(share * typical_spread, least))


def containing(values: Tensor) -> Level:
    """The level `[..., 1]` nearest to 0 and 1 against which no value of `[..., time]` is beyond `FAR`.

    A lane that was shut in training may open, and then reads hundreds of its spreads.
    """
    missing = values.isnan()
    any_read = (~missing).sum(-1, keepdim=True) > 0
    low = torch.where(any_read, values.masked_fill(missing, torch.inf).amin(-1, keepdim=True), 0)
    high = torch.where(any_read, values.masked_fill(missing, -torch.inf).amax(-1, keepdim=True), 0)
    mean = (low - FAR).clamp(min=0) + (high + FAR).clamp(max=0)
    return Level(mean, (torch.maximum(high - mean, mean - low) / FAR).clamp(min=1))


def relative_batch(batch: Batch[Tensor], level: Level, targets: int) -> Batch[Tensor]:
    """In each sensor's own units."""
    of_targets = level.first(targets)
    of_days = Level(of_targets.mean[:, None], of_targets.spread[:, None])
    return batch._replace(
        readings=level.relative(batch.readings),
        targets=None if batch.targets is None else of_targets.relative(batch.targets),
        history=None if batch.history is None else of_days.relative(batch.history),
    )
