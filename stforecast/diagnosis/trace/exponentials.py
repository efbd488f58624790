"""A softmax that is written out: `exp` over its sum, or the `exp` of a log-softmax."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from torch.utils.weak import WeakTensorKeyDictionary

from stforecast.diagnosis.trace.inputs import tensors_in

Normalise = Callable[[Tensor], Tensor]  # from scores to weights
PRODUCTS = {"matmul", "bmm", "mm", "einsum"}
TOTALS = {"sum", "nansum", "mean", "amax", "norm", "linalg_norm", "linalg_vector_norm"}
_DIVISIONS = {"div", "divide", "true_divide", "__truediv__"}
_MASKS = {"mul", "__mul__", "__rmul__", "masked_fill", "where", "tril", "triu", "to", "float", "type_as"}
_SHIFTS = {"add", "__radd__", "clamp", "clamp_min", "clip", "unsqueeze", "__getitem__", "view", "reshape"}
_EXPANSIONS = {"expand", "expand_as", "repeat"}


@dataclass(frozen=True)
class _Exp:
    scores: Tensor | None  # None once a mask has changed it


@dataclass(frozen=True)
class _Sum:
    of: Tensor
    axis: int
    unexpanded: Tensor | None = None


@dataclass(frozen=True)
class _Product:
    """Exponentials times values, to be divided by their sum afterwards."""

    of: Tensor
    function: Callable
    args: tuple


@dataclass(frozen=True)
class _Log:
    scores: Tensor
    axis: int
    is_sum: bool  # the logsumexp, or else the log-softmax


class Exponentials:
    """Remembers where tensors came from, to hand an `AttentionMode` the call that completes a softmax."""

    def __init__(self, mode: Any) -> None:
        self._mode = mode
        self._known = WeakTensorKeyDictionary()

    def call(self, function: Callable, args: tuple, kwargs: dict) -> Any:
        name = getattr(function, "__name__", "")
        if not self._known and name not in ("exp", "logsumexp", "log_softmax"):
            return self._mode.other(function, args, kwargs)
        tensors = tensors_in((args, kwargs))
        first, second, *_ = *map(self._known.get, tensors), None, None
        if name == "exp" and isinstance(first, _Log) and not first.is_sum:
            return self._mode.softmax(first.scores, first.axis, lambda scores: scores.softmax(first.axis))
        if name in _DIVISIONS and isinstance(second, _Sum) and _divides(*tensors[:2], first, second):
            weights = self._weights(second, tensors[1] if second.unexpanded is None else second.unexpanded)
            if not isinstance(first, _Product):
                return weights
            return self._mode.other(
                first.function, tree_map(lambda t: weights if t is first.of else t, first.args), {}
            )
        result = self._mode.other(function, args, kwargs)
        if tensors and isinstance(result, Tensor):
            axis = kwargs.get("dim", kwargs.get("axis", args[1] if len(args) > 1 else None))
            if origin := self._origin(name, function, args, tensors, axis, result):
                self._known[result] = origin
            elif result is tensors[0] and name.endswith("_"):  # changed in place
                self._known.pop(result, None)
                if name[:-1] in _MASKS and isinstance(first, _Exp):
                    self._known[result] = _Exp(None)
        return result

    def _origin(
        self, name: str, function: Callable, args: tuple, tensors: list[Tensor], axis: Any, result: Tensor
    ) -> Any:
        first, last = self._known.get(tensors[0]), self._known.get(tensors[-1])
        exponentials = next((t for t in tensors if isinstance(self._known.get(t), _Exp)), None)
        if name == "exp":
            return _Exp(tensors[0])
        if name in ("logsumexp", "log_softmax") and isinstance(axis, int):
            return _Log(tensors[0], axis, is_sum=name == "logsumexp")
        if name == "sub" and isinstance(last, _Log) and last.is_sum and last.scores is tensors[0]:
            return replace(last, is_sum=False) if tensors[-1].ndim == result.ndim else None
        if isinstance(first, _Sum) and first.unexpanded is None:
            if name in _EXPANSIONS:
                return replace(first, unexpanded=tensors[0])
            return first if name in _SHIFTS and result.numel() == tensors[0].numel() else None
        if exponentials is not None:
            if name == "sum" and isinstance(axis, int) and exponentials.ndim:
                return _Sum(exponentials, axis % exponentials.ndim)
            if name in PRODUCTS:
                return _Product(exponentials, function, args)
            return _Exp(None) if name in _MASKS and result.shape == exponentials.shape else None
        return None

    def _weights(self, total: _Sum, divisor: Tensor) -> Tensor:
        exponentials, axis = total.of, total.axis
        if (scores := self._known[exponentials].scores) is None:
            scores = self._mode.other(_log, (exponentials,), {})

        def normalise(scores: Tensor) -> Tensor:
            added = divisor - exponentials.sum(axis, keepdim=True)  # such as an epsilon
            return scores.exp() / (scores.exp().sum(axis, keepdim=True) + added)

        return self._mode.softmax(scores, axis, normalise)


def _divides(tensor: Tensor, divisor: Tensor, origin: Any, total: _Sum) -> bool:
    """Whether each row of the exponentials, or of their product with the values, meets its own sum."""
    rows = tuple(1 if axis == total.axis else size for axis, size in enumerate(total.of.shape))
    if (divisor if total.unexpanded is None else total.unexpanded).shape != rows:
        return False
    if isinstance(origin, _Product):
        return origin.of is total.of and (*tensor.shape[:-1], 1) == rows
    return tensor is total.of and isinstance(origin, _Exp)


def _log(masked: Tensor) -> Tensor:
    """With no NaN in its gradient where a mask has left zeros."""
    return masked.clamp_min(torch.finfo(masked.dtype).tiny).log().masked_fill(masked == 0, -torch.inf)
