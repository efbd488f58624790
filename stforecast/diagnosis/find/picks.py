"""Attention that ranks its queries by the inputs and keeps the best, as Informer's does."""

from collections.abc import Callable
from typing import Any

from torch.utils.weak import WeakTensorKeyDictionary

from stforecast.diagnosis.trace.gradients import Point, backward
from stforecast.diagnosis.trace.inputs import tensors_in
from stforecast.diagnosis.trace.recording import Softmax

_RANKINGS = {"topk", "sort", "argsort", "argmax", "argmin", "max", "min", "multinomial"}
_SELECTIONS = {"__getitem__", "gather", "index_select", "take_along_dim"}


class Picks:
    """Remembers which tensors of a run were selected by a ranking of something that depends on the inputs."""

    def __init__(self) -> None:
        self._ranks = WeakTensorKeyDictionary()
        self._selected: list[Point] = []

    def note(self, function: Callable, arguments: Any, result: Any) -> None:
        name = getattr(function, "__name__", "")
        if not self._ranks and name not in _RANKINGS:
            return
        given = tensors_in(arguments)
        by_rank = any(tensor in self._ranks for tensor in given)
        ranks = name in _RANKINGS and any(tensor.requires_grad for tensor in given)
        for tensor in tensors_in(result):
            if (by_rank or ranks) and not tensor.is_floating_point():
                self._ranks[tensor] = True
            elif by_rank and name in _SELECTIONS and tensor.requires_grad:
                self._selected.append(Point(tensor))

    def decide_rows_of(self, softmax: Softmax) -> bool:
        """Whether its scores rest on a selection that its values do not, as they would on a router's."""
        if softmax.scores is None or not self._selected:
            return False
        of_scores, of_values = (
            backward(points, [point.noise() for point in points], self._selected)
            for points in ([softmax.scores], softmax.values)
        )
        return any(a.any() and not b.any() for a, b in zip(of_scores, of_values, strict=True))
