"""A model between the data's own units: what is trained, scored, served and exported."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stforecast.errors import InputError


class Forecaster(nn.Module):
    """Readings `[batch, window, sensor, channel]`, NaN where missing, and their calendar
    `[batch, window, 2]`, to forecasts `[batch, horizon, sensor]`."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        model: nn.Module,
        horizon: int,
        channels: int,
        mean: Sequence[float],
        std: Sequence[float],
        zeros_missing: bool,
        non_negative: bool,
    ) -> None:
        super().__init__()
        self.model = model
        self.horizon = horizon
        self.channels = channels  # how many of the features the model takes
        self.zeros_missing = zeros_missing
        self.non_negative = non_negative
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("std", torch.tensor(std), persistent=False)

    def scale(self, targets: Tensor) -> Tensor:
        return (targets - self.mean[0]) / self.std[0]

    def features(self, readings: Tensor, calendar: Tensor) -> Tensor:
        """The model's input: scaled reading, time of day, weekday, observed flag, further channels."""
        missing = readings.isnan()
        observed = ~missing[..., :1]
        if self.zeros_missing:
            observed = observed & (readings[..., :1] != 0)
        scaled = torch.where(missing, 0, (readings - self.mean) / self.std)
        clock = calendar[:, :, None].expand(-1, -1, readings.shape[2], -1)
        flag = observed.to(scaled.dtype)
        return torch.cat([scaled[..., :1] * flag, clock, flag, scaled[..., 1:]], -1)[..., : self.channels]

    def forward(self, readings: Tensor, calendar: Tensor, **training: Any) -> Tensor:
        """`training` goes to the model: our own takes some arguments that are for training alone."""
        x = self.features(readings, calendar)
        scaled = self.model(x, **training)
        expected = (x.shape[0], self.horizon, x.shape[2], 1)
        if not isinstance(scaled, Tensor) or scaled.shape != expected:
            found = list(scaled.shape) if isinstance(scaled, Tensor) else f"a {type(scaled).__name__}"
            raise InputError(
                f"The model must return [batch, horizon, sensor, 1], here {list(expected)}, but it "
                f"returned {found}. Wrap it in a module that reshapes its output."
            )
        forecast = scaled[..., 0].float() * self.std[0] + self.mean[0]
        if self.non_negative and not self.training:  # in training a clamp would cut the gradient
            return torch.where(forecast.isinf(), forecast, forecast.clamp(min=0))
        return forecast
