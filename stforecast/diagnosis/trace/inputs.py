"""The arguments of a foreign model, and the tensors in whatever it returns."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from numbers import Integral
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from stforecast.errors import InputError


def is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in any nesting of tuples, lists, mappings and dataclasses, in order."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, Mapping):
        value = list(value.values())
    elif is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


class Inputs:
    """One call's arguments, and which of them run along time.

    The readings are the first floating-point tensor that has the same batch and steps as the one with the
    most axes, and is no mask. That passes over a square graph before them, and wider time features after.
    """

    def __init__(self, inputs: Any, time_axis: int) -> None:
        if isinstance(inputs, Tensor):
            arguments: tuple[tuple, dict] = ((inputs,), {})
        elif isinstance(inputs, Mapping):
            arguments = ((), dict(inputs))
        elif isinstance(inputs, tuple | list):
            arguments = (tuple(inputs), {})
        else:
            raise InputError(
                f"inputs is a {type(inputs).__name__}. Pass a tensor, a tuple of the model's arguments "
                "or a dict of its keyword arguments."
            )
        self._leaves, self._structure = tree_flatten(arguments)
        floats = {i: leaf for i, leaf in enumerate(self._leaves) if is_float(leaf)}
        if not floats:
            raise InputError(
                "inputs holds no floating-point tensor, so nothing can be differentiated. "
                "Pass the readings as a tensor of floats, alone or in tuples, lists and dicts."
            )
        widest = max(floats.values(), key=lambda leaf: (leaf.ndim, leaf.shape != leaf.shape[:1] * 2))
        self.time_axis = _checked_axis(widest, time_axis)
        self.window = widest.shape[self.time_axis]
        leading = widest.shape[: max(self.time_axis + 1, 2)]
        first = next(
            i
            for i, leaf in floats.items()
            if leaf is widest or (leaf.shape[: len(leading)] == leading and len(leaf.unique()) > 2)
        )
        self.readings: Tensor = floats[first].detach()
        if self.readings.isinf().any():
            raise InputError("The inputs hold infinite values. Fill them as the model's training data was.")
        # Positions of the readings, then of other series such as a decoder's inputs.
        ranks = (self.readings.ndim, widest.ndim)
        self._series = [first] + [i for i, leaf in floats.items() if leaf.ndim in ranks]

    def __str__(self) -> str:
        tensors = tensors_in(self._leaves)
        return ", ".join(f"{list(t.shape)} {str(t.dtype).removeprefix('torch.')}" for t in tensors)

    def fresh(self, differentiable: bool) -> tuple[tuple, dict, list[Tensor]]:
        """Arguments that the model may overwrite, and the series among them, readings first."""
        copies = {id(tensor): tensor.detach().clone() for tensor in tensors_in(self._leaves)}
        keys = list(dict.fromkeys(id(self._leaves[i]) for i in self._series))
        series = [copies[key].requires_grad_(differentiable) for key in keys]
        copies.update({key: leaf.clone() for key, leaf in zip(keys, series, strict=True)})
        args, kwargs = tree_unflatten([copies.get(id(leaf), leaf) for leaf in self._leaves], self._structure)
        return args, kwargs, series


def _checked_axis(readings: Tensor, time_axis: int) -> int:
    shape = list(readings.shape)
    if not isinstance(time_axis, Integral) or not -len(shape) <= time_axis < len(shape):
        raise InputError(
            f"time_axis={time_axis!r} is not an axis of the inputs, whose shape is {shape}. "
            "Pass the position of the axis that holds the steps."
        )
    if readings.numel() == 0:
        raise InputError(f"The inputs are empty: their shape is {shape}. Pass at least one window.")
    return int(time_axis) % len(shape)
