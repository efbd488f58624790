"""Stochastic clock attention (arXiv 2509.14678): score two steps by how close their clocks are."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from stforecast.nn.products import dot_products, running_sum

EPSILON = 1e-5  # under the square root of a variance, and the least rate of a clock
BRIDGE_MEAN_VARIANCE = 1 / 6  # the mean of p (1 - p) over [0, 1]


class ClockScores(nn.Module):
    """Queries and keys `[batch, time, head, width]` to scores `[batch, head, query, key]`."""

    def __init__(self, heads: int, causal: bool, constant_variance: bool = False) -> None:
        super().__init__()
        self.causal = causal
        self.constant_variance = constant_variance
        self.log_scale = nn.Parameter(torch.zeros(heads, 1, 1))

    def forward(
        self, query: Tensor, key: Tensor, query_mask: Tensor | None, key_mask: Tensor | None
    ) -> Tensor:
        # The expanded square subtracts nearly equal numbers, which half precision cannot do.
        with torch.autocast(query.device.type, enabled=False):
            precise = torch.promote_types(query.dtype, torch.float32)
            query_clock, query_variance = self._clock(query.to(precise), query_mask)
            key_clock, key_variance = self._clock(key.to(precise), key_mask)
            distance = (
                query_clock.square().sum(-1).transpose(1, 2)[..., :, None]
                + key_clock.square().sum(-1).transpose(1, 2)[..., None, :]
                - 2 * dot_products(query_clock, key_clock)
            )
            variance = query_variance[:, None, :, None] + key_variance[:, None, None, :]
            return distance * (-self.log_scale.exp() / (2 * query.shape[-1] ** 0.5 * variance))

    def _clock(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """One clock per channel, shaped as `x`, and its variance `[batch or 1, time]`."""
        valid = x.new_ones(1, x.shape[1]) if mask is None else mask.to(x.dtype)
        seen = valid.cumsum(1).clamp(min=1)
        weight, count = valid[..., None, None], seen[..., None, None]
        if self.causal:
            centred = x - running_sum(x * weight) / count
            # Welford's update, since a running sum of squares cancels badly on a flat window.
            spread = running_sum(centred.square() * (weight * count / (count - 1).clamp(min=1))) / count
        else:
            share = weight / count[:, -1:]
            centred = x - (x * share).sum(1, keepdim=True)
            spread = (centred.square() * share).sum(1, keepdim=True)
        rate = (softplus(centred * (spread + EPSILON).rsqrt()) + EPSILON) * weight
        if self.causal:
            return running_sum(rate), torch.ones_like(seen) if self.constant_variance else seen
        clock = running_sum(rate) / rate.sum(1, keepdim=True).clamp(min=EPSILON)
        position = (seen - 0.5) / seen[:, -1:]
        bridge = position * (1 - position)
        return clock, torch.full_like(seen, BRIDGE_MEAN_VARIANCE) if self.constant_variance else bridge
