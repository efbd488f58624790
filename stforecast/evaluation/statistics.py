"""Whether one forecaster is really better than another, given that both seeds and days vary.

The paired differences form a table of seeds by blocks of time, which is read as two crossed random
effects: difference[seed, block] = mean + seed's effect + block's effect + rest. Neighbouring blocks may be
correlated. A difference is relative, since all errors rise and fall with the traffic. Where one side has more
seeds than the other, each side has such a table of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from stforecast.autocorrelation import Processes, Uncertainty
from stforecast.formatting import SECONDS

LEVEL = 0.95  # of all the intervals of one table together
POWER = 0.8  # the chance of finding a difference of the size called detectable
FEWEST_BLOCKS, USUAL_BLOCKS, MOST_BLOCKS = 3, 12, 30
FEWEST_DAYS = 1  # in less, one forecaster may merely suit those hours
LONGEST_MEMORY_DAYS = 14  # of a good or bad spell that is allowed for
LONGEST_MEMORY_BLOCKS = 3  # where that is longer
WIDEST = math.log(10)  # an interval that leaves open a tenfold gain or loss says nothing
FLOOR = 1e-9  # of the two scores, added to each, so that a perfect forecaster has a logarithm
SEEDS_QUANTILE = 0.25  # a few seeds may agree by luck, so their spread is taken to lie this low in its range


@dataclass(frozen=True)
class Difference:
    """A score minus the reference's, so below zero is better. None: too little data for an interval."""

    mean: float
    reference: float  # the reference's score
    seeds: int
    blocks: int
    low: float | None = None
    high: float | None = None
    p: float | None = None  # corrected, like the interval
    detectable: float | None = None
    reference_seeds: int | None = None  # if they are not as many as `seeds`

    @property
    def on_one_seed(self) -> bool:
        """Of each side, so that the interval covers time alone."""
        return self.seeds == 1 and self.reference_seeds is None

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


@dataclass(frozen=True)
class Blocks:
    """A test period, cut into equal stretches."""

    count: int
    period_days: float

    @classmethod
    def of(cls, windows: int, window: int, horizon: int, freq_seconds: float) -> Self:
        """Of a day or more where the period allows, and never short beside the windows' overlap."""
        days = windows * freq_seconds / SECONDS["day"]
        shortest = max(window + horizon, 2 * horizon)
        count = min(max(int(days), USUAL_BLOCKS), MOST_BLOCKS, windows // shortest)
        return cls(max(count, 1), days)

    @property
    def longest_memory(self) -> float:
        """In blocks."""
        return max(LONGEST_MEMORY_DAYS * self.count / self.period_days, LONGEST_MEMORY_BLOCKS)

    def totals(self, by_window: np.ndarray) -> np.ndarray:
        """`[..., window]` to `[..., block]`."""
        starts = np.arange(self.count) * by_window.shape[-1] // self.count
        return np.add.reduceat(by_window, starts, axis=-1, dtype=float)


def compare(errors: np.ndarray, reference: np.ndarray, blocks: Blocks, comparisons: int = 1) -> Difference:
    """Both are `[seed, sum or count, window]` of a score of each target, on the same targets.

    Equally many seeds are paired in order. The interval is one of `comparisons` that hold together
    (Bonferroni).
    """
    counts = blocks.totals(reference[0, 1])
    observed = np.flatnonzero(counts)
    counts = counts[observed]
    ours = blocks.totals(errors[:, 0])[:, observed]
    theirs = blocks.totals(reference[:, 0])[:, observed]
    base = float(theirs.mean() / counts.mean())
    mean = float((ours.mean(0) - theirs.mean(0)).mean() / counts.mean())
    reference_seeds = None if len(theirs) == len(ours) else len(theirs)
    undecided = Difference(mean, base, len(ours), len(observed), reference_seeds=reference_seeds)
    if len(observed) < FEWEST_BLOCKS or len(observed) * blocks.period_days < FEWEST_DAYS * blocks.count:
        return undecided

    floor = FLOOR * (2 * base + mean) or FLOOR
    ours, theirs = ours + floor * counts, theirs + floor * counts
    log_ratio = math.log(ours.mean() / theirs.mean())
    processes = Processes.at(tuple(observed), blocks.longest_memory, blocks.period_days / blocks.count)
    # To first order, the log ratio is off by the mean difference of these tables (the delta method).
    uncertainty = _uncertainty(ours / ours.mean(), theirs / theirs.mean(), processes)
    half = uncertainty.distance_with((1 - LEVEL) / comparisons)
    if half > max(abs(log_ratio), WIDEST):
        return undecided

    def as_difference(logarithm: float) -> float:
        return (base + floor) * math.expm1(logarithm)

    return replace(
        undecided,
        low=as_difference(log_ratio - half),
        high=as_difference(log_ratio + half),
        p=min(uncertainty.chance_beyond(abs(log_ratio)) * comparisons, 1.0),
        detectable=as_difference(half + uncertainty.distance_with(2 * (1 - POWER))),
    )


def _uncertainty(ours: np.ndarray, theirs: np.ndarray, processes: Processes) -> Uncertainty:
    """Of the mean difference of two `[seed, block]` tables."""
    in_time = processes.uncertainty(ours.mean(0) - theirs.mean(0))
    samples = _seed_samples(ours, theirs)
    if not samples:
        return in_time
    over_time = in_time.errors**2
    seeds, blocks = min(len(table) for table, _ in samples), ours.shape[1]

    # What one seed does at one time is in the variance over seeds too, so it must not count twice.
    over_seeds, rest = 0.0, np.zeros_like(over_time)
    for table, weight in samples:
        over_seeds += weight * table.mean(1).var(ddof=1)
        rest += weight * processes.variances(table - table.mean(0)) * len(table) / (len(table) - 1)
    shared = np.maximum(over_time - rest, 0)

    # Satterthwaite's degrees of freedom. With the spread of the seeds as found, two seeds would get too many.
    cautious = over_seeds * (seeds - 1) / special.chdtri(seeds - 1, 1 - SEEDS_QUANTILE)
    shared_doubt = np.where(shared > 0, (over_time**2 + rest**2 / (seeds - 1)) / (blocks - 1), 0)
    doubt = np.maximum(shared_doubt + cautious**2 / (seeds - 1), np.finfo(float).tiny)
    freedom = np.maximum((shared + cautious) ** 2 / doubt, min(seeds, blocks) - 1)
    return Uncertainty(in_time.weights, np.sqrt(shared + over_seeds), freedom)


def _seed_samples(ours: np.ndarray, theirs: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """The tables that show how seeds vary. Each has the weight of one seed's variance in that of the mean."""
    if len(ours) == len(theirs):
        return [(ours - theirs, 1 / len(ours))] if len(ours) > 1 else []
    fewer, more = sorted((ours, theirs), key=len)
    if len(fewer) == 1:  # it is taken to vary as much as the other side's seeds do
        return [(more, 1 + 1 / len(more))]
    return [(fewer, 1 / len(fewer)), (more, 1 / len(more))]  # as in Welch's test
