"""`regularize`: diagonal control for the temporal attention of a model whose source stays as it is."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from stforecast.diagnosis.cure.control import Control, ControlledForward
from stforecast.diagnosis.find.axes import Axes
from stforecast.diagnosis.find.discovery import Attention, Discovery, discover, why_none
from stforecast.diagnosis.trace.inputs import Inputs, tensors_in
from stforecast.diagnosis.trace.isolation import check_model
from stforecast.diagnosis.trace.recording import Trace
from stforecast.errors import InputError, InputWarning
from stforecast.nn.options import diagonal_strength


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
    control = Control(diagonal, diagonal_strength(diagonal, strength))
    with torch.inference_mode(False), torch.enable_grad():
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
    return not any(output.isnan().any() for output in tensors_in(Trace(model, inputs).output))


def _with_diagonal(discovery: Discovery, inputs: Inputs) -> list[Attention]:
    if not discovery.attentions:
        raise InputError(f"There is nothing to regularize. {why_none(discovery.skipped, inputs)}")
    targets = [each for each in discovery.attentions if each.has_diagonal]
    if others := [each.name for each in discovery.attentions if not each.has_diagonal]:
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
    twin: nn.Module, targets: list[Attention], discovery: Discovery, control: Control
) -> dict[str, ControlledForward]:
    forwards: dict[str, ControlledForward] = {}

    def forward_of(name: str) -> ControlledForward:
        if name not in forwards:
            module = twin.get_submodule(name)
            forwards[name] = vars(module)["forward"] = ControlledForward(module, control)
        return forwards[name]

    places: dict[str, list[dict[int, Axes]]] = {}
    for attention in targets:
        (name, number), place = attention.address
        places.setdefault(name, [{} for _ in range(discovery.calls[name])])[number][place] = attention.axes
    for name, by_call in places.items():
        # A decoder's first calls are too short to be recognised, and in training it makes only one.
        if name in discovery.stepping or all(each == by_call[0] for each in by_call):
            forward_of(name).places = [max(by_call, key=len)]
        else:  # one module serves both time and space, so its calls must be counted
            forward_of(name).places = by_call
            forward_of("").restarts.append(forward_of(name))
    for name in discovery.calls:
        # In inference these would go round their attention module, unless a mode is active.
        if isinstance(twin.get_submodule(name), nn.TransformerEncoder | nn.TransformerEncoderLayer):
            forward_of(name)
    return forwards
