"""First weights for models that leave them to their authors' training script, as AGCRN does."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def empty_memory_marked() -> Iterator[None]:
    """Inside, a tensor that is made without values holds NaN, and not whatever was in memory.

    torch does that in its deterministic mode, which at this level refuses nothing.
    """
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(max(before, 1))
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


@torch.no_grad()
def draw_weights(model: nn.Module, all_anew: bool) -> None:
    """Of a model built within `empty_memory_marked`: Xavier's for matrices, and U(0, 1) for the rest."""
    for parameter in model.parameters():
        if nn.parameter.is_lazy(parameter) or not parameter.is_floating_point():
            continue
        redrawn = parameter.isnan() | (all_anew and parameter.requires_grad)
        if redrawn.any():
            draw = nn.init.xavier_uniform_ if parameter.ndim > 1 else nn.init.uniform_
            parameter.copy_(torch.where(redrawn, draw(torch.empty_like(parameter)), parameter))
