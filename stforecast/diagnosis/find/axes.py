"""The axes of a softmax's weights, and what its keys stand for. Sizes and layouts are never trusted."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from stforecast.diagnosis.trace.gradients import Point, entropy, profiles, pull, separation, sources
from stforecast.diagnosis.trace.inputs import Inputs
from stforecast.diagnosis.trace.recording import Call, Site, Trace

_SAMPLED_KEYS = 6
DISTINCT = 0.5  # a separation that identifies an axis by itself
FAINT = 0.1  # one that needs more evidence: recurrent and dense layers smear the steps


@dataclass(frozen=True)
class Axes:
    """Where queries and keys lie in the weights, counted from the end."""

    query: int
    key: int

    def maps(self, weights: Tensor) -> Tensor:
        """[map, query, key], with one map for each head of each sequence."""
        moved = weights.movedim((self.query, self.key), (-2, -1))
        return moved.reshape(-1, *moved.shape[-2:])

    def spread(self, matrix: Tensor, ndim: int) -> Tensor:
        """A [query, key] matrix, laid out to broadcast against the weights."""
        return matrix[(None,) * (ndim - 2)].movedim((-2, -1), (self.query, self.key))


class Survey(Trace):
    """A run with constant weights, so that gradients follow the values alone.

    Sites whose axes are known attend to their own position, which keeps steps and sensors apart however
    deep the model is, with or without residuals.
    """

    def __init__(self, axes: dict[int, Axes], tapped: set[tuple[str, int]]) -> None:
        super().__init__(tapped)
        self._axes = axes

    def weigh(self, site: Site, scores: Tensor, weights: Tensor) -> Tensor:
        if (axes := self._axes.get(site.index)) is None:
            return weights.detach()
        queries, keys = site.shape[axes.query], site.shape[axes.key]
        own = torch.arange(queries)[:, None] * keys // queries == torch.arange(keys)
        return axes.spread(own.to(weights), weights.ndim).expand_as(weights).contiguous()

    def enter(self, call: Call, arguments: list[Tensor]) -> list[Tensor]:
        # Learned queries and time embeddings are constants, but as wide as the stream that they join.
        streams = {(t.ndim, t.shape[-1:]) for t in arguments if t.requires_grad}
        received = list(arguments)
        for i, tensor in enumerate(arguments):
            if (tensor.ndim, tensor.shape[-1:]) in streams and tensor not in self._weights_of:
                with torch.enable_grad():
                    received[i] = (
                        tensor if tensor.requires_grad else tensor.detach().requires_grad_()
                    ).clone()
                call.inputs[i] = Point(received[i])
        return received


def weighed_values(site: Site) -> Point | None:
    """Shaped like the weights, with each entry a function of just the value that its weight multiplies."""
    if site.weights is None or not site.mixed:
        return None
    (gradient,) = pull(site.mixed, [point.noise() for point in site.mixed], [site.weights], graph=True)
    return Point(gradient) if gradient.requires_grad else None


def only_at(point: Point, axis: int, index: int) -> Tensor:
    cotangent = point.zeros()
    cotangent.select(axis, index).fill_(1)
    return cotangent


def find_axes(site: Site) -> Axes | str:
    """The axes of an attention map, or why this softmax is none. All queries share the same values."""
    if site.shape[site.axis] == 1:
        return "it has a single key (one step or one patch), so there is nothing to choose between"
    weighed = weighed_values(site)
    if weighed is None:
        return "its weights multiply nothing that autograd can trace to the inputs"

    def shared(axis: int) -> bool:
        # Even and odd indices, since a graph or a band applied after the softmax lets only neighbours share.
        if site.shape[axis] == 1:
            return False
        even, odd = (
            pull([weighed], [weighed.noise(axis, torch.arange(start, site.shape[axis], 2))], site.values)
            for start in (0, 1)
        )
        return any((a.bool() & b.bool()).any() for a, b in zip(even, odd, strict=True))

    ndim, size = len(site.shape), site.shape[site.axis]
    # Heads may share values too, so try the likeliest axis first: as long as the keys, and next to them.
    others = sorted(set(range(ndim)) - {site.axis}, key=lambda a: (site.shape[a] != size, abs(a - site.axis)))
    query = next((axis for axis in others if shared(axis)), None)
    if query is not None:
        return Axes(query - ndim, site.axis - ndim)
    if others and site.shape[others[0]] == size and shared(site.axis):  # normalised over its queries
        return Axes(site.axis - ndim, others[0] - ndim)
    return "its weights have no axis of queries, as in pooling, gating and auto-correlation"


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


def find_origins(
    site: Site, axes: Axes, series: list[Point], others: list[Point], time_axis: int
) -> dict[Point, Origin]:
    """The origin of the keys in each of the input series, and the other tensors, that they depend on."""
    weighed = weighed_values(site)
    if weighed is None:
        return {}
    count = site.shape[axes.key]
    shuffled = torch.randperm(count, generator=torch.Generator().manual_seed(0)).tolist()
    keys = list(dict.fromkeys([count // 4, count - 1 - count // 4, *shuffled]))[:_SAMPLED_KEYS]
    found: dict[Point, dict[int, list[Tensor]]] = {target: {} for target in series + others if target.ndim}

    def origins() -> dict[Point, Origin]:
        return {
            target: Origin([torch.stack(shares) for shares in zip(*map(rows.get, sorted(rows)), strict=True)])
            for target, rows in found.items()
            if len(rows) > 1
        }

    for number, key in enumerate(keys, 1):
        gradients = pull([weighed], [only_at(weighed, axes.key, key)], list(found))
        for rows, gradient in zip(found.values(), gradients, strict=True):
            if (row := profiles(gradient))[0].any():  # a class token comes from nowhere
                rows[key] = row
        # Each key costs a pass through the model, and two far apart can show that they are no steps.
        early = [origin for target, origin in origins().items() if target in series] if number == 2 else []
        if early and all(separation(origin.shares[time_axis]) < FAINT / 2 for origin in early):
            break
    return origins()


def why_not_temporal(site: Site, axes: Axes, origins: list[Origin], inputs: Inputs) -> str | None:
    """None if the keys stand for steps of the input series, given their origins in those, readings first."""
    keys, time = site.shape[axes.key], inputs.time_axis

    def tells(origin: Origin) -> bool:
        return origin.strength >= FAINT and (origin.axis == time or origin.size == keys)

    distinct = [origin for origin in origins if origin.strength >= DISTINCT]
    origin = next(iter(distinct or filter(tells, origins)), None)
    if origin is None:
        if site.scores is None:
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


def is_cross(site: Site, axes: Axes, call: Call) -> bool:
    """Whether the queries come from another sequence than the values, as in a decoder."""
    if site.scores is None or not call.inputs:
        return False
    arguments, of_values = list(call.inputs.values()), sources(site.values)
    strangers = [point for point in arguments if not sources([point]) <= of_values]
    if not strangers:
        return False
    query = axes.query % len(site.shape)
    first, last = (
        pull([site.scores], [site.scores.noise(query, row)], strangers) for row in (0, site.shape[query] - 1)
    )
    # Two rows of scores share all their keys, and none of their queries.
    return any(a.any() and not (a.bool() & b.bool()).any() for a, b in zip(first, last, strict=True))


def count_maps(site: Site, axes: Axes) -> int:
    return math.prod(site.shape) // (site.shape[axes.query] * site.shape[axes.key])
