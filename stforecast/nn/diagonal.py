"""Diagonal control (arXiv 2602.10956): what is added to the score of a step for itself."""

import torch
from torch import Tensor, nn

from stforecast.nn.options import diagonal_strength
from stforecast.nn.randomness import compilable


def never(dtype: torch.dtype) -> float:
    """A score whose weight is exactly zero beside any ordinary one.

    It is finite, so a step with nothing else to attend to falls back on itself, as it does under a
    huge penalty. Three of it still fit in `dtype`.
    """
    return torch.finfo(dtype).min / 4


@compilable
def _draw_dropped(dropped: Tensor, probability: float) -> None:
    dropped.copy_(torch.rand(dropped.shape, device=dropped.device) < probability)


class DiagonalControl(nn.Module):
    def __init__(self, kind: str, strength: float | None = None) -> None:
        super().__init__()
        self.kind = kind
        self.strength = diagonal_strength(kind, strength)

    def forward(self, query: Tensor, keys: int) -> Tensor | None:
        """The bias on `[head, query, key, batch]` scores, for `query` of `[head, width, time, batch]`."""
        if self.kind == "none" or (self.kind == "dropout" and not self.training):
            return None
        heads, _, steps, batch = query.shape
        lowest = never(query.dtype)
        diagonal = torch.eye(steps, keys, dtype=query.dtype, device=query.device)[None, :, :, None]
        if self.kind == "dropout":
            dropped = query.new_empty(heads, steps, 1, batch)
            _draw_dropped(dropped, self.strength)
            return dropped * (diagonal * lowest)
        return diagonal * (lowest if self.kind == "mask" else max(-self.strength, lowest))

    def extra_repr(self) -> str:
        return self.kind if self.kind in ("none", "mask") else f"{self.kind}, strength={self.strength}"
