"""Where the error falls: by window, sensor, hour of the day and state of the traffic."""

import warnings
from typing import Any

import numpy as np

from stforecast.data.scaling import day_slots
from stforecast.data.series import Series
from stforecast.data.windows import CHUNK_CELLS
from stforecast.evaluation.metrics import ratio, to_json

FREE_FLOW_PERCENTILE = 85
CONGESTED_BELOW = 0.7  # of a sensor's free-flow reading


def congestion_thresholds(series: Series, rows: int) -> np.ndarray:
    """`[sensor]`: the reading under which a speed counts as congested, from the training rows."""
    values = series.values[:rows, :, 0]
    sample = np.random.default_rng(0).permutation(rows)[: 4 * CHUNK_CELLS // values.shape[1]]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a dead sensor has none
        return CONGESTED_BELOW * np.nanpercentile(values[sample], FREE_FLOW_PERCENTILE, axis=0)


class Breakdown:
    """Totals of the absolute error. Each table is `[sum or count, group]`."""

    def __init__(self, thresholds: np.ndarray) -> None:
        self.thresholds = thresholds
        self.sensor = np.zeros((2, len(thresholds)))
        self.hour = np.zeros((2, 24))
        self.regime = np.zeros((2, 2))
        self.windows: list[np.ndarray] = []

    def add(self, forecast: np.ndarray, target: np.ndarray, calendar: np.ndarray) -> None:
        """`calendar` is the targets' own, `[window, step, 2]`."""
        cells = np.stack([np.nan_to_num(np.abs(forecast - target)), ~np.isnan(target)], dtype=np.float64)
        self.sensor += cells.sum((1, 2))
        by_step = cells.sum(3)
        self.windows.append(by_step)
        np.add.at(self.hour.T, day_slots(calendar[..., 0], 24), by_step.transpose(1, 2, 0))
        congested = (cells * (target < self.thresholds)).sum((1, 2, 3))
        self.regime += np.stack([congested, by_step.sum((1, 2)) - congested], 1)

    def by_window(self) -> np.ndarray:
        """`[sum or count, window, step]`, for resampling over time."""
        return np.concatenate(self.windows, 1)

    def scores(self) -> dict[str, Any]:
        congested, free = to_json(ratio(*self.regime))
        return {
            "sensor": to_json(ratio(*self.sensor)),
            "hour": to_json(ratio(*self.hour)),
            "congested": congested,
            "free_flow": free,
            "congested_share": to_json(ratio(self.regime[1, 0], self.regime[1].sum())),
        }
