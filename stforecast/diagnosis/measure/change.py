"""The relative change in an error, from its sums in each window before and after an edit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from stforecast.autocorrelation import Processes

LEVEL = 0.95
_MOST_BLOCKS = 32  # of neighbouring windows
_LONGEST_MEMORY = 1.0  # of a spell in which the effect is high or low, as a share of all the windows
_RESAMPLES = 2000
_ROUNDING = 1e-12


@dataclass(frozen=True)
class ErrorChange:
    """0.05 is 5% worse."""

    overall: float
    interval: tuple[float, float]  # of the overall change
    median: float  # over the windows


def relative_change(edited: np.ndarray, baseline: np.ndarray) -> ErrorChange:
    """The windows are in the order of time, and neighbours may be correlated."""
    ratio = float(edited.sum() / baseline.sum())
    median = float(np.median(edited[baseline > 0] / baseline[baseline > 0])) - 1
    if len(baseline) < 2 or not math.isfinite(ratio):
        return ErrorChange(ratio - 1, (math.nan, math.nan), median)
    blocks = min(len(baseline), _MOST_BLOCKS)
    starts = np.arange(blocks) * len(baseline) // blocks
    below, above = _distances(np.add.reduceat(edited, starts), np.add.reduceat(baseline, starts))
    return ErrorChange(ratio - 1, (max(ratio - below, 0) - 1, ratio + above - 1), median)


def _distances(edited: np.ndarray, baseline: np.ndarray) -> tuple[float, float]:
    """How far the interval reaches below and above the ratio of these sums by block.

    The bootstrap (BCa) gives it its skew, where a few windows hold most of the change. That takes the blocks
    to be many and independent, so it is stretched as far as `Processes` stretches a normal interval.
    """
    ratio, blocks = edited.sum() / baseline.sum(), len(baseline)
    residuals = (edited - ratio * baseline) / baseline.mean()
    standard_error = residuals.std() / math.sqrt(blocks)
    if standard_error < _ROUNDING:
        return 0.0, 0.0

    def standard_errors_off(edited: np.ndarray, baseline: np.ndarray, axis: int) -> np.ndarray:
        resampled = edited.sum(axis) / np.maximum(baseline.sum(axis), _ROUNDING)
        # Rounded, so that a resample of the same blocks in another order ties with the sample.
        return np.round((resampled - ratio) / standard_error, 3)

    low, high = stats.bootstrap(
        (edited, baseline),
        standard_errors_off,
        paired=True,
        n_resamples=_RESAMPLES,
        confidence_level=LEVEL,
        random_state=np.random.default_rng(0),
    ).confidence_interval
    processes = Processes.at(tuple(range(blocks)), _LONGEST_MEMORY * blocks)
    normal = special.ndtri((1 + LEVEL) / 2)
    unit = processes.uncertainty(residuals).distance_with(1 - LEVEL) / normal
    # A skew that is chance must not grow into a claim, so the short side gains what a normal one would.
    allowance = normal * (unit - standard_error)
    below, above = (float(max(side * unit, side * standard_error + allowance)) for side in (-low, high))
    return below, above
