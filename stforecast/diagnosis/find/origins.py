"""What the keys and queries of an attention stand for, judged by where their gradients lead."""

import math
from dataclasses import dataclass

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
from stforecast.diagnosis.trace.inputs import Inputs
from stforecast.diagnosis.trace.recording import Call, Softmax

_SAMPLED_KEYS = 6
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
    keys = list(dict.fromkeys([count // 4, count - 1 - count // 4, *shuffled]))[:_SAMPLED_KEYS]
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
        # Each key costs a pass through the model, and two far apart can show that they are no steps.
        early = [origin for target, origin in origins().items() if target in series] if number == 2 else []
        if early and all(separation(origin.shares[time_axis]) < FAINT / 2 for origin in early):
            break
    return origins()


def why_not_temporal(softmax: Softmax, axes: Axes, origins: list[Origin], inputs: Inputs) -> str | None:
    """None if the keys stand for steps of the input series, given their origins in those, readings first."""
    keys, time = softmax.shape[axes.key], inputs.time_axis

    def tells(origin: Origin) -> bool:
        return origin.strength >= FAINT and (origin.axis == time or origin.size == keys)

    distinct = [origin for origin in origins if origin.strength >= DISTINCT]
    origin = next(iter(distinct or filter(tells, origins)), None)
    if origin is None:
        if softmax.scores is None:
            return "its weights are constants, as in a learned graph, and its keys are not steps"
        return "its keys match no axis of the inputs; if they are steps, name it in layers"
    pinned = [axis for axis in range(len(origin.shares)) if axis != time and origin.pins(axis)]
    if pinned and separation(origin.shares[time]) >= DISTINCT:
        return f"its keys run over time and axis {pinned[0]} of the inputs at once"
    if origin.axis != time:
        return f"it mixes axis {origin.axis} of the inputs (size {origin.size}), not time_axis={time}"
    if origin.strength >= DISTINCT or origin.in_order() or keys == inputs.window:
        return None
    return "each of its keys is a blend of all steps; if they stand for steps, name it in layers"


def has_diagonal(
    model: nn.Module, softmax: Softmax, axes: Axes, call: Call, softmaxes: list[Softmax]
) -> bool:
    """Whether key i is the step of query i. `call` is the outermost that holds no other attention."""
    holder = model.get_submodule(softmax.calls[-1].module)
    queries, keys = axes.sizes(softmax.shape)
    if isinstance(holder, nn.MultiheadAttention):  # it can append keys that are no steps
        keys -= (holder.bias_k is not None) + holder.add_zero_attn
    if softmax.scores is None or queries != keys:
        return queries == keys
    if _is_cross(softmax, softmax.scores, axes, call):
        return False
    # A decoder written in one forward(): its queries have passed an attention that the values have not.
    only_scores = graph_leaves([softmax.scores]) - graph_leaves(softmax.values)
    return not any(
        other.weights and other.mixed and graph_leaves([other.weights]) & only_scores for other in softmaxes
    )


def _is_cross(softmax: Softmax, scores: Point, axes: Axes, call: Call) -> bool:
    """Whether the queries come from another sequence than the values, as in a decoder."""
    of_values = graph_leaves(softmax.values)
    strangers = [point for point in call.inputs.values() if not graph_leaves([point]) <= of_values]
    if not strangers:
        return False
    query = axes.query % len(softmax.shape)
    first, last = (scores.reach(strangers, query, row) for row in (0, softmax.shape[query] - 1))
    # Two rows of scores share all their keys, and none of their queries.
    return any(a.any() and not (a & b).any() for a, b in zip(first, last, strict=True))
