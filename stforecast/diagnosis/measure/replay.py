"""The model's real call, run again up to the end of one block, with that block open to autograd."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from stforecast.diagnosis.find.blocks import count_sequences
from stforecast.diagnosis.find.discovery import Found
from stforecast.diagnosis.measure.jacobian import Jacobian
from stforecast.diagnosis.trace.gradients import Point, pull
from stforecast.diagnosis.trace.inputs import Inputs
from stforecast.diagnosis.trace.intercept import unmasked
from stforecast.diagnosis.trace.recording import Call, Finished, Site, Trace

PATHS = ("residual", "value", "weight")
_KEPT = 0.95  # of the weights that are not zero: a narrower type rounds a few away, and a mask many


class Replay(Trace):
    """`uniform` spreads the weights evenly over what the mask allows. `change` edits the block's inputs."""

    weights: Tensor  # [map, query, key]
    allowed: Tensor
    _site: Site

    def __init__(
        self,
        model: nn.Module,
        inputs: Inputs,
        found: Found,
        *,
        uniform: bool = False,
        change: Callable[[list[Tensor]], list[Tensor]] = list,
    ) -> None:
        super().__init__([found.block.call] if found.block else [])
        self._found, self._uniform, self._change = found, uniform, change
        self.reached = False  # discovery ran on other weights, and a router may choose otherwise on these
        self.masked_later = False
        self._start: Point | None = None
        self._end: Point | None = None
        self.run(model, inputs, differentiable=False)

    def enter(self, call: Call, arguments: list[Tensor]) -> list[Tensor]:
        assert self._found.block is not None
        arguments, moving = self._change(arguments), self._found.block.arguments
        with torch.enable_grad():
            nudge = torch.zeros_like(arguments[moving[0]], requires_grad=True)
            self._start = Point(nudge)
            return [tensor + nudge if i in moving else tensor for i, tensor in enumerate(arguments)]

    def weigh(self, site: Site, scores: Tensor, weights: Tensor) -> Tensor | None:
        holder = site.calls[-1]
        if holder.key != self._found.holder or holder.sites.index(site.index) != self._found.place:
            return None
        self.reached, self._site = True, site
        allowed = unmasked(scores)
        # A row masked throughout by a finite number is not masked at all.
        allowed |= ~allowed.any(site.axis, keepdim=True) & (weights > 0)
        self.weights, self.allowed = self._found.axes.maps(weights.detach()), self._found.axes.maps(allowed)
        if self._uniform:
            return (allowed / allowed.sum(site.axis, keepdim=True).clamp_min(1)).to(weights)
        return weights

    def carry(self, site: Site, function: Callable, weights: Tensor) -> None:
        if weights.shape == site.shape and function is not nn.functional.dropout:
            self.masked_later |= bool(weights.count_nonzero() < _KEPT * self.weights.count_nonzero())

    def mix(self, site: Site) -> None:
        if self._found.block and self._found.block.ends_at_mix:
            self._end = site.mixed[0]
            raise Finished

    def leave(self, call: Call) -> None:
        if self._found.block and not self._found.block.ends_at_mix:
            self._end = call.output
            raise Finished

    def jacobian(self) -> Jacobian | None:
        block = self._found.block
        if block is None or self._start is None or self._end is None:
            return None
        sequences = count_sequences(self._start.shape, block.in_axis, block.channel_axis)
        return Jacobian(self._end, block.out_axis, self._start, block.in_axis, sequences)

    def by_path(self, cotangent: Tensor) -> list[Tensor]:
        """The gradient at the block's input, then its PATHS. All that bypasses the attention is residual."""
        site = self._site
        assert self._start is not None and self._end is not None and site.weights is not None
        total, at_weights, *at_values = pull(
            [self._end], [cotangent], [self._start, site.weights, *site.values]
        )
        (weight,) = pull([site.weights], [at_weights], [self._start])
        (value,) = pull(site.values, at_values, [self._start])
        return [total, total - value - weight, value, weight]
