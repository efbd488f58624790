"""Each sensor's usual readings, by the time of day and the kind of day."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stforecast.data.week import WEEKEND
from stforecast.nn.calendar import Week, day_slots

# Standard deviations of how a kind of day that training lacks may differ: the logarithm of its swing through
# the day, and its level as a share of the sensor's spread.
OTHER_SWING, OTHER_LEVEL = 0.4, 0.7
SHARED, OWN = 0.8, 0.6  # of such a difference, by all sensors and by one; their squares sum to 1


class Usual(NamedTuple):
    """Each is `[batch, step, sensor, feature]`."""

    features: Tensor  # the mean and the spread on this kind of day and, if weekly, the mean on this weekday
    any_day: Tensor  # the mean and the mean square at this time of any day

    def shifted(self, share: float) -> "Usual":
        """Each sensor's means, off by a random share of its spread, as they are once traffic has changed."""
        mean, spread, *on_weekday = self.features.unbind(-1)
        shift = share * torch.randn_like(mean[:, :1]) * spread
        features = mean + shift, spread, *(each + shift for each in on_weekday)
        return Usual(torch.stack(features).movedim(0, -1), self.any_day)

    def distorted(self, steps: Tensor, overall: Tensor) -> "Usual":
        """At these `steps`, `[batch, step]`, the means are as far off as those of another kind of day."""
        centre, square = overall[:, None].unbind(-1)
        first = self.features[:, :1, :, :1]
        swing, level = (
            SHARED * torch.randn_like(first[:, :, :1]) + OWN * torch.randn_like(first) for _ in range(2)
        )
        other = centre + (self.features - centre) * (OTHER_SWING * swing).exp()
        other = other + OTHER_LEVEL * level * (square - centre**2).clamp(min=0).sqrt()
        is_mean = torch.arange(self.features.shape[-1], device=steps.device) != 1
        return Usual(torch.where(steps[..., None, None] & is_mean, other, self.features), self.any_day)


class DailyProfile(nn.Module):
    """Each sensor's usual scaled reading at the steps of a window and of its horizon.

    It holds the training totals by day and slot. A training window's own readings are taken out of
    them: left in, they give the targets away, and the model learns to trust the profile too much.
    """

    by_kind: Tensor  # [weekday or weekend, slot, sensor, (count, sum, sum of squares)]
    by_day: Tensor | None  # [weekday, slot, sensor, (count, sum)]
    overall: Tensor  # [sensor, (mean, mean square)]

    # How many readings a coarser mean is worth, when a finer one is drawn towards it.
    SENSOR_PRIOR, SLOT_PRIOR, KIND_PRIOR = 0.01, 0.05, 2.0

    def __init__(self, sensors: int, slots: int, weekly: bool, weekend: Sequence[int] = WEEKEND) -> None:
        super().__init__()
        self.week = Week(weekend)
        self.features = 3 if weekly else 2
        self.register_buffer("by_kind", torch.zeros(2, slots, sensors, 3))
        self.register_buffer("by_day", torch.zeros(7, slots, sensors, 2) if weekly else None)
        self.register_buffer("overall", torch.zeros(sensors, 2))

    def observe(self, readings: Tensor, time_of_day: Tensor, weekday: Tensor) -> None:
        """Add scaled training rows `[time, sensor]`, NaN where missing. `total` follows the last."""
        slots = self.by_kind.shape[1]
        slot, day, moments = day_slots(time_of_day, slots), weekday.long(), _moments(readings).movedim(0, -1)
        self.by_kind.flatten(0, 1).index_add_(0, self.week.rests(day) * slots + slot, moments)
        if self.by_day is not None:
            self.by_day.flatten(0, 1).index_add_(0, day * slots + slot, moments[..., :2])

    def total(self) -> None:
        """Apart from `observe`, since it goes through the whole table, however few the rows were."""
        totals = self.by_kind.sum((0, 1))
        self.overall.copy_(totals[:, 1:] / totals[:, :1].clamp(min=1))

    def convert(self, shift: Tensor, factor: Tensor) -> None:
        """Make the totals those of `shift + factor * reading`. Each is `[sensor]`."""
        count, total, squares = self.by_kind.unbind(-1)
        squares.mul_(factor**2).addcmul_(total, 2 * shift * factor).addcmul_(count, shift**2)
        for table in self.by_kind, self.by_day:
            if table is not None:
                table[..., 1].mul_(factor).addcmul_(table[..., 0], shift)

    def lend(self, borrowers: Tensor) -> None:
        """Give sensors that have no readings of their own the mean totals of the others."""
        for table in self.by_kind, self.by_day, self.overall:
            if table is not None:
                table[..., borrowers, :] = table[..., ~borrowers, :].mean(-2, keepdim=True)

    def forward(self, time_of_day: Tensor, weekday: Tensor, hidden: Tensor | None) -> Usual:
        """At the times `[batch, step]`. `hidden` holds the readings at those times, if they trained."""
        slots = self.by_kind.shape[1]
        slot, day = day_slots(time_of_day, slots), weekday.long()
        kind = self.week.rests(day).long()
        moments = None if hidden is None else _moments(hidden)

        def totals(table: Tensor, group: Tensor) -> Tensor:
            return _without(table[group, slot].movedim(-1, 0).contiguous(), group * slots + slot, moments)

        both = (self.by_kind[0, slot] + self.by_kind[1, slot]).movedim(-1, 0).contiguous()
        any_day = _shrink(_without(both, slot, moments), self.overall.T[:, None, None], self.SENSOR_PRIOR)
        mean, square = _shrink(totals(self.by_kind, kind), any_day, self.SLOT_PRIOR).split(1)
        features = [mean, (square - mean**2).clamp(min=1e-4).sqrt()]
        if self.by_day is not None:
            features.append(_shrink(totals(self.by_day, day), mean, self.KIND_PRIOR))
        return Usual(torch.cat(features).movedim(0, -1), any_day.movedim(0, -1))


# Below, the moments are the first axis, so that each operation runs along all the sensors.


def _without(totals: Tensor, cell: Tensor, moments: Tensor | None) -> Tensor:
    """Each step's totals, less the `moments` of every step of its window in the same `cell` of the table."""
    if moments is None:
        return totals
    same = (cell[:, :, None] == cell[:, None]).to(totals.dtype)
    with torch.autocast(totals.device.type, enabled=False):  # a rounded difference would leak
        return totals - same @ moments[: totals.shape[0]]


def _moments(readings: Tensor) -> Tensor:
    known = readings.nan_to_num()
    return torch.stack([(~readings.isnan()).to(known.dtype), known, known**2])


def _shrink(totals: Tensor, prior: Tensor, weight: float) -> Tensor:
    count = totals[:1].clamp(min=0)
    return (totals[1:] * (count > 0) + weight * prior) / (count + weight)
