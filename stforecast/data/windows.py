"""Windows over a series."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stforecast.data.batch import Batch
from stforecast.data.history import HistoryPlan
from stforecast.data.series import Series

CHUNK_CELLS = 2**21
SCORING_CELLS = 50_000  # of window by sensor in a batch: small enough for the processor's cache
MOST_WINDOWS = 512
VALIDATION_CELLS = 6_000_000  # of window by sensor; more tell no more, and take minutes in every epoch
FEWEST_VALIDATED = 24  # windows; however many sensors a few moments have, they are not all hours


def validation_stride(windows: int, sensors: int) -> int:
    """Validation takes every so many windows: no factor of a day or a week, so that it meets all hours."""
    least = -(-windows * sensors // VALIDATION_CELLS)
    stride = next(each for each in itertools.count(least or 1) if math.gcd(each, 2 * 3 * 7) == 1)
    return stride if windows >= FEWEST_VALIDATED * stride else 1


def row_chunks(values: np.ndarray, cells: int | None = None) -> Iterator[slice]:
    """Slices of rows, small enough that work on one never amounts to a second copy of a series."""
    rows = max((cells or CHUNK_CELLS) // max(values[:1].size, 1), 1)
    return (slice(start, min(start + rows, len(values))) for start in range(0, len(values), rows))


def rows_heard(values: np.ndarray) -> np.ndarray:
    """`[time]` from `[time, sensor]`: whether any sensor has a reading."""
    return np.concatenate([~np.isnan(values[rows]).all(1) for rows in row_chunks(values)])


@dataclass(frozen=True, eq=False)
class Windows:
    """Every window of a series, by its first row. Indexing gathers a batch."""

    series: Series
    window: int
    horizon: int
    history: HistoryPlan | None = None
    known: np.ndarray | None = None  # [time, sensor or 1, feature]; it may go on after the series
    dated: bool = False

    @cached_property
    def calendar(self) -> np.ndarray:
        return self.series.calendar()

    @cached_property
    def dates(self) -> np.ndarray:
        return self.series.dates()

    @cached_property
    def _clock_shifts(self) -> np.ndarray | None:
        """The steps by which the clocks have changed, at each row and past the last, if they ever do."""
        if self.series.index.tz is None:
            return None
        times = self.series.timestamps(self.horizon)
        ahead = times.tz_localize(None) - times.tz_convert(None)
        shifts = np.round((ahead - ahead[0]) / self.series.freq).to_numpy().astype(int)
        return shifts if shifts.any() else None

    def __len__(self) -> int:
        return len(self.series.values) - self.window - self.horizon + 1

    def __getitem__(self, starts: np.ndarray) -> Batch[np.ndarray]:
        targets = self.series.values[self.target_rows(starts), :, : self.series.targets]
        return self.inputs(starts)._replace(targets=targets)

    def spread_over(self, starts: range, count: int) -> Batch[np.ndarray]:
        """At most `count` of these windows, evenly spaced."""
        return self[np.linspace(starts[0], starts[-1], min(count, len(starts))).astype(int)]

    def target_rows(self, starts: np.ndarray) -> np.ndarray:
        return starts[:, None] + self.window + np.arange(self.horizon)

    def inputs(self, starts: np.ndarray) -> Batch[np.ndarray]:
        """What is at hand when each window ends. It reads no later row of the series."""
        span = starts[:, None] + np.arange(self.window + self.horizon)
        rows = span[:, : self.window]
        readings = self.series.values[rows]
        if self.series.flat is not None:
            self.series.flat.show_as_known(readings, rows, now=rows[:, -1:])
        return Batch.of(
            readings,
            self.calendar[rows],
            date=self.dates[rows] if self.dated else None,
            history=self._history(self.history, rows[:, -1]) if self.history else None,
            known=None if self.known is None else self.known[span],
        )

    def _history(self, plan: HistoryPlan, last_rows: np.ndarray) -> np.ndarray:
        time_of_day, weekday = self.calendar[last_rows].T
        offsets = np.asarray(plan.offsets(time_of_day, weekday, self.dates[last_rows]))
        now = last_rows[:, None, None]
        unknown = offsets > 0
        if plan.stands_for is not None and self._clock_shifts is not None:
            shifts = self._clock_shifts
            offsets = (
                offsets
                + shifts.take(now + plan.stands_for, mode="clip")
                - shifts.take(now + offsets, mode="clip")
            )
        unknown = unknown | (offsets > 0) | (now + offsets < 0)
        rows = np.where(unknown, 0, now + offsets)
        history = self.series.values[rows, :, : self.series.targets]
        if self.series.flat is not None:
            self.series.flat.show_as_known(history, rows, now)
        history[unknown] = np.nan
        return history

    def in_order(self, starts: range) -> list[np.ndarray]:
        """`starts` in batches of a size that suits scoring."""
        steps = self.window + self.horizon * bool(self.history)
        size = min(max(SCORING_CELLS // (steps * len(self.series.sensors)), 1), MOST_WINDOWS)
        return [np.array(starts[first : first + size]) for first in range(0, len(starts), size)]
