"""Stochastic clock attention (arXiv 2509.14678): score two steps by how close their clocks are."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from stforecast.nn.layouts import Products

EPSILON = 1e-5  # under the square root of a variance, and the least rate of a clock
BRIDGE_MEAN_VARIANCE = 1 / 6  # the mean of p (1 - p) over [0, 1]


class ClockScores(nn.Module):
    """Queries and keys `[head, width, time, batch]` to scores `[head, query, key, batch]`."""

    causal = False

    def __init__(self, heads: int, constant_variance: bool) -> None:
        super().__init__()
        self.constant_variance = constant_variance
        self.log_scale = nn.Parameter(torch.zeros(heads))

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        query_mask: Tensor | None,
        key_mask: Tensor | None,
        products: Products,
    ) -> Tensor:
        # The expanded square subtracts nearly equal numbers, which half precision cannot do.
        with torch.autocast(query.device.type, enabled=False):
            precise = torch.promote_types(query.dtype, torch.float32)
            query_clock, query_variance = self._clock(query.to(precise), query_mask)
            key_clock, key_variance = self._clock(key.to(precise), key_mask)
            query_square, key_square = ((each * each).sum(1) / -2 for each in (query_clock, key_clock))
            # Minus half the squared distance.
            nearness = products(query_clock, key_clock) + query_square[:, :, None] + key_square[:, None]
            variance = query_variance[:, None] + key_variance
            scale = self.log_scale.exp().view(-1, 1, 1, 1) / (query.shape[1] ** 0.5 * variance)
            return (nearness * scale).to(query.dtype)

    def _clock(self, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """One clock per channel, shaped as `x`, and its variance `[time, batch or 1]`.

        Sums over time are matrix products, which unlike `cumsum` run along the batch.
        """
        steps = x.shape[2]
        running = x.new_ones(steps, steps).tril().expand(*x.shape[:2], -1, -1)

        def total(values: Tensor, so_far: bool) -> Tensor:
            values = values if mask is None else values * mask.T
            return running @ values if so_far else values.sum(2, keepdim=True)

        seen = (x.new_ones(steps, 1) if mask is None else mask.T.to(x.dtype)).cumsum(0).clamp(min=1)
        count = seen if self.causal else seen[-1:]
        centred = torch.addcmul(x, total(x, self.causal), -1 / count)
        squares = centred * centred
        if self.causal:  # Welford's update, since a running sum of squares cancels badly on a flat window
            squares = squares * (count / (count - 1).clamp(min=1))
        standard = centred * (total(squares, self.causal) / count + EPSILON).rsqrt()
        clock = total(softplus(standard) + EPSILON, so_far=True)
        if self.causal:
            return clock, torch.ones_like(seen) if self.constant_variance else seen
        position = (seen - 0.5) / count
        bridge = (
            torch.full_like(seen, BRIDGE_MEAN_VARIANCE)
            if self.constant_variance
            else position * (1 - position)
        )
        return clock * clock[:, :, -1:].clamp(min=EPSILON).reciprocal(), bridge


class CausalClockScores(ClockScores):
    """Its clock is not divided by its total, and so needs no later step."""

    causal = True
