"""The temporal blocks again, for short windows on a CPU: the same weights and the same result.

A matrix routine spends more on being called than on a 12 by 8 product, and a softmax over 12 numbers
fills no vector register. With the sequences as the last axis, every operation runs along thousands of
them at once. Here a batch is `[channel, time * sequence]`.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

from stforecast.nn.attention import TemporalAttention, TemporalBlock
from stforecast.nn.tts import TimeThenSpace


def over_time(model: TimeThenSpace, steps: Tensor) -> Tensor:
    """`TimeThenSpace.over_time`, in the precision that autocast asks for."""
    window = steps.shape[1]
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else steps.dtype
    with torch.autocast("cpu", enabled=False):
        x = _linear(model.embed, steps.permute(2, 1, 0).flatten(1).to(dtype))
        x = (x.unflatten(1, (window, -1)) + model.position.T[..., None].to(dtype)).flatten(1)
        for block in model.temporal:
            x = _block(cast(TemporalBlock, block), x, window)
        by_channel = model.reduce.weight.unflatten(1, (window, -1)).mT.flatten(1)
        return torch.addmm(model.reduce.bias.to(dtype), x.view(-1, len(steps)).T, by_channel.T.to(dtype))


def _block(block: TemporalBlock, x: Tensor, window: int) -> Tensor:
    attended = _attention(block.attention, _norm(block.norm, x), window)
    x = x + attended if block.residual else attended
    norm, widen, _, narrow = cast(Any, block.feedforward)
    return x + _linear(narrow, _linear(widen, _norm(norm, x)).relu_())


def _attention(attention: TemporalAttention, x: Tensor, window: int) -> Tensor:
    query, key, value = (
        _linear(layer, x).view(attention.heads, -1, window, x.shape[1] // window)
        for layer in (attention.query, attention.key, attention.value)
    )
    scores = attention.scores(query, key, None, None, _Products.apply)
    if (bias := attention.score_bias(query, key, None, True)) is not None:
        scores = scores + bias
    weights = scores.softmax(2).to(x.dtype)
    return _linear(
        attention.out, _Products.apply(value.transpose(1, 2), weights.transpose(1, 2)).view(x.shape)
    )


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    weight = layer.weight.to(x.dtype)
    return weight @ x if layer.bias is None else torch.addmm(layer.bias.to(x.dtype)[:, None], weight, x)


def _norm(norm: nn.LayerNorm, x: Tensor) -> Tensor:
    if torch.compiler.is_compiling():
        centred = x.float() - x.float().mean(0)
        standard = centred * (centred.square().mean(0) + norm.eps).rsqrt()
        return (standard * norm.weight[:, None] + norm.bias[:, None]).to(x.dtype)
    standard = batch_norm(x, None, None, training=True, eps=norm.eps)  # one kernel that standardises columns
    return torch.addcmul(norm.bias.to(x.dtype)[:, None], standard, norm.weight.to(x.dtype)[:, None])


class _Products(torch.autograd.Function):
    """`out[head, i, j, n] = sum over d of a[head, d, i, n] * b[head, d, j, n]`. So are its gradients."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return _products(a, b)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return _products(b.transpose(1, 2), gradient.transpose(1, 2)), _products(a.transpose(1, 2), gradient)


def _products(a: Tensor, b: Tensor) -> Tensor:
    if torch.compiler.is_compiling():  # the compiler makes one loop of this
        return (a[:, :, :, None].float() * b[:, :, None].float()).sum(1).to(a.dtype)
    total = a.new_zeros(len(a), a.shape[2], *b.shape[2:])
    for row, column in zip(a[:, :, :, None].unbind(1), b[:, :, None].unbind(1), strict=True):
        total.addcmul_(row, column)
    return total
