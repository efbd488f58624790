"""Which axes of a softmax's weights are its queries and keys. Sizes and layouts are never trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from stforecast.diagnosis.trace.gradients import Point, backward
from stforecast.diagnosis.trace.inputs import Inputs
from stforecast.diagnosis.trace.recording import Call, CallKey, Softmax, Trace


@dataclass(frozen=True)
class Axes:
    """Where queries and keys lie in the weights, counted from the end."""

    query: int
    key: int

    def sizes(self, shape: Sequence[int]) -> tuple[int, int]:
        return shape[self.query], shape[self.key]

    def maps(self, weights: Tensor) -> Tensor:
        """[map, query, key], with one map for each head of each sequence."""
        moved = weights.movedim((self.query, self.key), (-2, -1))
        return moved.reshape(-1, *moved.shape[-2:])

    def spread(self, matrix: Tensor, ndim: int) -> Tensor:
        """A [query, key] matrix, laid out to broadcast against the weights."""
        return matrix[(None,) * (ndim - 2)].movedim((-2, -1), (self.query, self.key))


class WiringTrace(Trace):
    """A run with constant weights, so that gradients follow the values alone.

    Softmaxes whose axes are known attend to their own position, which keeps steps and sensors apart however
    deep the model is, with or without residuals.
    """

    def __init__(
        self, model: nn.Module, inputs: Inputs, axes: dict[int, Axes], watched: set[CallKey]
    ) -> None:
        self.axes = axes
        super().__init__(model, inputs, watched, differentiable=True, fill_zeros=True)

    def on_weights(self, softmax: Softmax, scores: Tensor, weights: Tensor) -> Tensor:
        if (axes := self.axes.get(softmax.index)) is None:
            return weights.detach()
        queries, keys = axes.sizes(softmax.shape)
        own = torch.arange(queries)[:, None] * keys // queries == torch.arange(keys)
        return axes.spread(own.to(weights), weights.ndim).expand_as(weights).contiguous()

    def on_enter(self, call: Call, arguments: list[Tensor]) -> list[Tensor]:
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


def weighed_values(softmax: Softmax) -> Point | None:
    """Shaped like the weights, with each entry a function of just the value that its weight multiplies."""
    if softmax.weights is None or not softmax.mixed:
        return None
    (gradient,) = backward(
        softmax.mixed, [point.noise() for point in softmax.mixed], [softmax.weights], graph=True
    )
    return Point(gradient) if gradient.requires_grad else None


def find_axes(softmax: Softmax) -> Axes | str:
    """The axes of an attention map, or why this softmax is none. All queries share the same values."""
    if softmax.shape[softmax.axis] == 1:
        return "it has a single key (one step or one patch), so there is nothing to choose between"
    weighed = weighed_values(softmax)
    if weighed is None:
        return "its weights multiply nothing that autograd can trace to the inputs"

    def shared(axis: int) -> bool:
        # Even and odd indices, since a graph or a band applied after the softmax lets only neighbours share.
        if softmax.shape[axis] == 1:
            return False
        even, odd = (
            backward(
                [weighed], [weighed.noise(axis, torch.arange(start, softmax.shape[axis], 2))], softmax.values
            )
            for start in (0, 1)
        )
        return any((a.bool() & b.bool()).any() for a, b in zip(even, odd, strict=True))

    ndim, size = len(softmax.shape), softmax.shape[softmax.axis]
    # Heads may share values too, so try the likeliest axis first: as long as the keys, and next to them.
    others = sorted(
        set(range(ndim)) - {softmax.axis}, key=lambda a: (softmax.shape[a] != size, abs(a - softmax.axis))
    )
    query = next((axis for axis in others if shared(axis)), None)
    if query is not None:
        return Axes(query - ndim, softmax.axis - ndim)
    if others and softmax.shape[others[0]] == size and shared(softmax.axis):  # normalised over its queries
        return Axes(softmax.axis - ndim, others[0] - ndim)
    return "its weights have no axis of queries, as in pooling, gating and auto-correlation"
