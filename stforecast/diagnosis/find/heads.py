"""Which head, window and sensor each map of an attention belongs to."""

import itertools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from stforecast.diagnosis.find.axes import Axes, weighed_values
from stforecast.diagnosis.trace.gradients import Point, sum_to
from stforecast.diagnosis.trace.recording import Softmax


@dataclass(frozen=True)
class Heads:
    """Map m belongs to head `m // stride % count`, when the maps lie in a grid of shape `grid`."""

    grid: tuple[int, ...]
    count: int = 1
    stride: int = 1

    def split(self, maps: Tensor) -> Tensor:
        """[map, ...] to [sequence, head, ...]."""
        return maps.unflatten(0, (-1, self.count, self.stride)).transpose(1, 2).flatten(0, 1)

    def of_maps(self, grid: tuple[int, ...]) -> Tensor:
        """The head of each map, in a grid that may hold other numbers of windows and sensors."""
        within, stride = self.stride, 1
        for found, size in zip(reversed(self.grid), reversed(grid), strict=False):
            if within % found:  # this axis holds heads: alone, outermost or between other things
                stride *= size // self.count if within > 1 and found == within * self.count else within
                break
            within, stride = within // found, stride * size
        return torch.arange(math.prod(grid)) // stride % self.count


def find_order(
    softmax: Softmax, axes: Axes, heads: Heads, readings: Point, sizes: dict[int, int]
) -> tuple[int, ...] | None:
    """The axes of the readings that the sequences run over, slowest first. `sizes` has those to try."""
    maps = math.prod(heads.grid)
    sequences = maps // heads.count
    orders = [
        order
        for length in range(len(sizes) + 1)
        for order in itertools.permutations(sizes, length)
        if math.prod(sizes[axis] for axis in order) == sequences
    ]
    if len(orders) < 2 or (weighed := weighed_values(softmax)) is None:
        return orders[0] if len(orders) == 1 else None
    # The first half of the sequences draws on the first half of the readings, if these are in their order.
    half = torch.zeros(maps, dtype=torch.bool)
    half[heads.split(torch.arange(maps))[: sequences // 2]] = True
    for point in filter(None, (weighed, softmax.scores)):  # in cross-attention, only the queries may
        cotangent = point.noise() * axes.by_map(half, softmax.shape).to(point.device)
        if (energy := point.gradient(readings, cotangent).float().nan_to_num(0, 0, 0).square()).any():
            return max(orders, key=lambda each: float(sum_to(energy, each).flatten()[: sequences // 2].sum()))
    return None
