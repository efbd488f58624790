"""From a model's forecast to the distribution that a user gets. All is in scaled units."""

import torch
from torch import Tensor, nn

from stforecast.data.batch import LEVELS, LOWER, MEDIAN, UPPER, Batch, Forecast
from stforecast.models.base import Task, filled
from stforecast.nn.calendar import TimeEmbedding
from stforecast.nn.quantiles import GAPS, OrderedOffsets

# A sensor's situation. An untrained one's is that plus UNTRAINED.
FRESH, LATE, SILENT, UNTRAINED = range(4)
SITUATIONS = 2 * UNTRAINED
HIDDEN = 64


class Odds(nn.Module):
    """Gives each quantile's distance from the median, stretched to what validation showed for its situation.

    The distances are the model's own or, for a model that forecasts one number, those of a `Spread`.
    """

    levels: tuple[float, ...] = LEVELS
    factors: Tensor  # [situation, target, level]
    untrained: Tensor  # [sensor, 1]

    def __init__(self, task: Task, spread: bool) -> None:
        super().__init__()
        self.targets = task.targets
        self.spread = Spread(task) if spread else None
        self.register_buffer("factors", torch.ones(SITUATIONS, task.targets, len(LEVELS)))
        untrained = torch.zeros(task.sensors, 1, dtype=torch.long)
        untrained[list(task.untrained)] = UNTRAINED
        self.register_buffer("untrained", untrained, persistent=False)

    def situations(self, readings: Tensor) -> Tensor:
        """`[batch, sensor, target]`."""
        missing = readings[..., : self.targets].isnan().long()
        return missing[:, -1] + missing.amin(1) + self.untrained

    def forward(self, forecast: Forecast[Tensor], batch: Batch[Tensor]) -> Tensor:
        if self.spread is None:
            offsets = forecast.quantiles - forecast.median[..., None]
        else:
            offsets = self.spread(*self.spread.features(forecast.median, batch)).transpose(1, 2)
        target = torch.arange(self.targets, device=offsets.device)
        offsets = offsets * self.factors[self.situations(batch.readings), target][:, None]
        # Each has its own factor, so one may overtake the next. The outer one gives way.
        each, middle = list(offsets.unbind(-1)), LEVELS.index(MEDIAN)
        for away in range(1, middle + 1):
            each[middle - away] = torch.minimum(each[middle - away], each[middle - away + 1])
            each[middle + away] = torch.maximum(each[middle + away], each[middle + away - 1])
        return torch.stack(each, -1)


class Spread(nn.Module):
    """Quantiles around a point forecast, from the sensor, the hour, the forecast and the window."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.shape = task.horizon, task.targets, GAPS
        self.embed = nn.Linear((task.horizon + 5) * task.targets, HIDDEN)
        self.sensor = nn.Parameter(torch.zeros(task.sensors, HIDDEN))
        self.time = TimeEmbedding(HIDDEN, weekly=False, weekend=task.weekend)
        self.head = nn.Sequential(
            nn.ReLU(),
            nn.Linear(HIDDEN, HIDDEN),
            nn.ReLU(),
            nn.Linear(HIDDEN, task.horizon * task.targets * GAPS),
        )
        self.offsets = OrderedOffsets()

    def features(self, median: Tensor, batch: Batch[Tensor]) -> tuple[Tensor, ...]:
        """The arguments of `forward`, each `[batch, sensor, ...]`."""
        readings = batch.readings[..., : self.shape[1]]
        missing, departure = readings.isnan().to(median.dtype), filled(readings - median[:, :1])
        window = departure[:, -1], departure.mean(1), departure.abs().mean(1), missing[:, -1], missing.mean(1)
        numbers = torch.cat([median, torch.stack(window, 1)], 1).transpose(1, 2).flatten(2)
        sensor = torch.arange(median.shape[2], device=median.device)
        return numbers, *torch.broadcast_tensors(sensor, batch.time_of_day[:, -1:], batch.weekday[:, -1:])

    def forward(self, numbers: Tensor, sensor: Tensor, time_of_day: Tensor, weekday: Tensor) -> Tensor:
        """`[..., horizon, target, level]`."""
        hidden = self.embed(numbers) + self.sensor[sensor] + self.time(time_of_day, weekday)
        return self.offsets(self.head(hidden).unflatten(-1, self.shape))


class FixedWidth(nn.Module):
    """One interval for each step ahead, whatever the sensor and the hour."""

    levels: tuple[float, ...] = (LOWER, MEDIAN, UPPER)
    half_width: Tensor  # [step, target]

    def __init__(self, half_width: Tensor) -> None:
        super().__init__()
        self.register_buffer("half_width", half_width)

    def forward(self, forecast: Forecast[Tensor], batch: Batch[Tensor]) -> Tensor:
        return self.half_width[:, None, :, None] * torch.arange(-1, 2, device=self.half_width.device)
