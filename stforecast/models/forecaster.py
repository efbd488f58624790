"""The one path from readings to a forecast, for training, scoring, `predict` and ONNX."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.data.batch import Batch, QuantileForecast
from stforecast.data.bounds import Bounds
from stforecast.models.base import Model
from stforecast.models.odds import Offsets


def time_axes(tensor_form: Any) -> Any:
    """The probe's `time_axis` for a `Forecaster.tensor_form`. A history has steps, and days."""
    if not isinstance(tensor_form, dict) or "x" not in tensor_form:
        return 1
    axes = {"x": 1, "history": (2, 1), "known": 1}
    return {name: axes[name] for name in axes if name in tensor_form}


class KnownScale(NamedTuple):
    """Of each feature that is known ahead. A value beyond `low` or `high` counts as that."""

    low: Sequence[float] = ()
    high: Sequence[float] = ()
    mean: Sequence[float] = ()
    std: Sequence[float] = ()


class Forecaster(nn.Module):
    """A model between the data's own units. Once it has `odds`, its quantiles are calibrated."""

    mean: Tensor  # [channel]
    std: Tensor
    bounds: Tensor  # [low or high, target]
    known_scale: Tensor  # [field of KnownScale, feature]

    def __init__(
        self,
        model: Model,
        mean: Sequence[float],
        std: Sequence[float],
        bounds: Bounds,
        known: KnownScale = KnownScale(),  # noqa: B008 - it cannot change
    ) -> None:
        super().__init__()
        self.model = model
        self.odds: Offsets | None = None
        limits = np.broadcast_to(np.array(bounds, np.float32).reshape(2, -1), (2, model.task.targets))
        self.register_buffer("bounds", torch.tensor(limits), persistent=False)
        for name, values in ("mean", mean), ("std", std), ("known_scale", known):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    @property
    def target_mean(self) -> Tensor:
        return self.mean[: self.model.task.targets]

    @property
    def target_std(self) -> Tensor:
        return self.std[: self.model.task.targets]

    def scale(self, batch: Batch[Tensor]) -> Batch[Tensor]:
        """What the model is given."""
        readings, history, known = batch.readings, batch.history, batch.known
        if known is not None:
            low, high, mean, std = self.known_scale
            known = (torch.where(known < low, low, torch.where(known > high, high, known)) - mean) / std
        return batch._replace(
            readings=(readings - self.mean).div_(self.std),
            targets=self.scale_targets(batch.targets if self.training else None),
            history=self.scale_targets(history),
            known=known,
        )

    def scale_targets(self, values: Tensor | None) -> Tensor | None:
        return None if values is None else (values - self.target_mean).div_(self.target_std)

    def tensor_form(self, batch: Batch[Tensor]) -> Any:
        """What `model.module` takes, for the probe."""
        return self.model.module_inputs(self.scale(batch))

    def forward(self, batch: Batch[Tensor]) -> QuantileForecast[Tensor]:
        forecast: QuantileForecast[Tensor] = self.model(scaled := self.scale(batch))
        mean, std = self.target_mean[:, None], self.target_std[:, None]
        if self.odds is None:
            return forecast.map(lambda values: self.bounded(torch.addcmul(mean, values.float(), std)))
        median = self.bounded(torch.addcmul(mean, forecast.median[..., None], std))
        return QuantileForecast(
            self.bounded(torch.addcmul(median, self.odds(forecast, scaled), std)), self.odds.levels
        )

    def bounded(self, values: Tensor) -> Tensor:
        """Of `[..., target, level]`. Not in training, where it would cut the gradient."""
        if self.training:
            return values
        low, high = self.bounds[..., None]
        # An infinity stays, to be reported.
        return torch.where(values.isinf(), values, values.clamp(low, high))
