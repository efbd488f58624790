"""The schema of what a run knows of its data and its training. With the config, it rebuilds the model.

A new field needs a default that is true of the runs stored before it, or else a migration.
"""

from datetime import date
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from stforecast.config import TrainConfig
from stforecast.data.bounds import Bounds
from stforecast.data.limits import Limits
from stforecast.data.options import ReadOptions
from stforecast.data.series import ZeroRule
from stforecast.data.week import WEEKEND, day_number
from stforecast.faults.findings import FaultSummary
from stforecast.models.custom.code_record import ModelCode
from stforecast.models.pretrained.sizes import Architecture
from stforecast.reading.raw_screen import RawScreen
from stforecast.reading.tables.known_columns import KnownColumns
from stforecast.reading.time.road_clock import RoadClock
from stforecast.runs.store.channel import Channel
from stforecast.settings import Settings

FORMAT = 3


class Source(Settings):
    """The readings or the graph that a run was trained on."""

    name: str
    location: str | None = None  # an absolute path or a catalogue name; None for objects in memory
    hash: str  # SHA-256 of the content as read, so the same table saved another way has the same hash
    notes: tuple[str, ...] = ()


class KnownInputs(Settings):
    """The inputs known ahead. `low` to `std` are of each feature, over the training rows."""

    columns: KnownColumns
    sensors: int  # 1 where all share the inputs
    hash: str
    low: tuple[float, ...]
    high: tuple[float, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]


class Context(Settings):
    """What the model reads besides its window."""

    lags: tuple[int, ...] = ()  # rows back to each earlier day of the history
    like_days: int = 0  # or else the rows back within which the calendar chooses such days
    drifts: bool = True  # they are read against their recent level, which speeds are not
    holidays: dict[str, tuple[date, ...]] | None = None  # by name
    weekend: tuple[int, ...] = WEEKEND  # of the holidays' country
    yearly: bool = False  # training was long enough to tell the seasons apart
    known: KnownInputs | None = None

    @property
    def history_rows(self) -> int:
        """How far back a forecast reads beside its window. It is 0 if it reads nothing else."""
        return max((self.like_days, *self.lags))

    def numbered_holidays(self) -> dict[str, list[int]]:
        """In days since 1970."""
        holidays = (self.holidays or {}).items()
        return {name: [day_number(day) for day in days] for name, days in holidays}

    def days(self) -> set[int]:
        return {day for days in self.numbered_holidays().values() for day in days}


class Update(Settings):
    """Where an updated run came from."""

    run: str  # the older run's folder, as it was given
    weights: str  # SHA-256 of that run's
    since: str  # the first reading that it, or any run before it, learned from
    recipe: TrainConfig  # of the first run in the line, from which each update's own is derived
    added: tuple[str, ...]  # sensors
    retired: tuple[str, ...]
    given: tuple[str, ...] = ()  # the keys of the settings that it was given, and "graph" or "coordinates"


class StartingWeights(Settings):
    """The pretrained weights that training began with."""

    architecture: Architecture
    hash: str  # SHA-256 of their file


class Legacy(Settings):
    """Where a run from an earlier release differs from any new one. Migrations set these."""

    model: bool = False  # its model is the one of that name in `stored_models.py`
    unscreened: bool = False  # it was trained on all its readings, and its limits are estimates

    def after_update(self) -> "Legacy":
        return Legacy(model=self.model)


