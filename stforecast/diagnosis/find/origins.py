"""What the keys and queries of an attention stand for, judged by where their gradients lead."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stforecast.diagnosis.find.axes import Axes, weighed_values
from stforecast.diagnosis.trace.gradients import (
    Point,
    backward,
    energy_by_axis,
    entropy,
    graph_leaves,
    private_generator,
)
from stforecast.diagnosis.trace.inputs import CallArguments
from stforecast.diagnosis.trace.recording import Call, Softmax
from stforecast.errors import InputError

_SAMPLED_KEYS = 6
_ONE_STEP = 0.9  # a key that draws less than this on any one step is a patch
_PLAIN = 0.8  # a separation that needs no further keys
DISTINCT = 0.5  # a separation that identifies an axis by itself
FAINT = 0.1  # one that needs more evidence: recurrent and dense layers smear the steps


def separation(rows: Tensor) -> float:
    """How well a position tells apart the distributions [row, position]: 0 if alike, 1 if disjoint.

    This is the mutual information of row and position, over its largest possible value.
    """
    return float(entropy(rows.mean(0)) - entropy(rows).mean()) / math.log(len(rows))


@dataclass(frozen=True)
class Origin:
    """Where in one tensor the values of a few keys come from: for each axis, [key, position] shares."""

    shares: list[Tensor]

    @property
    def axis(self) -> int:
        """The axis that best tells the keys apart."""
        return max(range(len(self.shares)), key=lambda axis: separation(self.shares[axis]))

    @property
    def size(self) -> int:
        return self.shares[self.axis].shape[1]

    @property
    def strength(self) -> float:
        return separation(self.shares[self.axis])

    def pins(self, axis: int) -> bool:
        """Whether each key has one position on this axis, and not all the same one."""
        overall = float(entropy(self.shares[axis].mean(0)))
        return overall > 0.3 and float(entropy(self.shares[axis]).mean()) < 0.05 * overall

    def only_along(self, axis: int) -> bool:
        others = (each for each in range(len(self.shares)) if each != axis)
        return separation(self.shares[axis]) >= _PLAIN and not any(map(self.pins, others))

    def in_order(self) -> bool:
        shares = self.shares[self.axis]
        moves = (shares @ torch.arange(shares.shape[1], dtype=shares.dtype)).diff()
        return bool((moves > 0).all() or (moves < 0).all())


def find_origins(softmax: Softmax, axes: Axes, series: list[Point], time_axis: int) -> dict[Point, Origin]:
    """The origin of the keys in each input series, and each argument of the calls around them."""
    weighed = weighed_values(softmax)
    if weighed is None:
        return {}
    count = softmax.shape[axes.key]
    shuffled = torch.randperm(count, generator=private_generator()).tolist()
    keys = list(dict.fromkeys([count // 4, count - 1 - count // 4, count // 4 + 1, *shuffled]))[
        :_SAMPLED_KEYS
    ]
    arguments = [point for call in softmax.calls for point in call.inputs.values()]
    found: dict[Point, dict[int, list[Tensor]]] = {target: {} for target in series + arguments if target.ndim}

    def origins() -> dict[Point, Origin]:
        return {
            target: Origin([torch.stack(shares) for shares in zip(*map(rows.get, sorted(rows)), strict=True)])
            for target, rows in found.items()
            if len(rows) > 1
        }

    for number, key in enumerate(keys, 1):
        gradients = backward([weighed], [weighed.ones_at(axes.key, key)], list(found))
        for rows, gradient in zip(found.values(), gradients, strict=True):
            if (row := energy_by_axis(gradient))[0].any():  # a class token comes from nowhere
                rows[key] = row
        # Each key costs a pass through the model. Two far apart can show that they are no steps, and a
        # neighbour that they are nothing else.
        early = [origin for target, origin in origins().items() if target in series] if number < 4 else []
        if number == 2 and early and all(separation(each.shares[time_axis]) < FAINT / 2 for each in early):
            break
        if number == 3 and early and early[0].only_along(time_axis):
            break
    return origins()


def added_keys(softmax: Softmax, axes: Axes, series: list[Point]) -> tuple[int, ...]:
    """The keys that have no sensitivity to any input series, as a class or register token has none."""
    weighed = weighed_values(softmax)
    if weighed is None:
        return ()
    axis = axes.key % weighed.ndim
    suspects = _unmoved_keys(weighed, axes, series)
    return tuple(key for key in suspects if not any(each.any() for each in weighed.reach(series, axis, key)))


def _unmoved_keys(weighed: Point, axes: Axes, series: list[Point]) -> list[int]:
    """Those that a random change of the inputs leaves alone. This spares a backward pass for each key.

    A gradient is linear in its cotangent, so its own gradient carries a change of the inputs forwards.
    """
    cotangent = weighed.zeros().requires_grad_()
    try:
        gradients = backward([weighed], [cotangent], series, graph=True)
        points = [Point(gradient) for gradient in gradients if gradient.requires_grad]
        (moved,) = backward(points, [point.noise() for point in points], [Point(cotangent)])
    except InputError:  # some operation has no second derivative, so every key is a suspect
        moved = weighed.zeros()
    return (~axes.maps(moved).bool().flatten(0, 1).any(0)).nonzero().flatten().tolist()


class Keys(NamedTuple):
    """What the keys of an attention stand for."""

    not_temporal: str = ""  # why they are no steps
    axis: int | None = None  # of the inputs, if they run along just one
    unit: str = "key"  # what they run over
    size: int = 0  # of that axis, in the series that they come from


def interpret_keys(
    softmax: Softmax, axes: Axes, origins: Mapping[int, Origin], inputs: CallArguments
) -> Keys:
    """From their origins in the input series, by the number of each. The readings come first."""
    keys, time = softmax.shape[axes.key], inputs.time_axis

    def tells(origin: Origin, series: int) -> bool:
        runs_along_time = origin.axis in (time, inputs.day_axis(series))
        return origin.strength >= FAINT and (runs_along_time or origin.size == keys)

    distinct = [series for series, origin in origins.items() if origin.strength >= DISTINCT]
    telling = distinct or [series for series, origin in origins.items() if tells(origin, series)]
    constants = Keys("its weights are constants, as in a learned graph, and its keys are not steps")
    # Gates between experts, scales or lags look like pooling.
    is_pooling = axes.query is None and not softmax.summed
    if not telling and softmax.scores is None:
        return constants
    if not origins and not is_pooling:
        return Keys(
            "its values do not depend on the readings, as with a learned memory or embeddings of the "
            "calendar; if its keys are steps, name it in layers"
        )
    if not telling and is_pooling:
        return Keys("it has no queries and its keys are not steps, as in gating and auto-correlation")
    if not telling:
        return Keys("its keys match no axis of the inputs; if they are steps, name it in layers")
    origin, days = origins[telling[0]], inputs.day_axis(telling[0])
    is_factor = len(set(axes.sizes(softmax.shape))) > 1  # of a learned graph, which is square
    if softmax.scores is None and is_factor and origin.axis not in (time, days):
        return constants
    pinned = [axis for axis in range(len(origin.shares)) if axis not in (time, days) and origin.pins(axis)]
    tells_steps = separation(origin.shares[time]) >= DISTINCT
    if pinned and tells_steps:
        return Keys(f"its keys run over time and axis {pinned[0]} of the inputs at once")
    if origin.axis == days:
        return Keys("", time, "step" if tells_steps else "day", keys if tells_steps else origin.size)
    if origin.axis != time:
        reason = f"it mixes axis {origin.axis} of the inputs (size {origin.size}), not time_axis={time}"
        of_sensors = inputs.holds_sensors(origin.axis) and origin.size == inputs.readings.shape[origin.axis]
        return Keys(reason, origin.axis, "sensor" if of_sensors else "key", origin.size)
    if tells_steps or keys == inputs.window or (origin.in_order() and not is_pooling):
        in_patches = keys < origin.size and origin.shares[time].amax(1).mean() < _ONE_STEP
        return Keys("", time, "patch" if in_patches else "token" if inputs.tokens else "step", origin.size)
    return Keys("each of its keys is a blend of all steps; if they stand for steps, name it in layers")


def are_summaries(softmax: Softmax, trace_axes: Mapping[int, Axes], softmaxes: list[Softmax]) -> bool:
    """Whether its keys are the few queries of the attention before it, and its queries that one's keys.

    That is a bottleneck, such as Crossformer's routers or SSTBAN's reference points.
    """
    if softmax.index - 1 not in trace_axes:
        return False
    before = softmaxes[softmax.index - 1]
    queries, keys = trace_axes[softmax.index].sizes(softmax.shape)
    there_and_back = queries != keys and trace_axes[before.index].sizes(before.shape) == (keys, queries)
    if not there_and_back or before.weights is None:
        return False
    return graph_leaves([before.weights]) <= graph_leaves(softmax.values)


def is_aligned(model: nn.Module, softmax: Softmax) -> bool:
    """Whether a module around it says that its keys, though of another series, match its queries in time."""
    return any(hasattr(model.get_submodule(call.module), "_aligns_its_keys") for call in softmax.calls)


def has_diagonal(
    model: nn.Module, softmax: Softmax, axes: Axes, call: Call, softmaxes: list[Softmax], unit: str
) -> bool:
    """Whether key i is the step of query i. `call` is the outermost that holds no other attention."""
    holder = model.get_submodule(softmax.calls[-1].module)
    queries, keys = axes.sizes(softmax.shape)
    if isinstance(holder, nn.MultiheadAttention):  # it can append keys that are no steps
        keys -= (holder.bias_k is not None) + holder.add_zero_attn
    if axes.query is None or queries != keys:
        return False
    # Two series of one length may cover different times, but a sensor is itself in any tensor.
    if (scores := softmax.scores) is None or unit == "sensor" or is_aligned(model, softmax):
        return True
    of_values = graph_leaves(softmax.values)
    if _is_cross(scores, axes.query % scores.ndim, of_values, call):
        return False
    # A decoder written in one forward(): its queries have passed an attention that its keys have not.
    only_scores = graph_leaves([scores]) - of_values
    passed = [
        o.weights for o in softmaxes if o.weights and o.mixed and graph_leaves([o.weights]) & only_scores
    ]
    if not passed:
        return True
    reached = []
    for key in 0, keys - 1:  # two scores of one query draw on the same weights, unless their keys do too
        entry = torch.outer(
            torch.arange(queries) == queries - 1, torch.arange(softmax.shape[axes.key]) == key
        )
        cotangent = scores.noise() * axes.spread(entry, scores.shape).to(scores.device)
        reached.append([gradient.bool() for gradient in backward([scores], [cotangent], passed)])
    return not any(map(torch.equal, *reached))


def _is_cross(scores: Point, query_axis: int, of_values: frozenset, call: Call) -> bool:
    """Whether the queries come from another sequence than the keys and values, as in a decoder."""
    strangers = [point for point in call.inputs.values() if not graph_leaves([point]) <= of_values]
    if not strangers:
        return False
    first, last = (scores.reach(strangers, query_axis, row) for row in (0, scores.shape[query_axis] - 1))
    # Two rows of scores share all their keys, and none of their queries.
    reached = [
        (point, bool((a & b).any())) for point, a, b in zip(strangers, first, last, strict=True) if a.any()
    ]
    of_keys = of_values | graph_leaves([point for point, shared in reached if shared])
    return any(not graph_leaves([point]) <= of_keys for point, _ in reached)
