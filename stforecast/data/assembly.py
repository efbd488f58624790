"""From the rows of a source to its series: dated, screened, merged and put on their steps."""

import numpy as np
import pandas as pd

from stforecast.data.health.screening import Zeros, mask_zeros, screen
from stforecast.data.series import Series
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.time.grid import Grid, find_grid
from stforecast.data.time.rows_to_steps import Merged, merge_repeats, place
from stforecast.data.time.timing import date_rows


def to_series(readings: Readings, request: Request, close_gaps: bool = False) -> Series:
    return from_dated(*date_rows(readings, request), request, close_gaps)


def from_dated(
    readings: Readings, times: pd.DatetimeIndex, request: Request, close_gaps: bool = False
) -> Series:
    if request.feed:
        readings, times = request.feed.mend(readings, times, request)
    assembly = Assembly(request, screen([readings], request))
    grid = find_grid(readings, times, request, close_gaps)
    return assembly.series(assembly.values(readings, times, grid), readings, grid)


class Assembly:
    """Takes all the rows at once, or those of one stretch of time after another."""

    def __init__(self, request: Request, zeroed: np.ndarray) -> None:
        """`zeroed` are the sensors that read zero at some time."""
        self.request, self.merged = request, Merged()
        self.zeros = Zeros(zeroed if request.run_freq is None else zeroed[:0])

    def values(self, readings: Readings, times: pd.DatetimeIndex, grid: Grid) -> np.ndarray:
        """`[step, sensor, channel]`, from all the rows that belong to the steps of `grid`."""
        readings, grid = merge_repeats(readings, times, grid, self.request, self.merged)
        self.zeros.add(readings, grid.moments)
        if self.request.options.zeros != "real":
            mask_zeros(readings.values, readings.targets)  # before any averaging
        return place(readings, grid)

    def series(self, values: np.ndarray, readings: Readings, grid: Grid) -> Series:
        request = self.request
        request.check_patterns(readings.source)
        return Series(
            values,
            grid.index,
            tuple(readings.sensors),
            grid.freq,
            tuple(readings.channels),
            request.options.zeros or "missing",
            readings.source,
            tuple(dict.fromkeys([*request.notes, *self.merged.notes()])),
            zeros_found=self.zeros.report(),
            date_order=request.date_order,
            time_unit=request.time_unit,
            targets=readings.targets,
        )
