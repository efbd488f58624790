"""A run's forecasts against the readings."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.batch import LEVEL
from stforecast.formatting import column_format
from stforecast.reporting.fans import draw_fan
from stforecast.reporting.figures import Figure, axis_label, new_axes
from stforecast.reporting.labels import FITTED_RANGE, with_unit
from stforecast.reporting.targets import Target


class Case(NamedTuple):
    title: str
    meaning: str


CASES = {  # by their names in a run's details
    "typical": Case("A typical forecast", "The median, over test windows, of each window's median sensor."),
    "worst": Case(
        "The largest single miss", "No other forecast in the test, of any sensor, was further off."
    ),
}


def example(case: str, details: Mapping[str, np.ndarray], target: Target) -> Figure:
    record = target.run.record
    readings, forecast = details[f"{case}.readings"], details[f"{case}.forecast"]
    times = pd.DatetimeIndex(details[f"{case}.time"].astype("datetime64[ms]"))
    lower, upper = details[f"{case}.lower"], details[f"{case}.upper"]
    first = len(readings) - len(forecast)  # the place of the first target among the readings
    axes = new_axes("local time", axis_label("reading", target.unit))
    draw_fan(axes, times, readings, forecast, {LEVEL: (lower, upper)})
    error = float(np.nanmean(np.abs(forecast - readings[first:])))
    size = with_unit(f"{error:{column_format(error)}}", target.unit)
    start = f"Forecast from {times[first]:%a %Y-%m-%d %H:%M}, with an MAE of {size}."
    sensor = record.sensors[details[f"{case}.sensor"].item()]
    caption = [start, CASES[case].meaning, *([FITTED_RANGE] if target.run.borrows_quantiles else [])]
    return Figure(f"{CASES[case].title}, at sensor {sensor}", axes, " ".join(caption))
