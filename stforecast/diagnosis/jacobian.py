"""Norms of a Jacobian, step by step: exactly, or from random sign vectors."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stforecast.diagnosis.dependence import Point, pull, sum_to

TOLERANCE = 0.03  # the median relative standard error at which a row is done
_DEGREES_OF_FREEDOM = 15  # before that error is believed
_MOST_VECTORS = 512

# A cotangent's gradient at the input, then its parts if it is to be split.
Backward = Callable[[Tensor], list[Tensor]]


@dataclass(frozen=True)
class Norms:
    """All are [output step, input step]."""

    total: np.ndarray
    error: np.ndarray
    parts: list[np.ndarray]
    projections: list[np.ndarray]  # of each part on the total, so that they add up to it


@dataclass(frozen=True)
class Jacobian:
    """d output / d input, with the axis of the steps in each. A forecast of one step has none."""

    output: Point
    out_axis: int | None
    input: Point
    in_axis: int
    sequences: int

    def norms(self, exact: bool, backward: Backward | None = None) -> Norms:
        """For random signs r, the mean of |r J|^2 is the squared Frobenius norm of J."""
        backward = backward or self._backward
        independent = self._independent_axes(exact)
        generator = torch.Generator().manual_seed(0)
        rows = []
        for step in range(1 if self.out_axis is None else self.output.shape[self.out_axis]):
            cotangents = self._basis(step, independent) if exact else self._signs(step, generator)
            rows.append(self._row(map(backward, cotangents), list(independent.values()), exact))
        moments, variance = (np.stack(each, axis=-2) for each in zip(*rows, strict=True))
        squares, dots = moments / self.sequences
        total = np.sqrt(squares[0])
        divisor = np.where(total > 0, total, 1.0)
        error = np.sqrt(variance) / self.sequences / (2 * divisor)  # d sqrt(s) = ds / (2 sqrt(s))
        return Norms(total, error, list(np.sqrt(squares[1:])), list(dots[1:] / divisor))

    def _backward(self, cotangent: Tensor) -> list[Tensor]:
        return pull([self.output], [cotangent], [self.input])

    def _row(
        self, samples: Iterator[list[Tensor]], groups: list[int], exact: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """[square or dot, part, input step] for one output step, and the variance of the total's square."""
        steps = self.input.shape[self.in_axis]
        moments = first = second = np.zeros(())
        variance = np.zeros(steps)
        for count, gradients in enumerate(samples, 1):
            total, *parts = (g.to(torch.promote_types(g.dtype, torch.float32)) for g in gradients)
            by_group = self._dot(total, total, groups).reshape(steps, -1)
            whole = by_group.sum(1)
            squares = [whole, *(self._dot(part, part, []) for part in parts)]
            moments = moments + np.array([squares, [whole, *(self._dot(part, total, []) for part in parts)]])
            if exact:
                continue
            # Independent sequences have independent errors, so two vectors over many of them give a variance.
            first, second = first + by_group, second + by_group**2
            if (count - 1) * by_group.shape[1] >= _DEGREES_OF_FREEDOM:
                variance = (second - first**2 / count).sum(1).clip(0) / (count - 1) / count
                mean = first.sum(1) / count
                live = mean > 0
                if not live.any() or not np.median(np.sqrt(variance[live]) / (2 * mean[live])) > TOLERANCE:
                    break
        return moments / (1 if exact else count), variance

    def _dot(self, a: Tensor, b: Tensor, groups: list[int]) -> np.ndarray:
        return sum_to(a * b, [self.in_axis, *groups]).cpu().double().numpy()

    def _step(self, cotangent: Tensor, step: int) -> Tensor:
        return cotangent if self.out_axis is None else cotangent.narrow(self.out_axis, step, 1)

    def _signs(self, step: int, generator: torch.Generator) -> Iterator[Tensor]:
        cotangent = self.output.zeros()
        part = self._step(cotangent, step)
        for _ in range(_MOST_VECTORS):
            part.copy_(torch.randint(2, part.shape, generator=generator, dtype=torch.int8) * 2 - 1)
            yield cotangent

    def _basis(self, step: int, independent: dict[int, int]) -> Iterator[Tensor]:
        """Unit vectors, in all independent sequences at once."""
        shape = self._step(self.output.zeros(), step).shape
        choices = [[slice(None)] if axis in independent else range(size) for axis, size in enumerate(shape)]
        for index in itertools.product(*choices):
            cotangent = self.output.zeros()
            self._step(cotangent, step)[index] = 1  # type: ignore[index]
            yield cotangent

    def _independent_axes(self, exact: bool) -> dict[int, int]:
        """Output axis -> input axis, where each index of the one depends on the same index of the other alone."""
        pairs: dict[int, int] = {}
        for axis, size in enumerate(self.output.shape):
            matches = {a for a, n in enumerate(self.input.shape) if n == size} - {
                self.in_axis,
                *pairs.values(),
            }
            if axis == self.out_axis or size == 1:
                continue
            # Any two indices differ in some bit, so these splits prove it. One is enough for an error bar.
            labels = torch.randperm(size, generator=torch.Generator().manual_seed(0))
            splits = itertools.product(range(math.ceil(math.log2(size))), (0, 1)) if exact else [(0, 0)]
            for bit, side in splits:
                if matches:
                    chosen = (labels >> bit) % 2 == side
                    (gradient,) = self._backward(self.output.noise(axis, chosen.nonzero()))
                    matches = {a for a in matches if not sum_to(gradient.abs(), [a]).cpu()[~chosen].any()}
            if matches:
                pairs[axis] = min(matches)
        return pairs
