"""A run's forecasts against the readings, and how often its intervals hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stforecast.data.batch import LEVEL
from stforecast.formatting import column_format
from stforecast.reporting.figures import COLOURS, INK, SOFT, Figure, draw_line, new_axes
from stforecast.reporting.scores import OVERALL, shown_steps, step_label
from stforecast.reporting.table import Cell, Number, Table
from stforecast.runs.record import Record

CASES = {
    "typical": "The median, over test windows, of each window's median sensor.",
    "worst": "The largest error of any sensor in any test window.",
}
TICK_MINUTES = (1, 5, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10080)


def example(
    case: str, details: Mapping[str, np.ndarray], record: Record, half_width: np.ndarray | None
) -> Figure:
    readings, forecast = details[f"{case}.readings"], details[f"{case}.forecast"]
    times = pd.DatetimeIndex(details[f"{case}.time"].astype("datetime64[ms]"))
    if half_width is None:
        lower, upper = details[f"{case}.lower"], details[f"{case}.upper"]
    else:  # format 1
        lower, upper = (
            (forecast - half_width).clip(0 if record.non_negative else -np.inf),
            forecast + half_width,
        )
    rows = np.arange(len(readings))  # and not times, which step back when the clocks change
    ahead = rows[-len(forecast) :]
    axes = new_axes("local time", "reading")
    axes.axvline(ahead[0] - 0.5, color=SOFT, linewidth=1)
    axes.fill_between(ahead, lower, upper, label=f"{LEVEL:.0%} interval", color=COLOURS[0], alpha=0.2, lw=2)
    draw_line(axes, rows, readings, "readings", INK)
    draw_line(axes, ahead, forecast, "forecast", COLOURS[0])
    axes.set_xticks(*_time_ticks(times))
    error = float(np.nanmean(np.abs(forecast - readings[ahead])))
    start = (
        f"Forecast from {times[ahead[0]]:%a %Y-%m-%d %H:%M}, with an MAE of {error:{column_format(error)}}."
    )
    sensor = record.sensors[details[f"{case}.sensor"].item()]
    return Figure(f"{case.capitalize()}: sensor {sensor}", axes, f"{start} {CASES[case]}")


def _time_ticks(times: pd.DatetimeIndex) -> tuple[np.ndarray, list[str]]:
    """The first row of each round period, for the shortest period that gives few enough."""
    minutes = times.to_numpy("datetime64[m]").astype(np.int64)
    rough = (minutes.max() - minutes.min()) / 5
    period = next((each for each in TICK_MINUTES if each >= rough), int(rough))
    spec = "%H:%M" if period < 720 else "%a %Hh" if period < 1440 else "%b %d"
    rows = np.flatnonzero(np.diff(minutes // period) > 0) + 1
    return rows, list(times[rows].strftime(spec))


def coverage_table(intervals: Mapping[str, Any], freq_seconds: float, data: str) -> Table:
    steps = shown_steps(len(intervals["width"]))

    def row(name: str, key: str, scale: float, spec: str) -> list[Cell]:
        values = [*(intervals[key][step - 1] for step in steps), intervals["overall"][key]]
        return [name, *(Number(value and scale * value, spec) for value in values)]

    return Table(
        ["", *(step_label(step, freq_seconds) for step in (*steps, OVERALL))],
        [
            row("targets covered %", "coverage", 100, ".1f"),
            row("mean width", "width", 1, column_format(intervals["overall"]["width"])),
        ],
        f"The {intervals['level']:.0%} intervals on the test windows of {data}",
        ["Each step's width is set on the validation windows, and is the same for every sensor and time."],
    )
