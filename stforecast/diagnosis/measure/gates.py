"""What an attention's weights are multiplied by after the softmax: a road graph, or a mask.

We call that factor the gate. It is the derivative of the weights as used by those that the softmax gave, with
any sum that renormalises them held constant.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from stforecast.diagnosis.trace.exponentials import PRODUCTS, TOTALS
from stforecast.diagnosis.trace.gradients import Point

_MIXINGS = {*PRODUCTS, "linear", "conv1d", "conv2d"}
_JOINS = {"add", "cat", "concat", "stack", "where"}
_ROUNDING = 0.02  # of a sum, in the narrowest type


@dataclass(frozen=True)
class _Use:
    """The weights in the form in which they meet some values."""

    point: Point
    total: float
    magnitude: float  # the sum of their absolute values


@dataclass
class _Switch:
    """A hook that stops the gradient while it is on."""

    on: bool = False

    def __call__(self, gradient: Tensor | None) -> Tensor | None:
        return torch.zeros_like(gradient) if self.on and gradient is not None else None


class Gates:
    """Follows one softmax's weights to the values."""

    def __init__(self) -> None:
        self._uses: list[_Use] = []
        self._blends = WeakTensorKeyDictionary()  # tensors in which each entry rests on many weights
        self._held = _Switch()

    def note_change(self, function: Callable, sources: list[Tensor], result: Tensor) -> None:
        """`function` has made `result` from `sources`, which all come from the weights, and constants."""
        name = getattr(function, "__name__", "").strip("_")
        entrywise = [source for source in sources if source not in self._blends]
        # A product with the diagonal matrix of the rows' sums only renormalises.
        mixes = name in _MIXINGS and len(entrywise) == len(sources)
        is_power = len(entrywise) > 1 and name not in _JOINS
        if not entrywise or name in TOTALS or mixes or is_power:
            self._blends[result] = True
            result.register_hook(self._held)

    def note_use(self, used: Tensor) -> None:
        if used not in self._blends:
            values = used.detach().float()
            self._uses.append(_Use(Point(used), float(values.nansum()), float(values.abs().nansum())))

    def gate(self, start: Point, weights: Tensor) -> Tensor | None:
        """Shaped like `weights`, which lie at `start`. None if they are never used by a plain factor.

        Several uses, such as the orders of a Chebyshev convolution, add up by their magnitudes.
        """
        gate = None
        self._held.on = True
        for use in self._uses:
            factor = use.point.gradient(start, use.point.zeros() + 1).float()
            if abs(float((factor * weights).nansum()) - use.total) <= _ROUNDING * use.magnitude:
                gate = factor.abs() if gate is None else gate + factor.abs()
        self._held.on = False
        return gate
