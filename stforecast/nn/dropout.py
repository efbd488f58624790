"""Dropout that is cheap on a CPU, where torch's own spends a call to the generator on every element."""

import torch
from torch import Tensor, nn

OUTCOMES = 2**16  # of one draw


class Dropout(nn.Dropout):
    """Cuts each random number of 64 bits into four draws, so `p` is rounded down to a 65,536th."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws, dropped = bits.view(torch.int16)[: x.numel()].view(x.shape), int(self.p * OUTCOMES)
        kept = (draws >= dropped - OUTCOMES // 2).view(
            torch.uint8
        )  # bytes become floats faster than bools do
        return x * kept.to(x.dtype).mul_(OUTCOMES / (OUTCOMES - dropped))
