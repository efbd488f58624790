"""Quantiles that cannot cross, and the loss that trains them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from stforecast.data.batch import LEVELS, MEDIAN

GAPS = len(LEVELS) - 1
PACE = 3.0
FIRST_SCALE = 0.2  # an untrained head gives a logistic distribution about this wide, in scaled units


class OrderedOffsets(nn.Module):
    """Any numbers `[..., GAPS]` to each quantile's distance from the median, `[..., level]`.

    Each number sets the gap between two neighbouring quantiles, which is never negative.
    """

    sums: Tensor

    def __init__(self) -> None:
        super().__init__()
        middle, gap, level = LEVELS.index(MEDIAN), torch.arange(GAPS)[:, None], torch.arange(len(LEVELS))
        signs = (gap < level).float() - (gap < middle).float()
        sizes = FIRST_SCALE * torch.tensor(LEVELS).logit().diff()
        self.register_buffer("sums", signs * sizes[:, None], persistent=False)

    def forward(self, gaps: Tensor) -> Tensor:
        return softplus(gaps) @ self.sums


class Gaps(nn.Linear):
    """The numbers that `OrderedOffsets` takes. They span a wide range, so they move faster than others."""

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.weight.data /= PACE**2

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.linear(input, PACE * self.weight, PACE * self.bias).unflatten(-1, (-1, GAPS))


def pinball(quantiles: Tensor, levels: Tensor, targets: Tensor) -> Tensor:
    """`[..., level]` and `[...]` to `[..., level]`. It is doubled, so the median's is the absolute error."""
    over = quantiles - targets[..., None]
    slope = over.detach().sign().add_(1 - 2 * levels)
    return over * slope
