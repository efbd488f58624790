"""Every spelling of attention, reduced to two calls: a softmax, or the fused kernel."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from types import FunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode, wrap_torch_function

from stforecast.diagnosis.trace.exponentials import Exponentials, Normalise

_SOFTMAXES = {torch.softmax, torch.special.softmax, Tensor.softmax, F.softmax}


def unmasked(scores: Tensor) -> Tensor:
    """Where a score is a real one. Published masks write -1e4, -2**15, -1e9 or minus infinity.

    Real scores that reach that low come with others just above them, where a mask leaves a gap.
    """
    above = ~(scores <= -5e3)
    reach_low = (above & (scores < -1e3)).any()
    return above | (reach_low & (scores > max(-1e8, torch.finfo(scores.dtype).min / 8)))


def allowed_keys(scores: Tensor, weights: Tensor, axis: int) -> Tensor:
    """Where the mask lets weight go. A row masked throughout by a finite number is not masked at all."""
    allowed = unmasked(scores)
    return allowed | (~allowed.any(axis, keepdim=True) & (weights > 0))


def uniform_over(allowed: Tensor, axis: int = -1) -> Tensor:
    return allowed / allowed.sum(axis, keepdim=True).clamp_min(1)


@wrap_torch_function(lambda scores, axis, normalise: (scores,))
def to_weights(scores: Tensor, axis: int, normalise: Normalise) -> Tensor:
    """How one mode hands a softmax of any form on to the next, so that the probe sees a cure."""
    return normalise(scores)


@dataclass
class FusedCall:
    """The arguments of `scaled_dot_product_attention`."""

    query: Tensor
    key: Tensor
    value: Tensor
    attn_mask: Tensor | None = None
    dropout_p: float = 0.0
    is_causal: bool = False
    scale: float | None = None
    enable_gqa: bool = False

    def bias(self) -> Tensor:
        """Both kinds of mask as one term to add to the scores, [..., query, key]."""
        bias = self.query.new_zeros(self.query.shape[-2], self.key.shape[-2])
        if self.is_causal:
            bias = torch.full_like(bias, -torch.inf).triu(1)
        if self.attn_mask is None:
            return bias
        if self.attn_mask.dtype == torch.bool:
            return torch.where(self.attn_mask, bias, -torch.inf)
        return bias + self.attn_mask

    def scores(self) -> Tensor:
        scale = self.query.shape[-1] ** -0.5 if self.scale is None else self.scale
        return (self.query * scale) @ self.for_each_head(self.key).mT + self.bias()

    def normalise(self, scores: Tensor) -> Tensor:
        """The kernel gives a fully masked row zeros, where softmax gives NaN."""
        empty = scores.isneginf().all(-1, keepdim=True)
        weights = scores.masked_fill(empty, 0).softmax(-1) * ~empty if empty.any() else scores.softmax(-1)
        return weights.to(self.value.dtype)

    def for_each_head(self, shared: Tensor) -> Tensor:
        return (
            shared.repeat_interleave(self.query.shape[-3] // shared.shape[-3], -3)
            if self.enable_gqa
            else shared
        )


class AttentionMode(TorchFunctionMode):
    """Routes a model's torch calls to `softmax`, `fused` and `other`.

    While any mode is active, torch's transformer layers leave their fast paths, which have no softmax to see.
    """

    def softmax(self, scores: Tensor, axis: int, normalise: Normalise) -> Tensor:
        raise NotImplementedError

    def fused(self, call: FusedCall) -> Tensor:
        raise NotImplementedError

    def other(self, function: Callable, args: tuple, kwargs: dict) -> Any:
        return function(*args, **kwargs)

    @cached_property
    def _exponentials(self) -> Exponentials:
        return Exponentials(weakref.proxy(self))  # a cycle would keep a run's tensors alive

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func in _SOFTMAXES:
            named = dict(zip(("input", "dim", "dtype"), args, strict=False)) | kwargs
            scores, axis = named["input"], named.get("dim", named.get("axis"))
            if axis is None:  # F.softmax's deprecated default
                axis = 0 if scores.ndim in (0, 1, 3) else 1
            rows, keys = scores.shape if scores.ndim == 2 and axis in (1, -1) else (0, 0)
            normalise = partial(torch.softmax, dtype=named.get("dtype"))
            if not rows > keys > 1 or rows % keys:
                return self.softmax(scores, axis, partial(normalise, dim=axis))
            # These may be square maps, flattened to [batch * query, key].
            square = self.other(torch.reshape, (scores, (-1, keys, keys)), {})
            weights = self.softmax(square, -1, partial(normalise, dim=-1))
            return self.other(torch.reshape, (weights, (rows, keys)), {})
        if func is to_weights:
            return self.softmax(*args)
        if func is F.scaled_dot_product_attention:
            return self.fused(FusedCall(*args, **kwargs))
        if func in (F.multi_head_attention_forward, F.normalize):
            with self:
                return _without_dispatch(func)(*args, **kwargs)
        return self._exponentials.call(func, args, kwargs)


def _without_dispatch(function: Any) -> FunctionType:
    """torch's own code for `function`, less the first step, which would hand the call back to the mode."""
    checks = dict.fromkeys(["has_torch_function", "has_torch_function_variadic"], lambda *_: False)
    names = function.__globals__ | checks
    return FunctionType(function.__code__, names, function.__name__, function.__defaults__)
