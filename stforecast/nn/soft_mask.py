"""How a model tells the probe of a mask that its scores do not show."""

from torch import Tensor, nn


class SoftMask(nn.Module):
    """Passes scores on to their softmax as they are.

    A mask that lowers a score by a few tens looks like a real preference. So the probe reads `allowed` here,
    and compares the attention with uniform attention over those keys alone.
    """

    def forward(self, scores: Tensor, allowed: Tensor) -> Tensor:
        return scores
