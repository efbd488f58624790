"""Validated readings on their time grid: what every reader ends in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from stforecast.data.flat_cells import FlatCells
from stforecast.data.limits import Limits
from stforecast.io.cache import View

ZeroRule = Literal["missing", "real"]  # whether a zero is an outage or a reading

HOUR = pd.Timedelta(hours=1)
DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class ZeroReport:
    """The target's zeros as they were in the file."""

    count: int = 0
    look: Literal["outages", "real", "unclear"] = "unclear"


@dataclass(frozen=True)
class ReadAs:
    """What the reader took a table for, in words. Of a folder, its first file."""

    layout: str
    times: str | None = None
    ids: str | None = None
    readings: str | None = None
    spelling: str | None = None

    def rows(self) -> list[tuple[str, str]]:
        """(label, text) for a terminal."""
        parts = {
            "Layout": self.layout,
            "Times from": self.times,
            "Ids from": self.ids,
            "Readings from": self.readings,
            "Written with": self.spelling,
        }
        return [(label, text) for label, text in parts.items() if text]


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """The values of large data are mapped from the cache: read-only, and to be worked on in pieces."""

    values: np.ndarray  # float32 [time, sensor, channel], NaN where missing; the targets come first
    index: pd.DatetimeIndex  # [time], in the user's zone if there is one
    sensors: tuple[str, ...]
    freq: pd.Timedelta
    channels: tuple[str, ...] = ("value",)
    zeros: tuple[ZeroRule, ...] = ("missing",)  # of each target
    source: str = "the data"
    notes: tuple[str, ...] = ()
    split: tuple[float, float] | None = None  # published (train, test) fractions
    zeros_found: ZeroReport = ZeroReport()
    date_order: str | None = None  # of dates that were written like 01/02/2024
    time_unit: str | None = None  # of times of day that were written as one number
    unit: str | None = None  # of the targets, where their source is known to have one
    stated: tuple[str | None, ...] = ()  # what `--unit` says is measured: for all targets, or for each
    zeros_given: bool = False  # and not found from what was measured. A run of real ones then stays
    raw_limits: tuple[Limits, ...] | None = None  # of the single readings, where they were averaged
    # The time of each sensor's latest reading that those limits left out, in nanoseconds
    raw_faults: Mapping[str, int] = field(default_factory=dict)
    flat: FlatCells | None = None  # once it is screened
    read_as: ReadAs | None = None

    def __post_init__(self) -> None:
        shape = (len(self.index), len(self.sensors), len(self.channels))
        if self.values.shape != shape:
            raise ValueError(f"values are {self.values.shape}, but [time, sensor, channel] is {shape}")

    @property
    def targets(self) -> int:
        """So many channels are forecast. The others are further inputs."""
        return len(self.zeros)

    def stated_measure(self, channel: int) -> str | None:
        if channel >= self.targets or not self.stated:
            return None
        return self.stated[channel if len(self.stated) == self.targets else 0]

    def __repr__(self) -> str:
        steps, sensors, channels = self.values.shape
        return f"Series({self.source!r}, time={steps}, sensor={sensors}, channel={channels})"

    def __getstate__(self) -> dict[str, Any]:
        """Values that lie in the cache are not copied: the other process maps them too."""
        view = View.of(self.values)
        return vars(self) | ({} if view is None else {"values": view})

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = state["values"]
        vars(self).update(state, values=values.open() if isinstance(values, View) else values)

    def timestamps(self, extra: int = 0) -> pd.DatetimeIndex:
        """The time of every row, then of `extra` future steps."""
        if not extra:
            return self.index
        ahead = pd.timedelta_range(self.freq, periods=extra, freq=self.freq)
        wall = self.index.tz_localize(None)
        # Daily readings stay at their local hour when the clocks change; hourly ones stay an hour apart.
        if self.freq > HOUR and (wall[1:] - wall[:-1] == self.freq).all():
            future = localise_grid(wall[-1] + ahead, self.index)
        else:
            future = self.index[-1] + ahead
        return pd.DatetimeIndex(self.index.append(future))

    def calendar(self, extra: int = 0) -> np.ndarray:
        """float32 [time + extra, 2]: local time of day in [0, 1), and weekday from 0 (Monday) to 6."""
        wall = self.timestamps(extra).tz_localize(None)
        return np.stack([(wall - wall.normalize()) / DAY, wall.day_of_week], axis=1).astype(np.float32)

    def dates(self) -> np.ndarray:
        """float32 [time]: the local date, in days since 1970."""
        return self.index.tz_localize(None).to_numpy("datetime64[D]").astype(np.float32)


def localise_grid(wall: pd.DatetimeIndex, like: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Give a grid of wall-clock times the zone of `like`, keeping one step for each."""
    return wall.tz_localize(like.tz, ambiguous=np.ones(len(wall), bool), nonexistent="shift_forward")
