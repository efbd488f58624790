"""Split conformal intervals: for each step ahead, a quantile of the absolute validation errors."""

import math
from typing import Any

import numpy as np

from stforecast.data.batch import LEVEL
from stforecast.evaluation.metrics import ratio, to_json

MOST_CELLS = 500_000  # per step; beyond it a random sample pins the quantile as well


class Calibration:
    """Collects the absolute errors of `cells` (window, sensor) pairs."""

    def __init__(self, cells: int) -> None:
        self.share = MOST_CELLS / cells
        self.rng = np.random.default_rng(0)
        self.errors: list[np.ndarray] = []

    def add(self, forecast: np.ndarray, target: np.ndarray) -> None:
        errors = np.abs(forecast - target).transpose(0, 2, 1).reshape(-1, forecast.shape[1])
        self.errors.append(errors[self.rng.random(len(errors)) < self.share])

    def half_widths(self) -> tuple[float, ...]:
        errors = np.concatenate(self.errors)
        pooled = errors[~np.isnan(errors)]
        by_step = (step[~np.isnan(step)] for step in errors.T)
        return tuple(_conformal_quantile(step if len(step) else pooled) for step in by_step)


def _conformal_quantile(errors: np.ndarray) -> float:
    """The ceil((n + 1) level)-th smallest of n errors, or the largest where n is too small for that."""
    rank = min(math.ceil((len(errors) + 1) * LEVEL - 1e-9), len(errors)) - 1
    return float(np.partition(errors, rank)[rank])


class Coverage:
    """How many observed targets fall inside their intervals, and how wide those are."""

    def __init__(self, horizon: int) -> None:
        self.totals = np.zeros((3, horizon))  # [inside, width or count, step]

    def add(self, lower: np.ndarray, upper: np.ndarray, target: np.ndarray) -> None:
        observed = ~np.isnan(target)
        cells = (lower <= target) & (target <= upper), (upper - lower) * observed, observed
        self.totals += [part.sum((0, 2), dtype=np.float64) for part in cells]

    def scores(self) -> dict[str, Any]:
        coverage, width = to_json(ratio(self.totals[:2], self.totals[2]))
        overall = to_json(ratio(self.totals[:2].sum(1), self.totals[2].sum()))
        return {
            "level": LEVEL,
            "coverage": coverage,
            "width": width,
            "overall": {"coverage": overall[0], "width": overall[1]},
        }
