"""Dropout that is cheap on a CPU, where torch's own spends a call to the generator on every element."""

import torch
from torch import Tensor, nn

from stforecast.nn.randomness import compilable

OUTCOMES = 2**16  # of one draw


class Dropout(nn.Dropout):
    """Cuts each random number of 64 bits into four draws, so `p` is rounded down to a 65,536th."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        dropped = int(self.p * OUTCOMES) / OUTCOMES
        kept = torch.empty(x.shape, dtype=torch.uint8)  # bytes become floats faster than bools do
        _draw_kept(kept, dropped)
        return x * kept.to(x.dtype).mul_(1 / (1 - dropped))


@compilable
def _draw_kept(kept: Tensor, dropped: float) -> None:
    bits = torch.empty((kept.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: kept.numel()].view(kept.shape)
    kept.copy_(draws.ge_(int(dropped * OUTCOMES) - OUTCOMES // 2))
