"""What training minimises."""

from collections.abc import Callable

import torch
from torch import Tensor

from stforecast.data.batch import MEDIAN, Batch, QuantileForecast
from stforecast.nn.quantiles import pinball

QUANTILE_WEIGHT = 0.05  # of each other quantile in the loss, where the median has 1


def huber(error: Tensor) -> Tensor:
    return torch.nn.functional.huber_loss(error, torch.zeros_like(error), reduction="none")


OTHER_LOSSES: dict[str, Callable[[Tensor], Tensor]] = {"mse": torch.square, "huber": huber}


def summed_loss(
    forecast: QuantileForecast[Tensor], batch: Batch[Tensor], units: Tensor, loss: str = "mae"
) -> Tensor:
    """The `loss` of the point forecast plus the other quantiles' pinball loss, over the observed targets.

    Errors are measured in `units`. In scaled ones, the gradient's clip means the same for speeds and counts.
    """
    assert batch.targets is not None
    targets, per_unit = batch.targets.nan_to_num(), ~batch.targets.isnan() / units
    levels = torch.tensor(forecast.levels).to(units.device, non_blocking=True)  # or else a GPU would wait
    # The median's pinball loss is its absolute error.
    weights = torch.where(levels == MEDIAN, float(loss == "mae"), QUANTILE_WEIGHT)
    total = ((pinball(forecast.quantiles, levels, targets) @ weights) * per_unit).sum()
    if loss == "mae":
        return total
    return total + OTHER_LOSSES[loss]((forecast.median - targets) * per_unit).sum()


def within_curriculum(batch: Batch[Tensor], epochs_done: int, epochs_per_step: int | None) -> Batch[Tensor]:
    """With the targets blank at the steps of the horizon that training has not reached yet."""
    if epochs_per_step is None:
        return batch
    assert batch.targets is not None
    targets = batch.targets.clone()
    targets[:, 1 + epochs_done // epochs_per_step :] = torch.nan
    return batch._replace(targets=targets)
