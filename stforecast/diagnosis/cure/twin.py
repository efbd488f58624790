"""`regularize`: diagonal control for the temporal attention of a model whose source stays as it is."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stforecast.config import diagonal_strength
from stforecast.diagnosis.find.axes import Axes
from stforecast.diagnosis.find.discovery import Discovery, Found, discover, why_none
from stforecast.diagnosis.trace.inputs import Inputs, tensors_in
from stforecast.diagnosis.trace.intercept import AttentionMode, Fused, unmasked
from stforecast.diagnosis.trace.isolation import check_model, differentiating
from stforecast.diagnosis.trace.recording import Trace
from stforecast.errors import InputError, InputWarning


def regularize(
    model: nn.Module,
    inputs: Any,
    diagonal: str = "penalty",
    strength: float | None = None,
    time_axis: int = 1,
    layers: Sequence[str] | None = None,
) -> nn.Module:
    """A twin of `model` that discourages each step from attending to itself.

    The twin has the model's class and shares its parameters and buffers, so training one trains both and
    their state dicts are alike. `model` itself still computes what it did.

    Args:
        model: Any module that `probe` accepts.
        inputs: A few real windows, used once to find the temporal layers.
        diagonal: "mask" removes score[i, i], "dropout" removes it with probability `strength` during
            training, "penalty" subtracts `strength` from it, and "none" leaves it.
        strength: By default 2.0 for the penalty and 0.5 for dropout.
        time_axis: As in `probe`.
        layers: As in `probe`.
    """
    check_model(model)
    control = _Control(diagonal, diagonal_strength(diagonal, strength))
    with differentiating():
        given = Inputs(inputs, time_axis)
        discovery = discover(model, given, layers)
        targets = _with_diagonal(discovery, given)
        twin = _twin(model)
        forwards = _install(twin, targets, discovery, control)
        if not _is_finite(twin, given) and _is_finite(model, given):
            raise InputError(
                f"With diagonal={diagonal!r}, the output of {type(model).__name__} is not finite. A mask "
                "after its softmax may leave a step no weight at all. Use diagonal='penalty'."
            )
    for name, forward in forwards.items():
        if forward.places and not forward.used:
            raise InputError(
                f"{name} is called through a closure or a global, which a twin of the model cannot follow. "
                "Call it as an attribute of its parent module."
            )
    return twin


def _is_finite(model: nn.Module, inputs: Inputs) -> bool:
    trace = Trace()
    trace.run(model, inputs, differentiable=False)
    return not any(output.isnan().any() for output in tensors_in(trace.output))


@dataclass(frozen=True)
class _Control:
    diagonal: str
    strength: float

    def acts(self, training: bool) -> bool:
        return training if self.diagonal == "dropout" else self.diagonal != "none"

    def apply(self, scores: Tensor, axes: Axes, shape: Sequence[int], axis: int) -> Tensor:
        """`scores` may be a bias that only broadcasts to `shape`, that of the softmax over `axis`."""
        eye = torch.eye(shape[axes.query], shape[axes.key], dtype=torch.bool, device=scores.device)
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


class _Controlling(AttentionMode):
    """Applies the control to some of the softmaxes in one call of one module, by their order."""

    def __init__(self, control: _Control, places: dict[int, Axes]) -> None:
        super().__init__()
        self._control, self._places, self._count = control, places, 0

    def _next(self) -> Axes | None:
        self._count += 1
        return self._places.get(self._count - 1)

    def softmax(self, scores: Tensor, axis: int, dtype: torch.dtype | None) -> Tensor:
        if scores.ndim and (axes := self._next()):
            scores = self._control.apply(scores, axes, scores.shape, axis)
        return torch.softmax(scores, axis, dtype=dtype)

    def fused(self, call: Fused) -> Tensor:
        if axes := self._next():
            shape = (*call.query.shape[:-1], call.key.shape[-2])
            bias = self._control.apply(call.bias(), axes, shape, -1)
            call = replace(call, attn_mask=bias, is_causal=False)
        return F.scaled_dot_product_attention(**vars(call))


class _Forward:
    """Stands in for one module's `forward`. As an attribute it follows deepcopy, pickle and checkpointing."""

    def __init__(self, module: nn.Module, control: _Control) -> None:
        self.module, self.control = module, control
        self.original: Callable = vars(module).get("forward") or partial(type(module).forward, module)
        self.places: list[dict[int, Axes]] = []  # for each call within one run of the model, cyclically
        self.restarts: list[_Forward] = []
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
        with _Controlling(self.control, places):
            return self.original(*args, **kwargs)


def _with_diagonal(discovery: Discovery, inputs: Inputs) -> list[Found]:
    if not discovery.found:
        raise InputError(f"There is nothing to regularize. {why_none(discovery.skipped, inputs)}")
    targets = [found for found in discovery.found if found.has_diagonal]
    if others := [found.name for found in discovery.found if not found.has_diagonal]:
        cause = f"no diagonal in {', '.join(others)}, whose queries are not the same steps as the keys"
        if not targets:
            raise InputError(f"There is {cause}. Diagonal control needs temporal self-attention.")
        warnings.warn(f"There is {cause}. Only the other layers are regularized.", InputWarning, stacklevel=3)
    return targets


def _twin(model: nn.Module) -> nn.Module:
    """New modules around the same tensors. Sharing the dicts keeps them shared after `.to()`."""
    shared = [
        item
        for module in model.modules()
        for item in (module._parameters, module._buffers, *tensors_in(vars(module)))
    ]
    try:
        return copy.deepcopy(model, {id(item): item for item in shared})
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"{type(model).__name__} cannot be copied ({error}). Remove the attribute that deepcopy refuses."
        ) from error


def _install(
    twin: nn.Module, targets: list[Found], discovery: Discovery, control: _Control
) -> dict[str, _Forward]:
    forwards: dict[str, _Forward] = {}

    def forward_of(name: str) -> _Forward:
        if name not in forwards:
            module = twin.get_submodule(name)
            forwards[name] = vars(module)["forward"] = _Forward(module, control)
        return forwards[name]

    for name in dict.fromkeys(found.holder[0] for found in targets):
        by_call = [
            {found.place: found.axes for found in targets if found.holder == (name, number)}
            for number in range(max(discovery.calls[name]) + 1)
        ]
        # A decoder's first calls are too short to be recognised, and in training it makes only one.
        if name in discovery.stepping or all(places == by_call[0] for places in by_call):
            forward_of(name).places = [max(by_call, key=len)]
        else:  # one module serves both time and space, so its calls must be counted
            forward_of(name).places = by_call
            forward_of("").restarts.append(forward_of(name))
    for name in discovery.calls:
        # In inference these would go round their attention module, unless a mode is active.
        if isinstance(twin.get_submodule(name), nn.TransformerEncoder | nn.TransformerEncoderLayer):
            forward_of(name)
    return forwards
