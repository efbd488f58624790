"""Which axes of a softmax's weights are its queries and keys. Sizes and layouts are never trusted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from stforecast.diagnosis.find.picks import Picks
from stforecast.diagnosis.trace.exponentials import TOTALS
from stforecast.diagnosis.trace.gradients import Point, backward, tracked_copy
from stforecast.diagnosis.trace.recording import Call, Softmax, Trace


@dataclass(frozen=True)
class Axes:
    """Where queries and keys lie in the weights, counted from the end. A single query needs no axis."""

    query: int | None
    key: int

    def sizes(self, shape: Sequence[int]) -> tuple[int, int]:
        return 1 if self.query is None else shape[self.query], shape[self.key]

    def grid(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The sizes of the other axes."""
        return tuple(
            size for axis, size in enumerate(shape, -len(shape)) if axis not in (self.query, self.key)
        )

    def maps(self, weights: Tensor) -> Tensor:
        """[map, query, key], with one map for each head of each sequence."""
        if self.query is None:
            return weights.movedim(self.key, -1).reshape(-1, 1, weights.shape[self.key])
        return weights.movedim((self.query, self.key), (-2, -1)).reshape(-1, *self.sizes(weights.shape))

    def spread(self, matrix: Tensor, shape: Sequence[int]) -> Tensor:
        """A [query, key] matrix, laid out to broadcast against weights of this shape."""
        return self._laid_out(matrix[(None,) * len(self.grid(shape))])

    def by_map(self, values: Tensor, shape: Sequence[int]) -> Tensor:
        """One value for each map, laid out likewise."""
        return self._laid_out(values.view(*self.grid(shape), 1, 1))

    def _laid_out(self, maps: Tensor) -> Tensor:
        if self.query is None:
            return maps.squeeze(-2).movedim(-1, self.key)
        return maps.movedim((-2, -1), (self.query, self.key))


@dataclass(eq=False, kw_only=True)
class WiringTrace(Trace):
    """A run with constant weights, so that gradients follow the values alone.

    Softmaxes whose axes are known attend to their own position, which keeps steps and sensors apart however
    deep the model is, with or without residuals.
    """

    axes: dict[int, Axes]
    differentiable: bool = True
    fill_zeros: bool = True
    picks: Picks = field(default_factory=Picks)

    def other(self, function: Callable, args: tuple, kwargs: dict) -> Any:
        result = super().other(function, args, kwargs)
        if getattr(function, "__name__", "") in TOTALS and result in self._weights_of:
            # Renormalising would tie each weight to all values, and divide by zero if a mask hides its own.
            return torch.ones_like(result)
        self.picks.note(function, (args, kwargs), result)
        return result

    def on_weights(self, softmax: Softmax, scores: Tensor, weights: Tensor) -> Tensor:
        if (axes := self.axes.get(softmax.index)) is None or axes.query is None:
            return weights.detach()
        queries, keys = axes.sizes(softmax.shape)
        own = torch.arange(queries)[:, None] * keys // queries == torch.arange(keys)
        return axes.spread(own.to(weights), weights.shape).expand_as(weights).contiguous()

    def on_enter(self, call: Call, arguments: list[Tensor]) -> list[Tensor]:
        # Learned queries and time embeddings are constants, but as wide as the stream that they join.
        streams = {(t.ndim, t.shape[-1:]) for t in arguments if t.requires_grad}
        received = list(arguments)
        for i, tensor in enumerate(arguments):
            if (tensor.ndim, tensor.shape[-1:]) in streams and tensor not in self._weights_of:
                received[i] = tracked_copy(tensor)
                call.inputs[i] = Point(received[i])
        return received


def weighed_values(softmax: Softmax, uses: int | None = None) -> Point | None:
    """Shaped like the weights, with each entry a function of just the value that its weight multiplies.

    Of weights that meet values several times, only so many first `uses` count, or else all.
    """
    mixed = softmax.mixed[:uses]
    if softmax.weights is None or not mixed:
        return None
    (gradient,) = backward(mixed, [point.noise() for point in mixed], [softmax.weights], graph=True)
    return Point(gradient) if gradient.requires_grad else None


def find_axes(model: nn.Module, softmax: Softmax) -> Axes | str:
    """The axes of an attention map, or why this softmax is none. All queries share the same values.

    A softmax that pools its keys, with no axis of queries, counts as a single query.
    """
    shape, key, ndim = softmax.shape, softmax.axis, len(softmax.shape)
    if shape[key] == 1:
        return "it has a single key (one step or one patch), so there is nothing to choose between"
    weighed = weighed_values(softmax)
    if weighed is None:
        return "its weights multiply nothing that autograd can trace to the inputs"
    # Heads that share their values look like queries, unless their module says otherwise.
    if hasattr(model.get_submodule(softmax.calls[-1].module), "_has_one_query"):
        return Axes(None, key - ndim)

    shares_values = partial(_shares_values, softmax, weighed)
    # Heads may share values too, so try the likeliest axis first: as long as the keys, and next to them.
    others = sorted(set(range(ndim)) - {key}, key=lambda axis: (shape[axis] != shape[key], abs(axis - key)))
    is_square = bool(others) and shape[others[0]] == shape[key]
    if is_square and _is_first_used_transposed(softmax, others[0]):
        return Axes(key - ndim, others[0] - ndim)
    query = next(filter(shares_values, others), None)
    if query is not None:
        return Axes(query - ndim, key - ndim)
    if is_square and shares_values(key):  # normalised over its queries
        return Axes(key - ndim, others[0] - ndim)
    return Axes(None, key - ndim)


def _shares_values(softmax: Softmax, weighed: Point, axis: int) -> bool:
    """By even and odd indices, since a graph or a band after the softmax lets only neighbours share."""
    size = softmax.shape[axis]
    if size == 1:
        return False
    even, odd = (weighed.reach(softmax.values, axis, torch.arange(i, size, 2)) for i in (0, 1))
    return any((a & b).any() for a, b in zip(even, odd, strict=True))


def _is_first_used_transposed(softmax: Softmax, other_axis: int) -> bool:
    """Graph WaveNet applies its map to what that has already mixed, so later uses share along both axes."""
    first = weighed_values(softmax, uses=1) if len(softmax.mixed) > 1 else None
    if first is None:
        return False
    return _shares_values(softmax, first, softmax.axis) and not _shares_values(softmax, first, other_axis)
