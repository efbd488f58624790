"""Rows onto their grid: repeats merged, gaps left missing, and several rows to a step averaged."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stforecast.errors import InputError
from stforecast.io.limits import check_memory
from stforecast.io.spelling import counted, shown
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.readings import Readings, chunks
from stforecast.reading.time.grid import Grid


@dataclass
class Merged:
    averaged: int = 0  # values
    dropped: int = 0  # rows

    def notes(self) -> list[str]:
        averaged = f"Averaged {counted(self.averaged, 'value')} on which repeated rows differ."
        dropped = f"Dropped {counted(self.dropped, 'repeated row')}."
        return [averaged] * bool(self.averaged) + [dropped] * bool(self.dropped)


def merge_repeats(
    readings: Readings, times: pd.DatetimeIndex, grid: Grid, given: Given, merged: Merged
) -> tuple[Readings, Grid]:
    """One row for each time and sensor. Repeats may fill each other's empty cells, but must not disagree."""
    moments = pd.factorize(grid.moments)[0] if grid.averages else grid.moments
    keys = pd.Index(moments * len(readings.sensors) + readings.tracks)
    if keys.is_unique:
        return readings, grid

    values, rows = readings.values, np.flatnonzero(keys.duplicated(keep=False))
    check_memory(3 * len(rows) * values[0].nbytes, f"{readings.source}: its repeated rows", "Remove them.")
    repeats = pd.DataFrame(values[rows].reshape(len(rows), -1), copy=False).groupby(keys[rows])
    low, high = (each.to_numpy().reshape(-1, *values.shape[1:]) for each in (repeats.min(), repeats.max()))
    groups = repeats.ngroup().to_numpy()
    differ = low < high
    if (conflicts := differ[..., : readings.targets]).any() and given.options.repeats != "average":
        group, column, channel = map(int, np.unravel_index(conflicts.argmax(), conflicts.shape))
        hint = _hint(readings, times, rows[conflicts.any(axis=(1, 2))[groups]])
        raise _conflict(readings, times, rows[groups == group], column, channel, hint)
    if differ.any():  # without the flag, in further inputs alone, such as the weather
        low = np.where(differ, repeats.mean().to_numpy().reshape(low.shape), low)
        merged.averaged += int(differ.sum())
    values[rows] = low[groups]

    kept = np.flatnonzero(~keys.duplicated())
    merged.dropped += len(keys) - len(kept)
    return readings.take(kept), replace(grid, slots=grid.slots[kept], moments=grid.moments[kept])


def _conflict(
    readings: Readings, times: pd.DatetimeIndex, rows: np.ndarray, column: int, channel: int, hint: str
) -> InputError:
    cells = readings.values[:, column, channel]
    rows = rows[~np.isnan(cells[rows])]
    first, second = int(rows[0]), int(rows[np.argmax(cells[rows] != cells[rows[0]])])
    earlier = readings.where(first).within(readings.source)
    return InputError(
        f"{readings.where(second)}: sensor {shown(readings.sensor(first, column))} reads {cells[second]!s} "
        f"at {times[first]}, but {cells[first]!s} in {earlier}. {hint} "
        "Otherwise remove one of the two, or give --repeats average."
    )


def _hint(readings: Readings, times: pd.DatetimeIndex, rows: np.ndarray) -> str:
    """The likeliest reason why these rows conflict."""
    if readings.telling_ids:
        return f"If they are different sensors, give --sensor-column {readings.telling_ids}."
    when = times[rows]
    autumn = (when.hour <= 3) & (when.day_of_week == 6) & when.month.isin([4, 10, 11])
    if times.tz is None and autumn.all():
        return "If the clocks went back that night, give --timezone."
    if times.is_normalized:
        return "If another column holds the time of day, give --time-column DATE+TIME."
    if readings.codes is None:
        return "If each row is one sensor's, name the column of ids with --sensor-column."
    return "If two columns name a sensor together, give --sensor-column FIRST+SECOND."


def one_of_each_step(readings: Readings, grid: Grid, sensors: np.ndarray) -> np.ndarray:
    """As `place` for these `sensors`, but with a single reading where that would average several."""
    rows = np.arange(len(readings.values))
    if readings.codes is not None:
        rows = rows[np.isin(readings.codes, sensors)]
    if grid.averages:  # the last one stands, and must not always be that from the end of its step
        rows = rows[np.argsort(pd.util.hash_array(grid.moments[rows]), kind="stable")]
    placed = np.full((len(grid.index), len(sensors), readings.values.shape[2]), np.nan, np.float32)
    if readings.codes is None:
        placed[grid.slots[rows]] = readings.values[rows[:, None], sensors]
    else:
        placed[grid.slots[rows], sensors.searchsorted(readings.codes[rows])] = readings.values[rows, 0]
    return placed


def place(readings: Readings, grid: Grid) -> np.ndarray:
    """float32 [time, sensor, channel]. A table that is already on its grid is not copied."""
    values, steps = readings.values, len(grid.index)
    if readings.codes is None and np.array_equal(grid.slots, np.arange(steps)):
        return values
    placed = np.full((steps, len(readings.sensors), values.shape[2]), np.nan, np.float32)
    keys = grid.slots if readings.codes is None else grid.slots * len(readings.sensors) + readings.codes
    target = placed.reshape(-1, *values.shape[1:])
    if not (grid.averages and len(values)):
        target[keys] = values
        return placed
    cells, target = values.reshape(len(values), -1), target.reshape(len(target), -1)
    for columns in chunks(cells.T):
        means = pd.DataFrame(cells[:, columns], dtype=np.float64).groupby(keys).mean()
        target[means.index, columns] = means
    return placed
