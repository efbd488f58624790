"""One network's readings, laid out so that any stretch of any sensor is cheap to cut."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from experiments.pretraining.days import MINUTES_A_DAY, kinds_of_days
from stforecast.errors import InputError

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

MINUTE = pd.Timedelta(minutes=1)
LONGEST_HORIZON_DAYS = 2
# No forecast reads further back than either: 14 days at 1 minute, 70 at 5, and a year and a week at 60.
HISTORY_DAYS, HISTORY_ROWS = 371, 20_160
MARGIN = 48  # rows of NaN at both ends; no stretch is longer
CHUNK = 4  # rows that share one running total


class Totals(NamedTuple):
    seen: NDArray[np.float64]
    sum: NDArray[np.float64]
    squares: NDArray[np.float64]


def step_minutes(index: pd.Index) -> float:
    if not isinstance(index, pd.DatetimeIndex) or index.tz is not None or len(index) < 2:
        raise InputError("The pretrained model needs two rows or more, with local times. Else use `train`.")
    steps = np.diff(index.to_numpy())
    if (steps != steps[0]).any():
        raise InputError("The rows must be evenly spaced, with NaN for what is missing.")
    minutes = float(pd.Timedelta(steps[0]) / MINUTE)
    if not 1 <= minutes <= 60:
        raise InputError(
            f"The pretrained model takes steps of 1 to 60 minutes, not {minutes:g}. Use `train`."
        )
    return minutes


def history_rows(minutes: float) -> int:
    return min(HISTORY_ROWS, round(HISTORY_DAYS * MINUTES_A_DAY / minutes))


class Network:
    """`frame` has a row for each step of local time and a column for each sensor. NaN is missing."""

    def __init__(self, frame: pd.DataFrame, holidays: str | None = None) -> None:
        self.minutes = step_minutes(frame.index)
        self.rows_a_day = MINUTES_A_DAY / self.minutes
        self.rows, self.sensors = frame.shape
        self._padded = np.full((self.sensors, self.rows + 2 * MARGIN), np.nan, np.float32)
        self.readings[:] = frame.to_numpy().T
        self._running = self._running_totals()

        first_day = frame.index[0].normalize() - pd.Timedelta(days=HISTORY_DAYS + 4)
        last_day = frame.index[-1] + pd.Timedelta(days=LONGEST_HORIZON_DAYS + 3)
        self._kinds = kinds_of_days(pd.date_range(first_day, last_day), holidays)
        self._first_minute = (frame.index[0] - first_day) / MINUTE

    @property
    def readings(self) -> Floats:
        """`[sensor, row]`"""
        return self._padded[:, MARGIN:-MARGIN]

    def stretches(self, sensors: Integers, starts: Integers, length: int) -> Floats:
        """`length` readings from each start, on a new last axis. Rows outside the data are NaN."""
        windows = sliding_window_view(self._padded, length, axis=1)
        return windows[sensors, np.clip(starts + MARGIN, 0, windows.shape[1] - 1)]

    def totals(self, sensors: Integers, starts: Integers, stops: Integers) -> Totals:
        """Over the whole chunks that lie within rows `starts` to `stops`, the latter excluded."""
        last = np.maximum(stops // CHUNK, 0)
        first = np.clip(-(-starts // CHUNK), 0, last)
        between = self._running[sensors, last] - self._running[sensors, first]
        return Totals(*np.moveaxis(between, -1, 0))

    def kind_of_day(self, rows: Integers, days_later: int = 0) -> Integers:
        days = (self._first_minute + rows * self.minutes) / MINUTES_A_DAY
        return self._kinds[days.astype(np.int64) + days_later]

    def time_of_day(self, rows: Integers) -> NDArray[np.float64]:
        """From 0 to 1."""
        return (self._first_minute + rows * self.minutes) / MINUTES_A_DAY % 1

    def _running_totals(self) -> NDArray[np.float64]:
        """`[sensor, chunks so far, 3]`, in double precision, since a variance is their small difference."""
        chunks = self.rows // CHUNK
        running = np.zeros((self.sensors, chunks + 1, 3))
        for offset in range(CHUNK):
            readings = self.readings[:, offset : chunks * CHUNK : CHUNK]
            seen = ~np.isnan(readings)
            values = np.where(seen, readings, 0).astype(np.float64)
            running[:, 1:, 0] += seen
            running[:, 1:, 1] += values
            running[:, 1:, 2] += values * values
        return running.cumsum(1, out=running)
