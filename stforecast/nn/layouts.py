"""Two ways to compute attention's products. The shapes and results are the same; the order in memory is not.

A matrix routine spends more on being called than on a 12 by 8 product. With the batch last in memory,
each operation runs along thousands of sequences at once, which pays for short windows on a CPU.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

# `out[head, i, j, batch] = sum over d of a[head, d, i, batch] * b[head, d, j, batch]`
Products = Callable[[Tensor, Tensor], Tensor]


class Layout(NamedTuple):
    # [batch, time, dim] to each layer's [dim, time, batch]
    project_in: Callable[[Sequence[nn.Linear], Tensor], Sequence[Tensor]]
    products: Products
    project_out: Callable[[nn.Linear, Tensor], Tensor]  # and back


BATCH_FIRST = Layout(
    lambda layers, x: [layer(x).permute(2, 1, 0) for layer in layers],
    lambda a, b: (a.permute(3, 0, 2, 1) @ b.permute(3, 0, 1, 2)).permute(1, 2, 3, 0),
    lambda layer, x: layer(x.permute(2, 1, 0).contiguous()),
)


def _products(a: Tensor, b: Tensor) -> Tensor:
    if torch.compiler.is_compiling():  # the compiler makes one loop of this
        return (a[:, :, :, None].float() * b[:, :, None].float()).sum(1).to(a.dtype)
    (row, *rows), (column, *columns) = a[:, :, :, None].unbind(1), b[:, :, None].unbind(1)
    total = torch.mul(row, column, out=a.new_empty(len(a), a.shape[2], *b.shape[2:]))
    for row, column in zip(rows, columns, strict=True):
        total.addcmul_(row, column)
    return total


class _LoopedProducts(torch.autograd.Function):
    """The gradients of these products are such products too."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return _products(a, b)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return _products(b.transpose(1, 2), gradient.transpose(1, 2)), _products(a.transpose(1, 2), gradient)


def _projected_at_once(layers: Sequence[nn.Linear], x: Tensor) -> Sequence[Tensor]:
    projected = torch.cat([layer.weight for layer in layers]) @ x.transpose(0, 1).flatten(0, 1).T
    if layers[0].bias is not None:
        projected += torch.cat([layer.bias for layer in layers])[:, None]
    return projected.unflatten(1, (x.shape[1], -1)).chunk(len(layers))


BATCH_LAST = Layout(
    _projected_at_once,
    lambda a, b: _LoopedProducts.apply(a, b),
    lambda layer, x: layer(x.flatten(1).T).unflatten(0, x.shape[1:]).transpose(0, 1),
)
