"""The arguments of a foreign model, and the tensors in whatever it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from stforecast.diagnosis.trace.reuse import Reuse
from stforecast.errors import InputError

TimeAxis = int | Mapping[str, int | tuple[int, int]]  # a pair is the axes of the steps and of earlier days
_PLAIN = int, float, str, slice, type(None)
EMBEDDINGS = (
    "inputs holds no floating-point tensor of readings. Pass the readings as floats or, for tokens, their "
    "embeddings (`inputs_embeds` in transformers)."
)


def is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in any nesting of tuples, lists, mappings and dataclasses, in order."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value if not isinstance(item, _PLAIN) for tensor in tensors_in(item)]
    if isinstance(value, Mapping):
        return tensors_in(list(value.values()))
    if is_dataclass(value) and not isinstance(value, type):
        return tensors_in([getattr(value, field.name) for field in fields(value)])
    return []


class _TimeAxes(NamedTuple):
    steps: int
    days: int | None = None  # of a history, which holds those steps on several days


class CallArguments:
    """One call's arguments, and which of them run along time.

    The readings are the first floating-point tensor that has the same batch and steps as the one with the
    most axes, and is no mask. That passes over a square graph before them, and wider time features after.
    If the only floats are masks, the integers are `tokens`, and the first of them stand for the readings.
    A `time_axis` by name leaves nothing to guess: it lists the series, readings first.
    """

    def __init__(self, inputs: Any, time_axis: TimeAxis, sensor_axis: int | None = None) -> None:
        if isinstance(time_axis, Tensor | np.ndarray) and time_axis.ndim:
            raise InputError(
                f"time_axis is an array of shape {list(time_axis.shape)}, where the position of an axis "
                "belongs. Pass targets by name, as in probe(model, inputs, targets=targets)."
            )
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
        named: dict[int, _TimeAxes] = {}
        if isinstance(time_axis, Mapping):
            named = _named_series(inputs, time_axis, self._leaves)
            place = next(iter(named))
            time_axis = named[place].steps
            floats = {place: floats[place]}
        integers = [t for t in tensors_in(self._leaves) if t.dtype in (torch.int32, torch.int64) and t.ndim]
        self.tokens = []
        if not (named or any(map(_varies, floats.values()))) and (not floats or any(map(_varies, integers))):
            self.tokens = [t for t in integers if _varies(t)] or integers[:1]
            floats = dict(enumerate(self.tokens[:1]))
        if not floats:
            raise InputError(EMBEDDINGS)
        widest = max(floats.values(), key=lambda leaf: (leaf.ndim, leaf.shape != leaf.shape[:1] * 2))
        self.time_axis = checked_axis("time_axis", time_axis, widest.shape, "inputs", "steps")
        if widest.numel() == 0:
            raise InputError(
                f"The inputs are empty: their shape is {list(widest.shape)}. Pass at least one window."
            )
        self.window = widest.shape[self.time_axis]
        leading = widest.shape[: max(self.time_axis + 1, 2)]
        first = next(
            i
            for i, leaf in floats.items()
            if leaf is widest or (leaf.shape[: len(leading)] == leading and _varies(leaf))
        )
        self.readings: Tensor = floats[first].detach()
        if self.readings.isinf().any():
            raise InputError("The inputs hold infinite values. Fill them as the model's training data was.")
        # Positions of the readings, then of other series such as a decoder's inputs.
        ranks = (self.readings.ndim, widest.ndim)
        places = [] if self.tokens else [first] + [i for i, leaf in floats.items() if leaf.ndim in ranks]
        by_place = named or dict.fromkeys(places, _TimeAxes(self.time_axis))
        self._series = {id(self._leaves[place]): axes for place, axes in by_place.items()}
        self.reuse = Reuse()  # among the runs on these inputs
        self.window_axis = int(self.time_axis == 0)
        # The axes that may hold sensors, likeliest first. Of four or more, the last holds channels.
        taken = self.time_axis, self.window_axis, self.day_axis(0)
        others = [axis for axis in range(self.readings.ndim) if axis not in taken]
        self.sensor_axes = [axis for axis in others if axis < max(self.readings.ndim - 1, 3)]
        self.layout_is_given = sensor_axis is not None  # so `time_axis` is no mere default
        if sensor_axis is not None:
            self.sensor_axes = [
                checked_axis("sensor_axis", sensor_axis, self.readings.shape, "inputs", "sensors")
            ]
            if self.sensor_axes == [self.time_axis]:
                raise InputError(
                    f"sensor_axis={sensor_axis} is also time_axis. Pass a different axis for each."
                )

    @property
    def windows(self) -> int:
        return (*self.readings.shape, 1)[self.window_axis]

    def day_axis(self, series: int) -> int | None:
        """Where the series of this number has its earlier days, as `fresh` lays it out."""
        if self.tokens:
            return None
        steps, days = list(self._series.values())[series]
        if days is None:
            return None
        among_the_rest = days - (days > steps)
        return among_the_rest + (among_the_rest >= self.time_axis)

    def holds_sensors(self, axis: int) -> bool:
        """Where each row of the batch is one sensor's series, the rows are the sensors."""
        one_series_each = all(self.readings.shape[each] == 1 for each in self.sensor_axes)
        return axis in self.sensor_axes or (axis == self.window_axis and one_series_each)

    def place_of_tokens(self, indices: Tensor) -> int | None:
        same = (torch.equal(indices.flatten().long(), each.flatten().long()) for each in self.tokens)
        return next((place for place, equal in enumerate(same) if equal), None)

    def __str__(self) -> str:
        tensors = tensors_in(self._leaves)
        return ", ".join(f"{list(t.shape)} {str(t.dtype).removeprefix('torch.')}" for t in tensors)

    def fresh(self, differentiable: bool, filled: bool) -> tuple[tuple, dict, list[Tensor]]:
        """Arguments that the model may overwrite, and the series among them, readings first.

        Each series has its steps on the axis where the readings have theirs. If `filled`, a gap holds zero,
        since one NaN can spoil the gradients of a whole sequence.
        """
        copies = {id(tensor): tensor.detach().clone() for tensor in tensors_in(self._leaves)}
        series = []
        for key, (axis, _) in self._series.items():
            values = copies[key].nan_to_num() if filled else copies[key]
            series.append(values.movedim(axis, self.time_axis).requires_grad_(differentiable))
            copies[key] = series[-1].movedim(self.time_axis, axis).clone()
        args, kwargs = tree_unflatten([copies.get(id(leaf), leaf) for leaf in self._leaves], self._structure)
        return args, kwargs, series


