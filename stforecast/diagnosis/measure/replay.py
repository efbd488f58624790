"""The model's real call, run again up to the end of one block, with that block open to autograd."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from stforecast.diagnosis.find.discovery import Attention
from stforecast.diagnosis.measure.gates import Gates
from stforecast.diagnosis.measure.jacobian import Effort, Jacobian, Norms
from stforecast.diagnosis.measure.sinks import rows_of_one
from stforecast.diagnosis.trace.gradients import Point, backward
from stforecast.diagnosis.trace.intercept import allowed_keys, uniform_over, unmasked
from stforecast.diagnosis.trace.recording import Call, Finished, Softmax, Trace

PATHS = ("residual", "value", "weight")
_KEPT = 0.95  # of the weights that are not zero: a narrower type rounds a few away, and a mask many


@dataclass(eq=False, kw_only=True)
class AttentionReplay(Trace):
    """Leaves the attention's `weights` as the values meet them, and its `openings`, as [map, query, key].

    An opening is 0 where a mask or a graph lets no weight through, and otherwise what it multiplies it by.
    """

    attention: Attention
    uniform: bool = False  # spread the weights evenly over what the mask allows
    change: Callable[[list[Tensor]], list[Tensor]] = list  # edits the block's arguments

    def __post_init__(self) -> None:
        self._block = self.attention.block
        self.watched = [self._block.call] if self._block else []
        self.reached = False  # discovery ran on other weights, and a router may choose otherwise on these
        self.differentiable = self._block is None  # or else nothing would tell the values from constants
        self.masked_later = False  # in a way that no gate describes
        self._gates, self._gated = Gates(), False
        self._start: Point | None = None
        self._end: Point | None = None
        super().__post_init__()
        if self.reached:
            self._apply_gate()

    def on_enter(self, call: Call, arguments: list[Tensor]) -> list[Tensor]:
        assert self._block is not None
        arguments, moving = self.change(arguments), self._block.arguments
        with torch.enable_grad():
            nudge = torch.zeros_like(arguments[moving[0]], requires_grad=True)
            self._start = Point(nudge)
            return [tensor + nudge if i in moving else tensor for i, tensor in enumerate(arguments)]

    def on_weights(self, softmax: Softmax, scores: Tensor, weights: Tensor) -> Tensor | None:
        if softmax.address != self.attention.address:
            return None
        self.reached, self._softmax = True, softmax
        axes, allowed = self.attention.axes, allowed_keys(scores, weights, softmax.axis)
        self.weights, self.openings, self._unmasked = map(
            axes.maps, (weights.detach(), allowed, unmasked(scores))
        )
        if softmax.axis != axes.key % weights.ndim:  # a softmax over the queries
            self.weights = rows_of_one(self.weights.float())
        given = uniform_over(allowed, softmax.axis).to(weights) if self.uniform else weights
        self._given = given.detach()
        return given

    def on_weights_used(self, weights: Tensor) -> None:
        self._gates.note_use(weights)

    def on_weights_changed(self, function: Callable, sources: list[Tensor], weights: Tensor) -> None:
        self._gates.note_change(function, sources, weights)
        if weights.shape == self._softmax.shape and function is not nn.functional.dropout:
            self.masked_later |= bool(weights.count_nonzero() < _KEPT * self.weights.count_nonzero())

    def on_result(self, result: Point | None, *, is_mix: bool) -> None:
        if self._block and self._block.ends_at_mix == is_mix:
            self._end = result
            raise Finished
        if self._block is None and len(self._softmax.mixed) == self.attention.uses:
            raise Finished

    def _apply_gate(self) -> None:
        assert self._softmax.weights is not None
        gate = self._gates.gate(self._softmax.weights, self._given)
        if gate is None or not gate.isfinite().all():
            return
        self.masked_later = False
        if gate.min() == gate.max():
            return
        gate, self._gated = self.attention.axes.maps(gate), True
        # A row keeps its sum, since what that lacks of one belongs to a spare key.
        self.weights = rows_of_one(self.weights * gate) * self.weights.sum(-1, keepdim=True)
        self.openings = self.openings * gate

    def real_queries(self, *, ignoring_keys: bool) -> Tensor:
        """[map, query]: False for padding, which may attend to nothing, or which nothing may attend to."""
        real = self._unmasked.any(-1) & self.openings.bool().any(-1)
        if self.attention.has_diagonal and not ignoring_keys:
            real &= self._unmasked.any(-2)[:, : real.shape[1]]
        return real if real.any() else ~real

    def value_norms(self) -> Tensor | None:
        """[map, key]. A query that takes one value alone returns it, and its gradient is then the square."""
        softmax, axes = self._softmax, self.attention.axes
        if softmax.weights is None or len(softmax.mixed) != 1 or self._gated:
            return None
        (mixed,), weights, (queries, keys) = softmax.mixed, softmax.weights, axes.sizes(softmax.shape)
        cotangent = mixed.zeros().requires_grad_()
        (products,) = backward([mixed], [cotangent], [weights], graph=True)
        if not products.requires_grad:
            return None
        squares = []
        for first in range(0, keys, queries):
            picks = torch.arange(first, first + queries)[:, None] == torch.arange(keys)
            taken = axes.spread(picks, softmax.shape).to(products).expand_as(products)
            values = Point(products).gradient(Point(cotangent), taken)
            squares.append(axes.maps(mixed.gradient(weights, values)).diagonal(first, 1, 2))
        return torch.cat(squares, 1).float().clamp_min(0).sqrt()

    @property
    def has_block(self) -> bool:
        return self._end is not None and self._start is not None

    def sensitivity(self, effort: Effort, *, by_path: bool = False) -> Norms | None:
        """The norms of the block's Jacobian, if it has a block, with PATHS as their parts."""
        block, start, end = self._block, self._start, self._end
        if block is None or start is None or end is None:
            return None

        def gradients(cotangent: Tensor) -> list[Tensor]:
            weights, values = self._softmax.weights, self._softmax.values
            if not by_path or weights is None:
                return [end.gradient(start, cotangent)]
            total, at_weights, *at_values = backward([end], [cotangent], [start, weights, *values])
            weight = weights.gradient(start, at_weights)
            (value,) = backward(values, at_values, [start])
            return [total, total - value - weight, value, weight]  # all that goes round is residual

        return Jacobian(end, block.out_axis, start, block.in_axis, gradients, effort).norms(block.sequences)
