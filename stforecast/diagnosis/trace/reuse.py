"""What one run of a large model can take from an earlier one. A probe makes hundreds, mostly alike."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_WIDE = 128 * 128  # weights from which a dense layer takes far longer than comparing its input does
_MOST_FLOATS = 100_000_000


class Reuse:
    def __init__(self) -> None:
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}
        self._results: dict[tuple, list[tuple[Tensor, Tensor]]] = {}
        self._floats = 0
        self.runs = 0

    def copy_of(self, parameter: nn.Parameter) -> Tensor:
        """A private copy, made anew only if a run has written to the last."""
        _, copy = self._copies.get(id(parameter), (None, None))
        if copy is None or copy._version:
            if copy is not None:
                self._results.clear()
            self._copies[id(parameter)] = _, copy = parameter, parameter.detach().clone()
        return copy

    def dense(self, function: Callable, args: tuple) -> Tensor:
        """`function(*args)` for a dense layer: the first run's result, if that had the same input."""
        weights = [each for each in args if isinstance(each, nn.Parameter)]
        others = [each for each in args if isinstance(each, Tensor) and not isinstance(each, nn.Parameter)]
        if (
            len(others) != 1
            or sum(each.numel() for each in weights) < _WIDE
            or any(w._version for w in weights)
        ):
            return function(*args)
        (x,), key = others, (function, *(each.data_ptr() for each in weights))
        for seen, result in self._results.get(key, ()):
            if seen.dtype == x.dtype and torch.equal(seen, x):
                return result.clone()
        result = function(*args)
        ours = {copy.data_ptr() for _, copy in self._copies.values()} if self.runs == 1 else set()
        if ours.issuperset(key[1:]) and self._floats < _MOST_FLOATS:
            self._results.setdefault(key, []).append((x.clone(), result.clone()))
            self._floats += x.numel() + result.numel()
        return result