class Record(Settings):
    """`run.json`, written before training starts."""

    format: int = FORMAT
    data: Source
    graph: Source | None
    coordinates: str | None = None  # the place of their file
    names: tuple[str, ...] | None = None  # of each sensor, from that file; "" where it gives none
    directory: str | None = None  # the working directory, which any relative path in its settings starts from
    chosen: tuple[str, ...]  # the settings that differed from the defaults of the day
    simulated: bool
    sensors: tuple[str, ...] = Field(min_length=1)
    channels: tuple[str, ...] = Field(min_length=1)
    steps: int
    start: str
    end: str
    freq_seconds: float = Field(gt=0)
    timezone: str | None  # only a named zone, since a bare offset says nothing of other seasons
    date_order: str | None = None  # settles a recent file that covers too few days to show its own
    time_unit: str | None = None  # likewise, for a time of day that is one number
    zeros: tuple[ZeroRule, ...]  # of each target
    fractions: tuple[float, float]  # of the windows, that train and that test
    mean: tuple[float, ...]  # of each channel, over the training rows
    std: tuple[float, ...]
    non_negative: bool
    profile: bool  # training was long enough for a daily profile
    weekly: bool  # and long enough to tell the weekdays apart
    versions: dict[str, str]
    targets: int = Field(default=1, ge=1)  # the first channels, which are forecast
    units: tuple[str, ...] | None = None  # of each target
    context: Context = Context()
    update: Update | None = None
    pretrained: StartingWeights | None = None
    code: ModelCode | None = None  # of a custom model
    legacy: Legacy = Legacy()
    # Of the training rows
    limits: tuple[Limits, ...]  # of each channel
    raw_limits: tuple[Limits, ...] | None = None  # of single readings, where several are averaged
    untrained: tuple[str, ...] = ()  # sensors with next to no readings
    unseen_hours: tuple[int, ...] = ()  # of the week, from Monday's first, with next to no readings
    stuck_steps: int | None = Field(default=None, ge=2)  # so many equal readings in a row are suspect
    faults: tuple[FaultSummary, ...] | None = None  # of all rows, for the report alone

    @model_validator(mode="after")
    def _scales_each_channel(self) -> Self:
        if not len(self.mean) == len(self.std) == len(self.channels):
            raise ValueError("its mean and std do not fit its channels")
        if len(self.limits) != len(self.channels):
            raise ValueError("its limits do not fit its channels")
        if len(self.zeros) != self.targets:
            raise ValueError("its zeros do not fit its targets")
        if self.names is not None and len(self.names) != len(self.sensors):
            raise ValueError("its names do not fit its sensors")
        return self

    def raw_screen(self, options: ReadOptions) -> RawScreen:
        """For readings that are read with these `options`."""
        if not (options.screen and options.averages):
            return RawScreen(self.zeros)
        if self.raw_limits is None:
            return RawScreen.from_means(self.zeros, self.limits)
        return RawScreen(self.zeros, self.raw_limits)

    def channel(self, place: int) -> Channel:
        is_target = place < self.targets
        learned = () if self.legacy.unscreened else (self.limits, self.raw_limits or self.limits)
        return Channel(
            name=self.channels[place],
            unit=self.units[place] if self.units and is_target else None,
            zeros=self.zeros[place] if is_target else None,
            freq=self.freq,
            mean=self.mean[place],
            std=self.std[place],
            behaves_as_speed=self.limits[place].speed,
            highest=max((each[place].highest for each in learned), default=np.inf),
        )

    def is_speed(self, target: int) -> bool:
        return self.channel(target).is_speed

    @property
    def bounds(self) -> Bounds:
        """Of each target's forecasts."""
        low = np.full(self.targets, -np.inf, np.float32)
        high = np.full(self.targets, np.inf, np.float32)
        if self.non_negative:
            low[:] = 0
            high[:] = [self.channel(target).ceiling for target in range(self.targets)]
        return Bounds(low, high)

    def other_measure(self, channel: int, name: str) -> str | None:
        return self.channel(channel).other_measure(name)

    @property
    def clock(self) -> RoadClock:
        return RoadClock(self.timezone, pd.Timestamp(self.end))

    @property
    def freq(self) -> pd.Timedelta:
        return pd.Timedelta(seconds=self.freq_seconds)


class Epoch(Settings):
    train_mae: float
    val_mae: float
    seconds: float  # since training began, validation included


class Training(Settings):
    """`training.json`: how the training went, and what it cost."""

    epochs: tuple[Epoch, ...]
    steps: int = 0  # with those of the runs that it is an update of; an older run does not say
    best_epoch: int  # counted from 1; 0 for the pretrained weights as they were
    start_val_mae: float | None = None  # of those, before any fine-tuning
    ended: Literal["finished", "stopped early", "diverged"]
    parameters: int
    batch_size: int
    device: str
    threads: int
    precision: str
    compiled: bool
    forecast_seconds: float | None = None  # of all sensors, from one window
    step_bytes: int | None = None  # of the weights, their gradients and a batch's activations

    @property
    def seconds(self) -> float:
        return self.epochs[-1].seconds if self.epochs else 0.0
