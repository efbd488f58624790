"""The two forecasts that any model must beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stforecast.data.scaling import SATURDAY, day_slots, slots_per_day
from stforecast.data.series import Series
from stforecast.data.windows import row_chunks
from stforecast.evaluation.metrics import ratio


@dataclass(frozen=True)
class HistoricalAverage:
    """The training mean by weekday or weekend, time of day and sensor.

    Where training has no such reading it falls back on the sensor at that time of any day, then on
    the sensor at any time, then on all sensors.
    """

    table: np.ndarray  # [weekday or weekend, slot, sensor]

    @classmethod
    def fit(cls, series: Series, rows: slice) -> Self:
        values, calendar = series.values[rows, :, 0], series.calendar()[rows]
        slots = slots_per_day(series.freq)
        sums, counts = np.zeros((2, 2, slots, values.shape[1]))
        for readings, kind, slot in zip(values, *_place(calendar, slots), strict=True):
            observed = ~np.isnan(readings)
            sums[kind, slot] += np.where(observed, readings, 0)
            counts[kind, slot] += observed
        table = ratio(sums, counts)
        for axes in (0,), (0, 1), (0, 1, 2):
            coarser = ratio(sums.sum(axes, keepdims=True), counts.sum(axes, keepdims=True))
            table = np.where(np.isnan(table), coarser, table)
        return cls(table.astype(np.float32))

    def __call__(self, calendar: np.ndarray) -> np.ndarray:
        """The targets' calendar `[..., 2]` to forecasts `[..., sensor]`."""
        return self.table[_place(calendar, self.table.shape[1])]


def _place(calendar: np.ndarray, slots: int) -> tuple[np.ndarray, np.ndarray]:
    return (calendar[..., 1] >= SATURDAY).astype(np.int64), day_slots(calendar[..., 0], slots)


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
