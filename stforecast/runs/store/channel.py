"""What a run knows of one channel, and what follows from that about the quantity that it measures."""

import math
from dataclasses import dataclass

import pandas as pd

from stforecast.data.quantities import SPEED_UNIT, measure_of, measure_of_unit, names_a_period, quantity
from stforecast.data.series import DAY, HOUR, ZeroRule
from stforecast.faults.limits import may_be_speeds

PLURALS = {"flow": "counts", "speed": "speeds", "occupancy": "occupancies", "travel time": "travel times"}
PERCENT = ("%", "percent", "pct")


@dataclass(frozen=True)
class Channel:
    name: str
    unit: str | None  # as the user gave it
    zeros: ZeroRule | None  # None for a further input
    freq: pd.Timedelta
    # Of the training rows
    mean: float
    std: float
    behaves_as_speed: bool
    highest: float

    @property
    def is_speed(self) -> bool:
        """By its unit or, where none was given, by its name or how it behaves."""
        if self.unit is None:
            return self.behaves_as_speed or measure_of(self.name) == "speed"
        return bool(SPEED_UNIT.fullmatch(self.unit.strip()))

    @property
    def is_count(self) -> bool:
        """Of what passed during one row of the data. A rate, such as `veh/h`, is none."""
        if self.is_speed or names_a_period(self.name) or names_a_period(self.unit or ""):
            return False
        if self.unit is not None:
            return measure_of_unit(self.unit) == "flow"
        if measure_of(self.name) is not None:
            return measure_of(self.name) == "flow"
        may_be_a_share = self.highest <= 100
        return self.zeros == "real" and not may_be_a_share and not may_be_speeds(self.mean, self.std)

    @property
    def ceiling(self) -> float:
        """An occupancy is a share of the time, out of 1 or in percent."""
        unit = None if self.unit is None else self.unit.strip().lower()
        measure = measure_of(self.name)
        occupancy = measure == "occupancy" and quantity(self.name) != "density"
        if unit in PERCENT:
            return 100 if self.highest <= 100 else math.inf
        if not occupancy and (measure or unit):
            return math.inf
        if 0 < self.highest <= 1:
            return 1
        return 100 if occupancy and self.highest <= 100 and unit is None else math.inf

    def other_measure(self, name: str) -> str | None:
        """What this channel holds, if a column of that `name` plainly holds something else."""
        found, own = measure_of(name), measure_of(self.name)
        if own is None and self.zeros is not None and (self.is_speed or self._coarse_speed):
            own = "speed"
        if own is None and self.zeros == "real":
            # Only the readings' behaviour says so, which cannot tell a flow from an occupancy.
            # Under `--zeros real`, whole speeds are not known for speeds.
            return PLURALS["flow"] if found == "speed" and not may_be_speeds(self.mean, self.std) else None
        return PLURALS[own] if found and own and found != own else None

    @property
    def _coarse_speed(self) -> bool:
        """Readings that are hours apart are too few for the limits to tell speeds by."""
        unnamed = self.unit is None and self.zeros == "missing"
        return unnamed and HOUR < self.freq < DAY and may_be_speeds(self.mean, self.std)
