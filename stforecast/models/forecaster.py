"""The one path from readings to a forecast, for training, scoring, `predict` and ONNX."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stforecast.data.batch import LOWER, MEDIAN, UPPER, Batch, Forecast, outages
from stforecast.models.base import Model


class Forecaster(nn.Module):
    """A model between the data's own units. Once it is calibrated, its forecasts have intervals."""

    mean: Tensor  # [channel]
    std: Tensor
    half_width: Tensor | None  # [step]

    def __init__(
        self,
        model: Model,
        mean: Sequence[float],
        std: Sequence[float],
        zeros_missing: bool,
        non_negative: bool,
    ) -> None:
        super().__init__()
        self.model = model
        self.zeros_missing = zeros_missing
        self.non_negative = non_negative
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("std", torch.tensor(std), persistent=False)
        self.register_buffer("half_width", None, persistent=False)

    def calibrate(self, half_width: Any) -> None:
        self.half_width = torch.tensor(half_width, dtype=torch.float32, device=self.mean.device)

    def scale(self, batch: Batch[Tensor]) -> Batch[Tensor]:
        """What the model is given."""
        readings, targets = batch.readings, batch.targets if self.training else None
        if self.zeros_missing:
            readings = torch.where(outages(readings), torch.nan, readings)
        return batch._replace(
            readings=(readings - self.mean) / self.std,
            targets=None if targets is None else (targets - self.mean[:1]) / self.std[:1],
        )

    def tensor_form(self, batch: Batch[Tensor]) -> Tensor:
        """What `model.module` takes, as the probe needs it."""
        return self.model.to_tensor(self.scale(batch))

    def forward(self, batch: Batch[Tensor]) -> Forecast[Tensor]:
        scaled: Forecast[Tensor] = self.model(self.scale(batch))
        forecast = scaled.map(lambda values: self._floored(values.float() * self.std[0] + self.mean[0]))
        if self.half_width is None:
            return forecast
        median, half_width = forecast.median, self.half_width[:, None, None]
        bounds = self._floored(median - half_width), median, median + half_width
        return Forecast(torch.stack(bounds, -1), (LOWER, MEDIAN, UPPER))

    def _floored(self, values: Tensor) -> Tensor:
        """Not in training, where it would cut the gradient. An infinity stays, to be reported."""
        if self.training or not self.non_negative:
            return values
        return torch.where(values.isinf(), values, values.clamp(min=0))
