"""From the rows of a source to its series: dated, screened, merged and put on their steps."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.health.limits import NAMED, Example, describe_examples, impossible_note
from stforecast.data.health.raw import Blanked, RawScreen, Tally, check_values
from stforecast.data.health.zeros import look_of_zeros
from stforecast.data.series import Series, ZeroReport, ZeroRule
from stforecast.data.tables.readings import Readings, Request
from stforecast.data.time.grid import Grid, find_grid
from stforecast.data.time.rows_to_steps import Merged, merge_repeats, one_of_each_step, place
from stforecast.data.time.timing import date_rows

AS_SENT: ZeroRule = "real"  # until their rule is known, zeros stay
# Of the sample from which it is learned what zeros mean. Limits need the busiest sensors, and so take more.
SAMPLE_CELLS, SAMPLE_SENSORS, FOR_LIMITS = 2**21, 128, 8


class Stretch(NamedTuple):
    """All the rows that belong to some steps."""

    readings: Readings
    times: pd.DatetimeIndex
    grid: Grid


def to_series(readings: Readings, request: Request, close_gaps: bool = False) -> Series:
    return from_dated(*date_rows(readings, request), request, close_gaps)


def from_dated(
    readings: Readings, times: pd.DatetimeIndex, request: Request, close_gaps: bool = False
) -> Series:
    if request.feed:
        readings, times = request.feed.mend(readings, times, request)
    tally = check_values([readings], request)
    whole = Stretch(readings, times, find_grid(readings, times, request, close_gaps))
    assembly = Assembly(request, readings, whole.grid, tally, [whole])
    return assembly.series(assembly.values(whole))


class Assembly:
    """Takes all the rows at once, or those of one stretch of time after another."""

    def __init__(
        self, request: Request, head: Readings, grid: Grid, tally: Tally, stretches: Iterable[Stretch]
    ) -> None:
        """`head` names the source, its sensors and its channels. Only a new run looks at the `stretches`."""
        self.request, self.head, self.grid = request, head, grid
        self.merged = Merged()
        self.impossible = 0
        self.examples: dict[str, Example] = {}  # each sensor's latest impossible reading
        self.zeros_found = ZeroReport()
        if request.run_screen is not None:
            self.screen = request.run_screen.fitted_to(head)
            return
        sample = self._sample(tally, stretches)
        self.screen = RawScreen.fit(sample, len(head.sensors), request.options)
        if tally.zeros:
            self.zeros_found = ZeroReport(tally.zeros, look_of_zeros(sample.values[:, :, 0]))

    def _sample(self, tally: Tally, stretches: Iterable[Stretch]) -> Series:
        """Single readings of some sensors, among them some that read zero."""
        head, grid = self.head, self.grid
        fitting = max(SAMPLE_CELLS // (len(grid.index) * len(head.channels)), 1)
        few = min(fitting, SAMPLE_SENSORS)
        count = FOR_LIMITS * fitting if self.request.options.averages else few
        sensors = np.union1d(_spread(np.arange(len(head.sensors)), count), _spread(tally.sensors, few))
        values = np.concatenate([one_of_each_step(each.readings, each.grid, sensors) for each in stretches])
        names = tuple(head.sensors[sensor] for sensor in sensors)
        return Series(values, grid.index, names, grid.freq, tuple(head.channels), (AS_SENT,) * head.targets)

    def values(self, stretch: Stretch) -> np.ndarray:
        """`[step, sensor, channel]`."""
        readings, times, grid = stretch
        self._count(self.screen.blank(readings.values, self.request.options), stretch)
        readings, grid = merge_repeats(readings, times, grid, self.request, self.merged)
        values = place(readings, grid)
        self.screen.finish(values, self.request.options)
        return values

    def _count(self, blanked: Blanked, stretch: Stretch) -> None:
        readings, times, _ = stretch
        self.impossible += len(blanked.rows)
        sensors = blanked.columns if readings.codes is None else readings.codes[blanked.rows]
        newest_first = np.argsort(times.asi8[blanked.rows], kind="stable")[::-1]
        for at in newest_first[np.unique(sensors[newest_first], return_index=True)[1]]:
            sensor = readings.sensors[sensors[at]]
            channel = readings.channels[blanked.channels[at]] if len(readings.channels) > 1 else None
            self.examples[sensor] = Example(times[blanked.rows[at]], sensor, channel, blanked.values[at])

    def series(self, values: np.ndarray) -> Series:
        request, head = self.request, self.head
        request.check_patterns(head.source)
        notes = [*request.notes, *self.merged.notes()]
        if self.impossible:
            newest = sorted(self.examples.values(), key=lambda each: each.time, reverse=True)
            notes.append(impossible_note(describe_examples(self.impossible, newest[:NAMED])))
        return Series(
            values,
            self.grid.index,
            tuple(head.sensors),
            self.grid.freq,
            tuple(head.channels),
            self.screen.zeros,
            head.source,
            tuple(dict.fromkeys(notes)),
            zeros_found=self.zeros_found,
            date_order=request.date_order,
            time_unit=request.time_unit,
            zeros_given=request.options.zeros is not None,
            raw_limits=self.screen.limits,
            raw_faults={sensor: each.time.value for sensor, each in self.examples.items()},
        )


def _spread(sensors: np.ndarray, most: int) -> np.ndarray:
    return sensors[:: -(-len(sensors) // most) or 1]
