"""How uncertain the mean of a short series is, when nobody knows how long its ups and downs last.

A few values cannot settle that: spells that outlast them look like a steady level. So no one estimate is
trusted. Each of a range of processes gives its own variance, and is weighted by how well it explains the
series. Mueller (2014), "HAC corrections for strongly autocorrelated time series", has the same aim.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Self

import numpy as np
from scipy import optimize, special

SHORTEST_MEMORY = 0.01  # in blocks, which are then as good as independent
MEMORIES = 16  # that are tried, evenly spaced in their logarithm
# The share of a block's variance that is independent noise, and how likely that is held to be beforehand.
# Noise can hide a slow spell.
NOISE_PRIOR = {0.0: 0.85, 0.3: 0.15}
# Likewise the variance of a pattern that returns every day, as a multiple of the rest. It looks like a slow
# spell, yet cancels over whole days.
DAILY_PRIOR = {0.0: 0.6, 2.0: 0.2, 10.0: 0.2}
HARMONICS = np.arange(1, 5)  # of that pattern, in cycles a day
# A spell that outlasts the series is hardest to see, so it gets up to so much more weight beforehand.
# These weights were set with benchmarks/false_claims.py.
CAUTION = 1.5
NEGLIGIBLE = 1e-9  # of the widest interval


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How far an estimate may be off: a mixture of Student's distributions, one for each process."""

    weights: np.ndarray
    errors: np.ndarray  # standard errors
    freedom: np.ndarray

    def chance_beyond(self, distance: float) -> float:
        """To either side."""
        with np.errstate(divide="ignore"):
            tails = 2 * special.stdtr(self.freedom, -distance / self.errors) if distance else 1.0
        return float(np.sum(self.weights * tails))

    def distance_with(self, chance: float) -> float:
        """The inverse of `chance_beyond`."""
        farthest = np.max(self.errors * special.stdtrit(self.freedom, 1 - chance / 2))
        if self.chance_beyond(farthest * NEGLIGIBLE) <= chance or farthest == 0:
            return 0.0

        def excess(share: float) -> float:
            return self.chance_beyond(share * farthest) - chance

        return float(farthest * optimize.brentq(excess, 0, 2))


@dataclass(frozen=True, eq=False)
class Processes:
    """What may have made a series of block means. The first axis of each array is the process."""

    whitening: np.ndarray  # [process, block - 1, block]: to independent contrasts, free of the mean
    variance_of_mean: np.ndarray  # at the scale of those contrasts
    log_weight: np.ndarray  # the prior, and the part of the likelihood that the series does not change

    @classmethod
    @lru_cache(maxsize=8)
    def at(cls, places: tuple[int, ...], longest_memory: float, block_days: float = 1.0) -> Self:
        """For blocks with these numbers, which skip an outage. The memory is in blocks.

        Blocks of a day, which are the default, hold no daily pattern.
        """
        lags = np.abs(np.subtract.outer(places, places))
        independent = np.eye(len(places))
        daily = daily_covariance(lags, block_days)
        covariances, priors = [], []
        for memory in np.geomspace(SHORTEST_MEMORY, longest_memory, MEMORIES):
            lasting = block_correlation(lags, memory)
            caution = 1 + CAUTION * lasting.mean() ** 2
            for noise, pattern in product(NOISE_PRIOR, DAILY_PRIOR):
                covariances.append((1 - noise) * lasting + noise * independent + pattern * daily)
                priors.append(caution * NOISE_PRIOR[noise] * DAILY_PRIOR[pattern])
        variance_of_mean = np.mean(covariances, axis=(1, 2))

        # The likelihood of the differences between blocks is the restricted likelihood (REML).
        differences = np.diff(independent, axis=0)
        roots = np.linalg.cholesky(differences @ np.array(covariances) @ differences.T)
        log_determinant = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(1)
        return cls(np.linalg.inv(roots) @ differences, variance_of_mean, np.log(priors) - log_determinant)

    def variances(self, series: np.ndarray) -> np.ndarray:
        """`[process]`: the variance of the mean of one row of `series`, `[row, block]`, from all rows."""
        return self._scales(series) * self.variance_of_mean

    def uncertainty(self, series: np.ndarray) -> Uncertainty:
        """Of the mean of `series`, which is `[block]`."""
        scales, freedom = self._scales(series[None]), len(series) - 1
        log_likelihood = -freedom / 2 * np.log(np.maximum(scales, np.finfo(float).tiny))
        weights = special.softmax(self.log_weight + log_likelihood)
        return Uncertainty(weights, np.sqrt(scales * self.variance_of_mean), np.full(len(scales), freedom))

    def _scales(self, series: np.ndarray) -> np.ndarray:
        return np.mean((self.whitening @ series.T) ** 2, axis=(1, 2))


def block_correlation(lags: np.ndarray, memory: float) -> np.ndarray:
    """Between the block means of a process whose own correlation is exp(-time / memory). All in blocks."""
    rate = 1 / memory
    variance = 2 * (rate + np.expm1(-rate))
    covariance = np.expm1(-rate) ** 2 * np.exp(-rate * np.maximum(lags - 1, 0))
    return np.where(lags == 0, 1.0, covariance / variance)


def daily_covariance(lags: np.ndarray, block_days: float) -> np.ndarray:
    """Between the block means of a daily pattern of random shape, with the mean 0 and the variance 1."""
    shares = (1 / HARMONICS) / np.sum(1 / HARMONICS)
    cycles = HARMONICS * block_days
    return np.cos(2 * np.pi * lags[..., None] * cycles) @ (shares * np.sinc(cycles) ** 2)
