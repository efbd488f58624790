"""Whether one forecaster is really better than another, given that both seeds and days vary.

The paired differences form a table of seeds by blocks of time, which is read as two crossed random
effects: difference[seed, block] = mean + seed's effect + block's effect + rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

LEVEL = 0.95  # of all the intervals of one table together
POWER = 0.8  # the chance of finding a difference of the size called detectable
FEWEST_BLOCKS, USUAL_BLOCKS, MOST_BLOCKS = 3, 10, 30


@dataclass(frozen=True)
class Difference:
    """A score minus the reference's, so below zero is better. None: too little data for an interval."""

    mean: float
    reference: float  # the reference's score, on the same seeds
    seeds: int
    blocks: int
    low: float | None = None
    high: float | None = None
    p: float | None = None  # corrected, like the interval
    detectable: float | None = None

    @property
    def verdict(self) -> str:
        if self.low is None or self.high is None:
            return "too little data"
        return "better" if self.high < 0 else "worse" if self.low > 0 else "no difference found"

    def percent(self, value: float | None) -> float | None:
        return None if value is None or self.reference == 0 else 100 * value / self.reference


@dataclass(frozen=True)
class Spread:
    """One figure over seeds, with a t interval for its mean. One seed has no spread."""

    mean: float
    sd: float | None = None
    low: float | None = None
    high: float | None = None


def spread(values: Sequence[float | None]) -> Spread | None:
    """None where any seed's figure is undefined, since the mean of the others would be another figure."""
    figures = np.array(values, float)
    if not len(figures) or np.isnan(figures).any():
        return None
    mean = float(figures.mean())
    if len(figures) == 1:
        return Spread(mean)
    sd = float(figures.std(ddof=1))
    half = float(special.stdtrit(len(figures) - 1, (1 + LEVEL) / 2) * sd / np.sqrt(len(figures)))
    return Spread(mean, sd, mean - half, mean + half)


def block_count(windows: int, window: int, horizon: int, freq_seconds: float) -> int:
    """Blocks of a day or more where the test period allows, and never short beside the windows' overlap."""
    days = int(windows * freq_seconds / 86400)
    shortest = max(window + horizon, 2 * horizon)
    return max(min(max(days, USUAL_BLOCKS), MOST_BLOCKS, windows // shortest), 1)


def compare(errors: np.ndarray, reference: np.ndarray, blocks: int, comparisons: int = 1) -> Difference:
    """Both are `[seed, sum or count, window]` of a score of each target, on the same seeds and targets.

    The interval is one of `comparisons` that hold together (Bonferroni).
    """
    starts = np.arange(blocks) * errors.shape[2] // blocks
    counts = np.add.reduceat(reference[0, 1], starts)
    sums = np.add.reduceat(errors[:, 0] - reference[:, 0], starts, axis=1)[:, counts > 0]
    counts = counts[counts > 0]
    seeds, blocks = sums.shape
    mean = float(sums.sum() / (seeds * counts.sum()))
    base = float(reference[:, 0].sum() / (seeds * counts.sum()))
    if blocks < FEWEST_BLOCKS:
        return Difference(mean, base, seeds, blocks)
    # The mean score is a ratio of totals. Linearised, a block weighs as many targets as it has.
    variance, freedom = _variance_of_mean((sums - mean * counts) / counts.mean())
    error = np.sqrt(variance)
    critical = special.stdtrit(freedom, 1 - (1 - LEVEL) / (2 * comparisons))
    p = 2 * special.stdtr(freedom, -abs(mean) / error) if error else float(mean == 0)
    half, detectable = float(critical * error), float((critical + special.stdtrit(freedom, POWER)) * error)
    return Difference(
        mean, base, seeds, blocks, mean - half, mean + half, min(float(p * comparisons), 1.0), detectable
    )


def _variance_of_mean(table: np.ndarray) -> tuple[float, float]:
    """Of a centred `[seed, block]` table, with its degrees of freedom (Satterthwaite).

    In mean squares it is (seeds + blocks - rest) / cells; the blocks' part is never taken as negative.
    """
    seeds, blocks = table.shape
    by_seed, by_block = table.mean(1, keepdims=True), table.mean(0, keepdims=True)
    block_square = seeds * (by_block**2).sum() / (blocks - 1)
    terms = [(block_square, blocks - 1)]
    if seeds > 1:
        rest_freedom = (seeds - 1) * (blocks - 1)
        rest_square = ((table - by_seed - by_block) ** 2).sum() / rest_freedom
        terms = [*terms, (-rest_square, rest_freedom)] if block_square > rest_square else []
        terms.append((blocks * (by_seed**2).sum() / (seeds - 1), seeds - 1))
    total = sum(square for square, _ in terms)
    if total == 0:
        return 0.0, blocks - 1
    freedom = total**2 / sum(square**2 / each for square, each in terms)
    return total / table.size, max(freedom, min(each for _, each in terms))
