"""The products that attention is made of, each in a plain form and a form for short windows.

A matrix routine spends more on being called than on a 12 by 8 product. Written as a broadcast and a
sum, the same product compiles into one loop. Uncompiled, that form would be the slower one.
"""

import torch
from torch import Tensor

SHORT_WINDOW = 32


def fuses(x: Tensor) -> bool:
    """Whether `x`, `[batch, time, ...]`, is a short window on its way through the CPU compiler."""
    compiling = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
    return compiling and x.device.type == "cpu" and x.shape[1] <= SHORT_WINDOW


def dot_products(query: Tensor, key: Tensor) -> Tensor:
    """Two of `[batch, time, head, width]` to `[batch, head, query, key]`."""
    if fuses(key):
        return (query.transpose(1, 2)[:, :, :, None] * key.transpose(1, 2)[:, :, None]).sum(-1)
    return query.transpose(1, 2) @ key.permute(0, 2, 3, 1)


def weighted_sum(weights: Tensor, value: Tensor) -> Tensor:
    """`[batch, head, query, key]` and `[batch, key, head, width]` to `[batch, query, head, width]`."""
    if fuses(value):
        return (weights[..., None] * value.transpose(1, 2)[:, :, None]).sum(3).transpose(1, 2)
    return (weights.to(value.dtype) @ value.transpose(1, 2)).transpose(1, 2)


def running_sum(x: Tensor) -> Tensor:
    """The cumulative sum over time of `[batch, time, head, width]`."""
    if fuses(x):
        steps = torch.arange(x.shape[1], device=x.device)
        return (x[:, None] * (steps[:, None] >= steps)[:, :, None, None]).sum(2)
    return x.cumsum(1)
