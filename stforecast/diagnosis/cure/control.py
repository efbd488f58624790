"""Diagonal control, applied to a module's softmaxes while its own `forward` runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stforecast.diagnosis.find.axes import Axes
from stforecast.diagnosis.trace.intercept import AttentionMode, FusedCall, unmasked


@dataclass(frozen=True)
class Control:
    diagonal: str
    strength: float

    def acts(self, training: bool) -> bool:
        return training if self.diagonal == "dropout" else self.diagonal != "none"

    def apply(self, scores: Tensor, axes: Axes, shape: Sequence[int], axis: int) -> Tensor:
        """`scores` may be a bias that only broadcasts to `shape`, that of the softmax over `axis`."""
        eye = torch.eye(*axes.sizes(shape), dtype=torch.bool, device=scores.device)
        eye = axes.spread(eye, scores.ndim)
        if self.diagonal == "penalty":
            return scores - min(self.strength, torch.finfo(scores.dtype).max / 4) * eye.to(scores.dtype)
        # A row with no other key keeps its own: it would turn NaN, or leak through a finite mask.
        removed = (unmasked(scores) & ~eye).any(axis, keepdim=True)
        if self.diagonal == "dropout":
            rows = list(shape)
            rows[axis] = 1
            removed = removed & (torch.rand(rows, device=scores.device) < self.strength)
        return torch.where(eye & removed, -torch.inf, scores)


class _ControlMode(AttentionMode):
    """Applies the control to some of the softmaxes in one call of one module, by their order."""

    def __init__(self, control: Control, places: dict[int, Axes]) -> None:
        super().__init__()
        self._control = control
        self._axes = map(places.get, count())  # for each softmax in turn; None leaves it alone

    def softmax(self, scores: Tensor, axis: int, dtype: torch.dtype | None) -> Tensor:
        if scores.ndim and (axes := next(self._axes)):
            scores = self._control.apply(scores, axes, scores.shape, axis)
        return torch.softmax(scores, axis, dtype=dtype)

    def fused(self, call: FusedCall) -> Tensor:
        if axes := next(self._axes):
            shape = (*call.query.shape[:-1], call.key.shape[-2])
            bias = self._control.apply(call.bias(), axes, shape, -1)
            call = replace(call, attn_mask=bias, is_causal=False)
        return F.scaled_dot_product_attention(**vars(call))


class ControlledForward:
    """Stands in for one module's `forward`. As an attribute it follows deepcopy, pickle and checkpointing."""

    def __init__(self, module: nn.Module, control: Control) -> None:
        self.module, self.control = module, control
        self.original: Callable = vars(module).get("forward") or partial(type(module).forward, module)
        self.places: list[dict[int, Axes]] = []  # for each call within one run of the model, cyclically
        self.restarts: list[ControlledForward] = []  # those whose count of calls starts again with this one
        self.calls, self.used = 0, False

    @property
    def __wrapped__(self) -> Callable:  # for code that inspects the signature
        return self.original

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for forward in self.restarts:
            forward.calls = 0
        places = self.places[self.calls % len(self.places)] if self.places else {}
        self.calls, self.used = self.calls + 1, True
        if not self.control.acts(self.module.training):
            return self.original(*args, **kwargs)
        with _ControlMode(self.control, places):
            return self.original(*args, **kwargs)
