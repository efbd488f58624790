"""One target at one moment: its recent readings, what is usual, and its forecast."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stforecast.data.batch import QuantileForecast
from stforecast.data.bounds import Bounds
from stforecast.errors import InputError
from stforecast.evaluation.metrics import as_array
from stforecast.io.spelling import find_name, listed, shown
from stforecast.runs.use.recent import LATE_FROM
from stforecast.serving.live import Live
from stforecast.serving.served import Served


@dataclass(frozen=True, eq=False)
class Scene:
    sensors: tuple[str, ...]
    names: tuple[str, ...]
    unit: str | None
    times: pd.DatetimeIndex  # [time]: the past up to the present, and then the horizon
    step: pd.Timedelta
    readings: np.ndarray  # [past, sensor]: the sound ones
    usual: np.ndarray  # [time, sensor]: the historical average
    forecast: QuantileForecast[np.ndarray]  # [horizon, sensor, level]
    bounds: Bounds
    jam_below: np.ndarray | None  # [sensor], if the readings are speeds
    typical_error: np.ndarray  # [sensor]: the model's MAE in the run's test

    @property
    def now(self) -> int:
        """The present's place among the `times`."""
        return len(self.readings) - 1

    @property
    def latest(self) -> np.ndarray:
        """`[sensor]`: the reading that stands for each at the present, or NaN."""
        return np.asarray(self.carried(self.readings)[-1])

    def carried(self, values: np.ndarray) -> np.ndarray:
        """Of `[past, sensor]`, with each gap filled by the value before it for as long as that is fresh."""
        filled = values.copy()
        for age in range(1, fresh_steps(self.step) + 1):
            filled[age:] = np.where(np.isnan(filled[age:]), values[:-age], filled[age:])
        return filled


def fresh_steps(step: pd.Timedelta) -> int:
    """For so many further steps, a reading still stands for its sensor."""
    return int(LATE_FROM // step)


def sound_readings(served: Served, screened: np.ndarray, target: int) -> np.ndarray:
    """`[past, sensor]`, of `screened`, which is `[time, sensor, target]` up to the present."""
    latest = screened[-served.shown_steps :, :, target]
    readings = np.full((served.shown_steps, len(served.record.sensors)), np.nan, np.float32)
    # Even where the model reads an impossible reading, as with --no-screen, it is no news of the road.
    readings[-len(latest) :] = np.where(served.record.limits[target].impossible(latest), np.nan, latest)
    return readings


def find_target(served: Served, channel: str | None) -> int:
    targets = served.record.channels[: served.record.targets]
    target = 0 if channel is None else find_name(targets, channel)
    if target is None:
        raise InputError(f"channel: the run forecasts no {shown(channel)}. Choose from {listed(targets)}.")
    return target


def scene_of(live: Live, target: int) -> Scene:
    served, record, issued = live.served, live.served.record, live.forecast()
    steps = range(live.shown_past().start, live.now() + 1 + served.horizon)
    blank = served.series(
        np.zeros((len(steps), len(record.sensors), len(record.channels)), np.float32), steps
    )
    tested = served.scores.targets[target]
    errors = as_array(tested.breakdown.sensor)
    return Scene(
        sensors=record.sensors,
        names=served.names,
        unit=served.unit(target),
        times=blank.index,
        step=record.freq,
        readings=sound_readings(served, issued.latest, target),
        usual=served.tables.historical_averages[target](blank.calendar()),
        forecast=issued.forecast.of_target(target).map(lambda quantiles: quantiles[0]),
        bounds=record.bounds.of_target(target),
        jam_below=served.tables.congested_below[target] if record.is_speed(target) else None,
        typical_error=np.where(np.isnan(errors), tested.model.mae, errors),
    )
