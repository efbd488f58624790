"""A run's grid of time, with its steps numbered from 1970."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stforecast.data.series import HOUR, localise_grid
from stforecast.runs.record import Record


@dataclass(frozen=True)
class Clock:
    """Its ticks are nanoseconds: of the wall clock if the steps keep their local hour, and else of UTC."""

    tick: int  # from one step to the next
    phase: int  # of step 0
    zone: str | None
    on_wall: bool

    @classmethod
    def of(cls, record: Record) -> Self:
        start, end, tick = pd.Timestamp(record.start), pd.Timestamp(record.end), record.freq.value
        wall = start.tz_localize(None).value
        keeps_its_hour = record.freq > HOUR and (end.tz_localize(None).value - wall) % tick == 0
        on_wall = record.timezone is None or keeps_its_hour
        return cls(tick, (wall if on_wall else start.value) % tick, record.timezone, on_wall)

    def position(self, times: pd.DatetimeIndex) -> np.ndarray:
        """In steps, with a fraction. NaN for a time without an offset that the clocks skip or repeat.

        Where the run has no zone, an offset is taken for the road's own, as `predict` takes it.
        """
        if self.zone and times.tz:
            times = times.tz_convert(self.zone)
        if self.on_wall:
            times = times.tz_localize(None)
        elif times.tz is None:
            times = times.tz_localize(self.zone, "NaT", "NaT")
        steps, rest = np.divmod(times.as_unit("ns").asi8 - self.phase, self.tick)
        return np.where(times.isna(), np.nan, steps + rest / self.tick)

    def times(self, steps: range) -> pd.DatetimeIndex:
        ticks = self.phase + self.tick * np.arange(steps.start, steps.stop, steps.step)
        times = pd.DatetimeIndex(ticks.view("datetime64[ns]"))
        if self.zone is None:
            return times
        local = times.tz_localize("UTC").tz_convert(self.zone)
        return localise_grid(times, local) if self.on_wall else local

    def spell(self, step: int) -> str:
        return str(self.times(range(step, step + 1))[0].isoformat())

    def steps_in(self, span: pd.Timedelta) -> int:
        """Rounded up."""
        return int(-(-span.value // self.tick))

    def latest(self) -> float:
        """The latest position that can have been read by now. Without a zone, a road may be at UTC+14."""
        now = pd.Timestamp.now("UTC") + (pd.Timedelta(minutes=5) if self.zone else 14 * HOUR)
        return float(self.position(pd.DatetimeIndex([now]))[0]) + 1
