"""The forecasts that any model must beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stforecast.data.scaling import day_slots, slots_per_day
from stforecast.data.series import Series
from stforecast.data.week import WEEKEND
from stforecast.data.windows import row_chunks
from stforecast.evaluation.metrics import ratio


@dataclass(frozen=True)
class HistoricalAverage:
    """The training mean by weekday or weekend, time of day and sensor.

    Where training has no such reading it falls back on the sensor at that time of any day, then on
    the sensor at any time, then on all sensors.
    """

    table: np.ndarray  # [weekday or weekend, slot, sensor]
    weekend: tuple[int, ...] = WEEKEND

    @classmethod
    def fit(cls, series: Series, rows: slice, target: int = 0, weekend: tuple[int, ...] = WEEKEND) -> Self:
        values, calendar = series.values[rows, :, target], series.calendar()[rows]
        slots = slots_per_day(series.freq)
        sums, counts = np.zeros((2, 2, slots, values.shape[1]))
        for readings, kind, slot in zip(values, *_place(calendar, slots, weekend), strict=True):
            observed = ~np.isnan(readings)
            sums[kind, slot] += np.where(observed, readings, 0)
            counts[kind, slot] += observed
        table = ratio(sums, counts)
        for axes in (0,), (0, 1), (0, 1, 2):
            coarser = ratio(sums.sum(axes, keepdims=True), counts.sum(axes, keepdims=True))
            table = np.where(np.isnan(table), coarser, table)
        return cls(table.astype(np.float32), weekend)

    def __call__(self, calendar: np.ndarray) -> np.ndarray:
        """The targets' calendar `[..., 2]` to forecasts `[..., sensor]`."""
        return self.table[_place(calendar, self.table.shape[1], self.weekend)]


def _place(calendar: np.ndarray, slots: int, weekend: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    return np.isin(calendar[..., 1], weekend).astype(np.int64), day_slots(calendar[..., 0], slots)


@dataclass(frozen=True, eq=False)
class WeekAgo:
    """The reading at the same time a week before, or as many weeks as it takes to be in the past."""

    values: np.ndarray  # [time, sensor]
    week: int  # in rows

    @classmethod
    def within(cls, values: np.ndarray, freq: pd.Timedelta, first_target: int) -> Self | None:
        """None unless a whole week of rows comes before the first target."""
        week, rest = divmod(pd.Timedelta(weeks=1), freq)
        return None if rest or not 1 < week <= first_target else cls(values, week)

    def __call__(self, rows: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """For the targets' rows `[window, step]`. `otherwise` stands in for a missing reading."""
        then = self.values[rows - self.week * (1 + np.arange(rows.shape[1]) // self.week)]
        return np.where(np.isnan(then), otherwise, then)


class LastValue:
    """Each sensor's last observed reading, however old. Ask for rows in rising order."""

    def __init__(self, values: np.ndarray, before_any: np.ndarray) -> None:
        self.values = values  # [time, sensor]
        self.latest = before_any.copy()  # [sensor], as of the rows before `self.row`
        self.row = 0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """`[len(rows), sensor]`: the latest reading at or before each row."""
        return np.stack([self._advance(row + 1) for row in rows])

    def _advance(self, stop: int) -> np.ndarray:
        unseen = self.values[self.row : stop]
        for rows in row_chunks(unseen):
            backwards = unseen[rows][::-1]
            latest = np.take_along_axis(backwards, np.isnan(backwards).argmin(0)[None], 0)[0]
            self.latest = np.where(np.isnan(latest), self.latest, latest)
        self.row = stop
        return self.latest
