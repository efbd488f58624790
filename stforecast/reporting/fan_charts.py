"""`predict`'s table as a picture: a fan chart for each chosen sensor and target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from stforecast.data.batch import LEVEL
from stforecast.data.series import Series
from stforecast.errors import InputError
from stforecast.formatting import format_duration
from stforecast.io.pictures import write_picture
from stforecast.io.spelling import counted
from stforecast.reporting.fans import BAND_ALPHA, draw_fan
from stforecast.reporting.figures import COLOURS, INK, short_names, shortened, style_axes
from stforecast.reporting.table import one_line
from stforecast.reporting.targets import unit_of
from stforecast.runs.store.record import Record
from stforecast.runs.use.predictor import Questions

BANDS = {0.5: (0.25, 0.75)}  # inside the forecast's own interval, with the levels that bound each
USUAL_SENSORS, MOST_SENSORS = 6, 24
FEWEST_READINGS = 12  # steps before the fan, which otherwise has two horizons of them
PANEL_INCHES, LONGEST_NAME, DPI = (5.2, 2.9), 26, 144


@dataclass(frozen=True, eq=False)
class FanCharts:
    table: pd.DataFrame  # as `predict` gives it, of all sensors and with their status
    series: Series  # the readings that it follows
    record: Record
    asked: Questions

    def write(self, sensors: Sequence[str], out: Path) -> str:
        """Without `sensors`, those that most need a look. Returns which were drawn."""
        if len(sensors) > MOST_SENSORS:
            raise InputError(
                f"--sensor: a picture holds {MOST_SENSORS} sensors, not {len(sensors)}. Draw them in turns."
            )
        places, which = (
            [self.record.sensors.index(each) for each in sensors or self.record.sensors[:USUAL_SENSORS]],
            "",
        )
        if not sensors and len(places) < len(self.record.sensors):
            places, which = self._notable()
        write_picture(self.figure(places, which), out, dpi=DPI)
        return which or counted(len(places), "sensor")

    def _column(self, name: str) -> np.ndarray:
        """`[step, sensor, target]`."""
        return self.table[name].to_numpy().reshape(-1, len(self.record.sensors), self.record.targets)

    @property
    def _limits(self) -> dict[str, float]:
        limits = {"below": self.asked.below, "above": self.asked.above}
        return {side: limit for side, limit in limits.items() if limit is not None}

    def _notable(self) -> tuple[list[int], str]:
        if self._limits:
            rank = np.max([self._column(f"p_{side}") for side in self._limits], (0, 1, 3))
            why = "likeliest to read " + " or ".join(
                f"{side} {limit:g}" for side, limit in self._limits.items()
            )
        else:
            rank = (np.ptp(self._column("forecast"), axis=0) / self.record.std[: self.record.targets]).max(1)
            why = "whose forecast changes most"
            if len(self._column("forecast")) == 1:
                rank, why = (
                    (self._column("upper") - self._column("lower"))[0, :, 0],
                    "with the widest interval",
                )
        places = np.argsort(-rank, kind="stable")[:USUAL_SENSORS].tolist()
        return places, f"the {USUAL_SENSORS} of {len(rank):,} sensors {why}"

    def figure(self, places: Sequence[int], which: str = "") -> Figure:
        """With several targets, a row for each sensor and a column for each target."""
        targets = self.record.targets
        columns = targets if targets > 1 else min(len(places), 2 if len(places) <= 8 else 3)
        rows = math.ceil(len(places) * targets / columns)
        size = max(columns * PANEL_INCHES[0], 7.5), rows * PANEL_INCHES[1] + 1
        figure = Figure(size, layout="constrained")
        labels = short_names([one_line(self.record.sensors[place]) for place in places], LONGEST_NAME)
        names = dict(zip(places, labels, strict=True))
        for at, (sensor, target) in enumerate((place, each) for place in places for each in range(targets)):
            self._draw(figure.add_subplot(rows, columns, at + 1), sensor, target, names[sensor])
        last, horizon = self.series.index[-1], len(self._column("forecast"))
        ahead = format_duration(horizon * self.record.freq_seconds)
        title = f"Forecast from {last:%a %Y-%m-%d %H:%M}, local time, up to {ahead} ahead"
        notes = [which] if which else []
        notes += ["trained on simulated data, not real traffic"] if self.record.simulated else []
        figure.suptitle("\n".join([title, *(each.capitalize() for each in notes)]), fontsize=12, color=INK)
        handles, labels = figure.axes[0].get_legend_handles_labels()
        legend = figure.legend(
            handles, labels, loc="outside lower center", ncols=4 * min(columns, 2), frameon=False
        )
        for depth, patch in enumerate(legend.get_patches(), 1):  # as dark as the bands are where they overlap
            patch.set_alpha(1 - (1 - BAND_ALPHA) ** depth)
        for text in figure.findobj(Text):
            text.set(parse_math=False, usetex=False)
        return figure

    def _draw(self, axes: Axes, sensor: int, target: int, name: str) -> None:
        def own(column: str) -> np.ndarray:
            return self._column(column)[:, sensor, target]

        forecast, record = own("forecast"), self.record
        readings = self.series.values[-max(2 * len(forecast), FEWEST_READINGS) :, sensor, target]
        times = self.series.timestamps(len(forecast))[-len(readings) - len(forecast) :].tz_localize(None)
        bands = {LEVEL: (own("lower"), own("upper"))}
        bands |= {
            level: (own(f"q{low}"), own(f"q{high}"))
            for level, (low, high) in BANDS.items()
            if f"q{low}" in self.table
        }
        style_axes(axes)
        ahead = draw_fan(axes, times, readings, forecast, bands)
        for at, level in enumerate(self.asked.levels):
            colour = COLOURS[2 + at % (len(COLOURS) - 2)]
            axes.plot(
                ahead, own(f"q{level}"), ".:", color=colour, markersize=3, label=f"{100 * level:g}% quantile"
            )
        chances = []
        for side, limit in self._limits.items():
            axes.axhline(limit, color=COLOURS[1], linestyle="--", linewidth=1, label=f"{side} {limit:g}")
            chances.append(f"{side} {limit:g}: up to {own(f'p_{side}').max():.0%} likely")
        axes.set_xlim(-0.5, len(times) - 0.5)
        quantity = "reading" if record.channels[target] == "value" else record.channels[target]
        parts = filter(None, [quantity, unit_of(record, target)])
        axes.set_ylabel("\n".join(one_line(shortened(each, LONGEST_NAME)) for each in parts))
        status = own("status")[0]
        title = name if status == "ok" else f"{name}\n({status})"
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold", color=INK)
        axes.set_title("\n".join(chances), loc="right", fontsize=9, color=COLOURS[1])