def _named_series(inputs: Any, time_axes: Mapping[str, Any], leaves: list) -> dict[int, _TimeAxes]:
    """The time axes of each series, by its place among the leaves of the arguments."""
    given = inputs if isinstance(inputs, Mapping) else {}
    floats = [name for name, each in given.items() if is_float(each)]
    if not time_axes or set(time_axes) - set(floats):
        raise InputError(
            f"time_axis names {list(time_axes)}, and the keyword arguments that are floating-point tensors "
            f"are {floats}. Pass inputs as a dict, and name its series, the readings first."
        )
    places, axes = {id(leaf): place for place, leaf in enumerate(leaves)}, []
    for name, axis in time_axes.items():
        axes.append(_checked_time_axes(f"time_axis[{name!r}]", axis, given[name].shape))
        if given[name].ndim <= axes[0].steps:
            raise InputError(
                f"time_axis names {name!r}, which has too few axes beside the readings. Leave it out."
            )
    return {places[id(given[name])]: axis for name, axis in zip(time_axes, axes, strict=True)}


def _checked_time_axes(name: str, given: Any, shape: Sequence[int]) -> _TimeAxes:
    if not isinstance(given, tuple | list) or len(given) != 2:
        return _TimeAxes(checked_axis(name, given, shape, "inputs", "steps"))
    steps = checked_axis(name, given[0], shape, "inputs", "steps")
    days = checked_axis(name, given[1], shape, "inputs", "earlier days")
    if steps == days:
        raise InputError(f"{name}={given!r} names one axis twice. Pass that of the steps, then of the days.")
    return _TimeAxes(steps, days)


def _varies(tensor: Tensor) -> bool:
    """More than a mask does."""
    return len(tensor.unique()) > 2


def checked_axis(name: str, axis: Any, shape: Sequence[int], of: str, holding: str) -> int:
    if not isinstance(axis, Integral) or not -len(shape) <= int(axis) < len(shape):
        raise InputError(
            f"{name}={axis!r} is not an axis of the {of}, whose shape is {list(shape)}. "
            f"Pass the position of the axis that holds the {holding}."
        )
    return int(axis) % len(shape)
