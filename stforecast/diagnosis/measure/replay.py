"""The model's real call, run again up to the end of one block, with that block open to autograd."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from stforecast.diagnosis.find.discovery import Attention
from stforecast.diagnosis.measure.jacobian import Jacobian
from stforecast.diagnosis.trace.gradients import Point, backward
from stforecast.diagnosis.trace.inputs import Inputs
from stforecast.diagnosis.trace.intercept import unmasked
from stforecast.diagnosis.trace.recording import Call, Finished, Softmax, Trace

PATHS = ("residual", "value", "weight")
_KEPT = 0.95  # of the weights that are not zero: a narrower type rounds a few away, and a mask many


class Replay(Trace):
    """`uniform` spreads the weights evenly over what the mask allows. `change` edits the block's inputs."""

    weights: Tensor  # [map, query, key]
    allowed: Tensor
    _softmax: Softmax

    def __init__(
        self,
        model: nn.Module,
        inputs: Inputs,
        attention: Attention,
        *,
        uniform: bool = False,
        change: Callable[[list[Tensor]], list[Tensor]] = list,
    ) -> None:
        self._attention, self._block, self._uniform, self._change = (
            attention,
            attention.block,
            uniform,
            change,
        )
        self.reached = False  # discovery ran on other weights, and a router may choose otherwise on these
        self.masked_later = False
        self._start: Point | None = None
        self._end: Point | None = None
        super().__init__(model, inputs, [self._block.call] if self._block else [])

    def on_enter(self, call: Call, arguments: list[Tensor]) -> list[Tensor]:
        assert self._block is not None
        arguments, moving = self._change(arguments), self._block.arguments
        with torch.enable_grad():
            nudge = torch.zeros_like(arguments[moving[0]], requires_grad=True)
            self._start = Point(nudge)
            return [tensor + nudge if i in moving else tensor for i, tensor in enumerate(arguments)]

    def on_weights(self, softmax: Softmax, scores: Tensor, weights: Tensor) -> Tensor | None:
        if softmax.address != self._attention.address:
            return None
        self.reached, self._softmax = True, softmax
        allowed = unmasked(scores)
        # A row masked throughout by a finite number is not masked at all.
        allowed |= ~allowed.any(softmax.axis, keepdim=True) & (weights > 0)
        self.weights, self.allowed = map(self._attention.axes.maps, (weights.detach(), allowed))
        if self._uniform:
            return (allowed / allowed.sum(softmax.axis, keepdim=True).clamp_min(1)).to(weights)
        return weights

    def on_weights_changed(self, softmax: Softmax, function: Callable, weights: Tensor) -> None:
        if weights.shape == softmax.shape and function is not nn.functional.dropout:
            self.masked_later |= bool(weights.count_nonzero() < _KEPT * self.weights.count_nonzero())

    def on_mix(self, softmax: Softmax) -> None:
        if self._block and self._block.ends_at_mix:
            self._end = softmax.mixed[0]
            raise Finished

    def on_leave(self, call: Call) -> None:
        if self._block and not self._block.ends_at_mix:
            self._end = call.output
            raise Finished

    def jacobian(self) -> Jacobian | None:
        block = self._block
        if block is None or self._start is None or self._end is None:
            return None
        # A sweep changes the number of steps alone, so the block's count of sequences holds.
        return Jacobian(self._end, block.out_axis, self._start, block.in_axis, block.sequences)

    def by_path(self, cotangent: Tensor) -> list[Tensor]:
        """The gradient at the block's input, then its PATHS. All that bypasses the attention is residual."""
        softmax = self._softmax
        assert self._start is not None and self._end is not None and softmax.weights is not None
        total, at_weights, *at_values = backward(
            [self._end], [cotangent], [self._start, softmax.weights, *softmax.values]
        )
        weight = softmax.weights.gradient(self._start, at_weights)
        (value,) = backward(softmax.values, at_values, [self._start])
        return [total, total - value - weight, value, weight]
