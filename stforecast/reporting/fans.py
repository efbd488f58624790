"""A fan: readings, then a forecast inside the bands that should hold them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stforecast.reporting.figures import COLOURS, INK, SOFT, draw_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TICK_MINUTES = (1, 5, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10080)
BAND_ALPHA = 0.2  # of each band, so that the inner ones are darker


def draw_fan(
    axes: "Axes",
    times: pd.DatetimeIndex,
    readings: np.ndarray,
    forecast: np.ndarray,
    bands: Mapping[float, tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """`readings` start at the first of the local `times`, and `forecast` ends at the last. Returns its x."""
    rows = np.arange(len(times))  # and not times, which step back when the clocks change
    ahead = rows[-len(forecast) :]
    axes.axvline(ahead[0] - 0.5, color=SOFT, linewidth=1)
    across = ahead if len(ahead) > 1 else ahead + np.array([-0.3, 0.3])  # a single step has no width
    for level, (lower, upper) in bands.items():
        low, high = (np.broadcast_to(each, across.shape) for each in (lower, upper))
        axes.fill_between(
            across, low, high, label=f"{level:.0%} interval", color=COLOURS[0], alpha=BAND_ALPHA, lw=0
        )
    draw_line(axes, rows[: len(readings)], readings, "readings", INK)
    draw_line(axes, ahead, forecast, "forecast", COLOURS[0])
    axes.set_xticks(*_time_ticks(times))
    return ahead


def _time_ticks(times: pd.DatetimeIndex) -> tuple[np.ndarray, list[str]]:
    """The first row of each round period, for the shortest period that gives few enough."""
    minutes = times.to_numpy("datetime64[m]").astype(np.int64)
    rough = (minutes.max() - minutes.min()) / 6
    period = next((each for each in TICK_MINUTES if each >= rough), int(rough))
    spec = "%H:%M" if period < 720 else "%a %Hh" if period < 1440 else "%b %d"
    rows = np.flatnonzero(np.diff(minutes // period) > 0) + 1
    return rows, list(times[rows].strftime(spec))
