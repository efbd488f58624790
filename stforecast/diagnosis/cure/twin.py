"""`regularize`: cures for the attention of a model whose source stays as it is."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from stforecast.diagnosis.cure.choice import HeadChoice, choose_cures
from stforecast.diagnosis.cure.control import Cure, CuredForward
from stforecast.diagnosis.find.discovery import Attention, Discovery, discover
from stforecast.diagnosis.progress import ProbeProgress
from stforecast.diagnosis.trace.inputs import CallArguments, TimeAxis, tensors_in
from stforecast.diagnosis.trace.intercept import unmasked
from stforecast.diagnosis.trace.isolation import check_model
from stforecast.diagnosis.trace.recording import Address, Softmax, Trace
from stforecast.errors import InputError
from stforecast.nn.options import FIRST_SHARE, diagonal_strength


def regularize(
    model: nn.Module,
    inputs: Any,
    diagonal: str = "penalty",
    strength: float | None = None,
    time_axis: TimeAxis = 1,
    layers: Sequence[str] | None = None,
    *,
    heads: HeadChoice = None,
    spare_key: bool | float = False,
) -> nn.Module:
    """A twin of `model` that discourages each step from attending to itself, or has a spare key.

    The twin has the model's class and shares its parameters and buffers, so training one trains both and
    their state dicts are alike, spare keys aside. `model` itself still computes what it did.

    Args:
        model: Any module that `probe` accepts.
        inputs: A few real windows, used once to find the temporal layers.
        diagonal: "mask" removes score[i, i], "dropout" removes it with probability `strength` during
            training, "penalty" subtracts `strength` from it, and "none" leaves it.
        strength: By default 2.0 for the penalty and 0.5 for dropout.
        time_axis: As in `probe`.
        layers: As in `probe`.
        heads: The heads to cure, numbered as `probe` does: a list for every layer, or a dict from the names
            of some layers, or globs, to their lists. There None means all, and the last match holds.
        spare_key: Give each head a learned logit, which takes weight as a key would and adds nothing to the
            output. It is a new parameter of the twin. It starts with a tenth of the weight, or with the
            share that is given in place of True. For this cure alone, pass diagonal="none".
    """
    check_model(model)
    strength = diagonal_strength(diagonal, strength)
    share = FIRST_SHARE if spare_key == 1 else spare_key
    if not isinstance(share, Real) or not 0 <= share < 1:
        raise InputError(f"spare_key={spare_key!r} is no share. Pass True, or a number between 0 and 1.")
    with torch.inference_mode(False), torch.enable_grad():
        given = CallArguments(inputs, time_axis)
        discovery = discover(model, given, layers, ProbeProgress(shown=False, stages=1), spatial=False)
        cures = choose_cures(discovery, given, diagonal, strength, heads, bool(share))
        twin = _twin(model)
        if share:
            cures = _add_spare_keys(twin, given, cures, share)
        forwards = _install(twin, cures, discovery)
        if not _is_finite(twin, given) and _is_finite(model, given):
            raise InputError(
                f"With diagonal={diagonal!r}, the output of {type(model).__name__} is not finite. A mask "
                "after its softmax may leave a step no weight at all. Use diagonal='penalty'."
            )
    for name, forward in forwards.items():
        if forward.cures and not forward.used:
            raise InputError(
                f"{name} is called through a closure or a global, which a twin of the model cannot follow. "
                "Call it as an attribute of its parent module."
            )
    return twin


def _is_finite(model: nn.Module, inputs: CallArguments) -> bool:
    return not any(output.isnan().any() for output in tensors_in(Trace(model, inputs).output))


@dataclass(eq=False)
class _Totals(Trace):
    """Leaves the logsumexp of each row of scores, NaN where the row is masked."""

    totals: dict[Address, Tensor] = field(default_factory=dict)

    def instead(self, softmax: Softmax, scores: Tensor, weights: Tensor) -> Tensor:
        total = scores.float().logsumexp(softmax.axis, keepdim=True)
        self.totals[softmax.address] = total.where(
            unmasked(scores).any(softmax.axis, keepdim=True), torch.nan
        )
        return weights


def _add_spare_keys(
    twin: nn.Module, inputs: CallArguments, cures: dict[Attention, Cure], share: float
) -> dict[Attention, Cure]:
    """A softmax ignores the level of its scores, which may be anything. Each logit starts near its head's."""
    totals = _Totals(twin, inputs).totals
    named: dict[Attention, Cure] = {}
    for attention, cure in cures.items():
        (module_name, call), place = attention.address
        module = twin.get_submodule(module_name)
        # The calls of a module share its weights, and so their spare key.
        name = f"spare_key_{place + 1}" if place else "spare_key"
        by_head = attention.heads.split(attention.axes.maps(totals[attention.address])).transpose(0, 1)
        logits = by_head.flatten(1).nanmedian(1).values.nan_to_num() + math.log(share / (1 - share))
        logits = logits if cure.chosen is None else logits[list(cure.chosen)]
        others = [
            each
            for other, each in named.items()
            if (other.address[0][0], each.spare_key) == (module_name, name)
        ]
        if not others or (others[0].chosen, len(getattr(module, name))) != (cure.chosen, len(logits)):
            while hasattr(module, name):
                name += f"_{call + 1}"
            dtype = next((each.dtype for each in twin.parameters() if each.is_floating_point()), logits.dtype)
            # A new dict, since the model shares the old one.
            module._parameters = module._parameters | {name: nn.Parameter(logits.to(dtype))}
        named[attention] = replace(cure, spare_key=name)
    return named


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


def _install(twin: nn.Module, cures: dict[Attention, Cure], discovery: Discovery) -> dict[str, CuredForward]:
    forwards: dict[str, CuredForward] = {}

    def forward_of(name: str) -> CuredForward:
        if name not in forwards:
            module = twin.get_submodule(name)
            forwards[name] = vars(module)["forward"] = CuredForward(module)
        return forwards[name]

    places: dict[str, list[dict[int, Cure]]] = {}
    for attention, cure in cures.items():
        (name, number), place = attention.address
        places.setdefault(name, [{} for _ in range(discovery.calls[name])])[number][place] = cure
    for name, by_call in places.items():
        # A decoder's first calls are too short to be recognised, and in training it makes only one.
        if name in discovery.stepping or all(each == by_call[0] for each in by_call):
            forward_of(name).cures = [max(reversed(by_call), key=len)]
        else:  # one module serves both time and space, so its calls must be counted
            forward_of(name).cures = by_call
            forward_of("").restarts.append(forward_of(name))
    for name in discovery.calls:
        # In inference these would go round their attention module, unless a mode is active.
        if isinstance(twin.get_submodule(name), nn.TransformerEncoder | nn.TransformerEncoderLayer):
            forward_of(name)
    return forwards
