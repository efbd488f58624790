"""Norms of a Jacobian, step by step: exactly, or from random sign vectors.

For random signs r, the mean of |r J|^2 is the squared Frobenius norm of J. Summed over unit vectors, it is
that norm exactly.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from stforecast.diagnosis.progress import Advance
from stforecast.diagnosis.trace.gradients import Point, private_generator, sum_to
from stforecast.errors import InputError

_TOLERANCE = 0.04  # the median relative standard error at which an estimate is done
_DEGREES_OF_FREEDOM = 15  # before that error is believed
_MOST_VECTORS = 256
_LEAST_SAMPLED = 256  # sequences for each output step, before a sample of them may stand for all
_WORK = 1e11  # multiply-adds of the model's dense layers, times the backward passes of one estimate

TOO_COSTLY = "is left out, as it would take long. Pass shorter windows, or a greater effort, such as 10."

# Moments, [square or product with the total, part, ..., input step], and the variance of the total's square.
Sums = tuple[np.ndarray, np.ndarray]


class Effort(NamedTuple):
    """How hard to try. It is counted in backward passes, not seconds, so that a probe is repeatable."""

    exact: bool
    passes: float = math.inf  # for one estimate
    advance: Advance = float  # each Jacobian adds up to 1

    @classmethod
    def of(cls, exact: bool, factor: float, work: int) -> Self:
        return cls(exact, math.inf if exact else max(factor * _WORK / max(work, 1), 1))


def checked_effort(effort: float) -> float:
    if not isinstance(effort, Real) or not effort > 0:
        raise InputError(f"effort={effort!r} is a factor on the probe's work. Pass a number above 0.")
    return effort


@dataclass(frozen=True)
class Norms:
    """[output step, input step], and [part, output step, input step]."""

    total: np.ndarray
    error: np.ndarray
    parts: np.ndarray
    projections: np.ndarray  # of each part on the total, so that they add up to it


@dataclass
class Jacobian:
    """d output / d input, with the axis of the steps in each. A forecast of one step has none.

    Sequences that do not depend on each other share each backward pass.
    """

    output: Point
    out_axis: int | None
    input: Point
    in_axis: int
    backward: Callable[[Tensor], list[Tensor]]  # a cotangent's gradient at the input, then any parts of it
    effort: Effort

    def __post_init__(self) -> None:
        self._steps = 1 if self.out_axis is None else self.output.shape[self.out_axis]
        self._independent = self._independent_axes()
        self._sequences = math.prod(self.output.shape[axis] for axis in self._independent)
        self._generator = private_generator()

    def norms(self, sequences: int) -> Norms | None:
        """Frobenius norms over the root of the number of sequences. None if the effort allows no estimate."""
        count, passes, advance = self._sequences, self.effort.passes, self.effort.advance
        if passes < self._steps * (2 + _DEGREES_OF_FREEDOM // count):  # too few to go row by row
            fewest = math.ceil(self._steps * min(count, 2) / count)  # to see each row in two sequences
            if fewest > 2 * passes:
                advance(1)
                return None
            sums = self._all_rows_at_once(max(int(passes), fewest), must_be_precise=False)
        elif not self.effort.exact and self._steps > 1 and count >= 2 * _LEAST_SAMPLED:
            sums = self._all_rows_at_once(self._steps, must_be_precise=True)
        else:
            sums = None
        moments, variance = sums or self._row_by_row(many=sequences >= _LEAST_SAMPLED)
        squares, dots = moments / sequences
        total = np.sqrt(squares[0])
        divisor = np.where(total > 0, total, 1.0)
        error = np.sqrt(variance) / sequences / (2 * divisor)  # d sqrt(s) = ds / (2 sqrt(s))
        return Norms(total, error, np.sqrt(squares[1:]), dots[1:] / divisor)

    def _independent_axes(self) -> dict[int, int]:
        """Output axis -> input axis, where each index of the one depends on that index of the other alone."""
        pairs: dict[int, int] = {}
        for axis, size in enumerate(self.output.shape):
            if axis == self.out_axis or size == 1:
                continue
            matches = {a for a, n in enumerate(self.input.shape) if n == size}
            matches -= {self.in_axis, *pairs.values()}
            # Any two indices differ in some bit, so these splits prove it. On a long axis, what one random
            # split misses is too little to move an estimate.
            labels = torch.randperm(size, generator=private_generator())
            splits = itertools.product(range(math.ceil(math.log2(size))), (0, 1))
            for bit, side in (
                splits if self.effort.exact or (size < 16 and self.effort.passes > 64) else [(0, 0)]
            ):
                if matches:
                    chosen = (labels >> bit) % 2 == side
                    reached = self.output.reach([self.input], axis, chosen.nonzero())[0].float()
                    matches = {a for a in matches if not sum_to(reached, [a]).cpu()[~chosen].any()}
            if matches:
                pairs[axis] = min(matches)
        return pairs

    def _all_rows_at_once(self, turns: int, *, must_be_precise: bool) -> Sums | None:
        """Give each sequence another output step, so that one pass samples many rows."""
        shape = [size if axis in self._independent else 1 for axis, size in enumerate(self.output.shape)]
        count, steps = self._sequences, self._steps
        order = torch.randperm(count, generator=self._generator)
        rows = torch.arange(steps).view([steps if axis == self.out_axis else 1 for axis in range(len(shape))])
        first = second = drawn = np.zeros(())
        for turn in range(turns):
            # Rows are dealt in turn, and one is skipped whenever the sequences would meet theirs again.
            assigned = (order + turn * count + turn * count // math.lcm(count, steps)) % steps
            signs = self._signs(self.output.shape) * (assigned.view(shape) == rows)
            moments = self._moments(signs.to(self.output.device, self.output.dtype))
            members = np.eye(steps)[assigned.numpy()].T  # [output step, sequence]
            first, second = first + members @ moments, second + members @ moments[0, 0] ** 2
            drawn = drawn + members.sum(1, keepdims=True)
            mean = first / drawn.clip(1)
            variance = (second / drawn.clip(1) - mean[0, 0] ** 2).clip(0) / np.where(
                drawn > 1, drawn - 1, np.nan
            )
            self.effort.advance(0 if must_be_precise else 1 / turns)
            # A sample understates the spread of a skewed population, hence the tighter tolerance.
            tolerance = _TOLERANCE if turn + 1 >= steps else _TOLERANCE / 2
            if drawn.min() >= _LEAST_SAMPLED and _is_precise(mean[0, 0], variance, tolerance):
                self.effort.advance(1 if must_be_precise else 1 - (turn + 1) / turns)
                return mean * count, variance * count**2
        return None if must_be_precise else (mean * count, variance * count**2)

    def _row_by_row(self, *, many: bool) -> Sums:
        """Once a row would take more sign vectors than there are unit vectors, the rest are exact.

        With `many` sequences one vector may be precise enough, but cannot show it. The last row then does.
        """
        rows, exact = [], self.effort.exact
        if many and not exact and self._steps > 2 and (spread := self._spread_of_one()) <= _TOLERANCE:
            return self._one_for_each_row(spread)
        for step in range(self._steps):
            row = None if exact else self._estimate(step)
            if row is None:
                exact = True
                moments = sum(self._moments(cotangent).sum(2) for cotangent in self._basis(step))
                row = np.asarray(moments), np.zeros(np.shape(moments)[-1])
            rows.append(row)
            self.effort.advance(1 / self._steps)
        moments, variance = (np.stack(each, axis=-2) for each in zip(*rows, strict=True))
        return moments, variance

    def _spread_of_one(self) -> float:
        """The relative standard error of a norm from one vector, pooled over the entries of the last row."""
        vectors = 2 + _DEGREES_OF_FREEDOM // (2 * self._sequences)
        squares = np.array([self._draw(self._steps - 1)[0, 0] for _ in range(vectors)])
        mean, variance = squares.mean(0).sum(0), squares.var(0, ddof=1).sum(0)
        live = mean > 0
        return math.sqrt(np.mean(variance[live] / mean[live] ** 2)) / 2 if live.any() else math.inf

    def _one_for_each_row(self, spread: float) -> Sums:
        rows = []
        for step in range(self._steps):
            rows.append(self._draw(step).sum(2))
            self.effort.advance(1 / self._steps)
        moments = np.stack(rows, axis=-2)
        return moments, (2 * spread * moments[0, 0]) ** 2

    def _draw(self, step: int) -> np.ndarray:
        """The moments of one sign vector at this output step."""
        cotangent = self.output.zeros()
        part = self._at(cotangent, step)
        part.copy_(self._signs(part.shape))
        return self._moments(cotangent)

    def _estimate(self, step: int) -> Sums | None:
        sequences, most = self._sequences, min(_MOST_VECTORS, self.effort.passes / self._steps - 1)
        units = self.output.shape.numel() // (self._steps * sequences)
        if (units - 2) * sequences < _DEGREES_OF_FREEDOM:
            return None
        first = second = np.zeros(())
        for count in range(1, units):
            moments = self._draw(step)
            first, second = first + moments, second + moments[0, 0] ** 2
            # Independent sequences have independent errors, so two vectors over many of them give a variance.
            if (count - 1) * sequences >= _DEGREES_OF_FREEDOM:
                variance = (second - first[0, 0] ** 2 / count).sum(0).clip(0) / (count - 1) / count
                mean = first.sum(2) / count
                if count >= most or _is_precise(mean[0, 0], variance, _TOLERANCE):
                    return mean, variance
        return None

    def _basis(self, step: int) -> Iterator[Tensor]:
        """Unit vectors, in all independent sequences at once."""
        shape = self._at(self.output.zeros(), step).shape
        choices = [[slice(None)] if axis in self._independent else range(n) for axis, n in enumerate(shape)]
        for index in itertools.product(*choices):
            cotangent = self.output.zeros()
            self._at(cotangent, step)[index] = 1  # type: ignore[index]
            yield cotangent

    def _moments(self, cotangent: Tensor) -> np.ndarray:
        """[square or product with the total, part, sequence, input step]. Part 0 is the total."""
        total, *parts = (g.to(torch.promote_types(g.dtype, torch.float32)) for g in self.backward(cotangent))

        def dot(a: Tensor, b: Tensor) -> Tensor:
            summed = sum_to(a * b, [*self._independent.values(), self.in_axis])
            return summed.reshape(-1, summed.shape[-1])

        whole = dot(total, total)
        products = [whole, *(dot(part, part) for part in parts), whole, *(dot(part, total) for part in parts)]
        return torch.stack(products).unflatten(0, (2, -1)).cpu().double().numpy()

    def _at(self, cotangent: Tensor, step: int) -> Tensor:
        return cotangent if self.out_axis is None else cotangent.narrow(self.out_axis, step, 1)

    def _signs(self, shape: torch.Size) -> Tensor:
        return torch.randint(2, shape, generator=self._generator, dtype=torch.int8) * 2 - 1


def _is_precise(square: np.ndarray, variance: np.ndarray, tolerance: float) -> bool:
    live = square > 0
    return not live.any() or not np.median(np.sqrt(variance[live]) / (2 * square[live])) > tolerance


def off_diagonal_mean(matrix: np.ndarray) -> float:
    return float(matrix[~np.eye(len(matrix), dtype=bool)].mean())
