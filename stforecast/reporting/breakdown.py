"""Where a run's error falls: by sensor, by time of day, and by the state of the traffic."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from stforecast.evaluation.metrics import as_array
from stforecast.evaluation.scores import BreakdownScores
from stforecast.formatting import column_format
from stforecast.reporting.document import Block, Figures
from stforecast.reporting.figures import (
    BLANK,
    COLOURS,
    Figure,
    add_colour_bar,
    axis_label,
    draw_bars,
    draw_line,
    new_axes,
)
from stforecast.reporting.labels import in_unit, with_unit
from stforecast.reporting.long_lists import download, first_rows, named_sensors
from stforecast.reporting.odds import LOW
from stforecast.reporting.table import Cell, Number, ReportTable

LISTED = 10  # sensors in the table
MOST_BARS = 60
MOST_HINTS = 1000  # past this many sensors, the map is a bitmap and names none under the pointer
MOST_DOTS = 10_000  # past this many, the worst would cover all the others, so a dot stands for an area
AREAS = 80  # along the map's longer side
KM_PER_DEGREE = 111.2
FAULT_SHARES = "A fault comes with its share of the sensor's time, in all the readings and not only the test."


def breakdown_blocks(
    breakdown: BreakdownScores,
    sensors: Sequence[str],
    coordinates: np.ndarray | None,
    unit: str | None,
    speed: bool,
    faults: Mapping[str, str] | None = None,
) -> list[Block]:
    """`faults` has a few words on each faulty sensor."""
    errors = as_array(breakdown.sensor)
    order = np.argsort(-errors, kind="stable")  # worst first, and NaN last
    spec = column_format(float(np.nanmedian(errors)))
    cells = [Number(error, spec) for error in breakdown.sensor]
    hints = np.array([_hint(sensor, cell, unit) for sensor, cell in zip(sensors, cells, strict=True)], object)
    figures = [_ranked(errors[order], hints[order], unit), _by_hour(breakdown.hour, spec, unit)]
    if coordinates is not None and np.isfinite(coordinates).all(1).any():
        figures.insert(0, _map(errors[order], coordinates[order], hints[order], spec, unit))
    worst = order[0]
    unscored = [sensor for sensor, error in zip(sensors, breakdown.sensor, strict=True) if error is None]
    return [
        Figures(figures),
        _by_state(breakdown, spec, unit, speed),
        f"The worst sensor, with the largest error over the whole test, is {sensors[worst]}: "
        f"its MAE is {with_unit(str(cells[worst]), unit)}.",
        *_sensor_table([sensors[at] for at in order], [cells[at] for at in order], unit, faults),
        *named_sensors("With no reading in the test, and so no error", unscored, "unscored.csv"),
    ]


def _hint(name: str, error: Number, unit: str | None) -> str:
    return f"{name}: {with_unit(str(error), None if error.value is None else unit)}"


def _sensor_table(
    sensors: Sequence[str], errors: Sequence[Number], unit: str | None, faults: Mapping[str, str] | None
) -> list[Block]:
    """Its first rows, and all of it as a CSV."""
    marks = [(faults or {}).get(sensor, "") for sensor in sensors]
    rows: list[list[Cell]] = [[*row] for row in zip(sensors, errors, marks, strict=True)]
    faulty = [place for place, mark in enumerate(marks[:LISTED]) if mark]
    notes = [FAULT_SHARES] if faulty else ["None of them had a fault."] if faults else []
    title = in_unit("Sensors with the largest test error", unit)
    table = ReportTable(["sensor", "MAE", "faults"], rows, title, notes, highlighted=faulty)
    sheet = ReportTable(["sensor", "mae", "faults", "unit"], [[*row, unit or ""] for row in rows])
    if not faulty:
        table = table.with_columns([0, 1])
    if faults is None:  # an empty cell would say that the sensor was sound
        sheet = sheet.with_columns([0, 1, 3])
    return [first_rows(table, LISTED), download(sheet, "sensors.csv", "sensor")]


def _ranked(errors: np.ndarray, hints: np.ndarray, unit: str | None) -> Figure:
    scored = np.isfinite(errors)
    ranks = np.flatnonzero(scored) + 1
    axes = new_axes("sensors, from worst to best", axis_label("MAE", unit))
    if len(ranks) <= MOST_BARS:
        draw_bars(axes, ranks, errors[scored], list(hints[scored]))
    else:
        draw_line(axes, ranks, errors[scored], "", COLOURS[0])
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.set_ylim(0)
    caption = "" if scored.all() else f"Sensors with no observed target, and so no error: {sum(~scored):,}."
    return Figure("Error by sensor", axes, caption)


def _by_hour(by_hour: Sequence[float | None], spec: str, unit: str | None) -> Figure:
    axes = new_axes("local time of the target", axis_label("MAE", unit))
    hints = [
        _hint(f"{hour:02d}:00 to {hour + 1:02d}:00", Number(mae, spec), unit)
        for hour, mae in enumerate(by_hour)
    ]
    draw_bars(axes, np.arange(24) + 0.5, by_hour, hints)
    axes.set(xlim=(0, 24), xticks=range(0, 25, 6))
    axes.xaxis.set_major_formatter("{x:02.0f}:00")
    caption = "An hour without a bar has no observed target." if None in by_hour else ""
    return Figure("Error by time of day", axes, caption)


def _by_state(breakdown: BreakdownScores, spec: str, unit: str | None, speed: bool) -> ReportTable:
    share = 100 * (breakdown.congested_share or 0.0)
    return ReportTable(
        ["targets", "share %", "MAE"],
        [
            [
                "low (congestion)" if speed else "low",
                Number(share, ".1f"),
                Number(breakdown.congested, spec),
            ],
            [
                "others (free flow)" if speed else "others",
                Number(100 - share, ".1f"),
                Number(breakdown.free_flow, spec),
            ],
        ],
        in_unit("Test error at low readings and at the others", unit),
        [f"A target is low when it is {LOW}."],
    )


def _map(
    errors: np.ndarray, coordinates: np.ndarray, hints: np.ndarray, spec: str, unit: str | None
) -> Figure:
    placed = np.flatnonzero(np.isfinite(coordinates).all(1))[::-1]  # the worst come last, and so lie on top
    dots = pd.DataFrame(_kilometres(coordinates[placed]), columns=["east", "north"]).assign(
        mae=errors[placed]
    )
    crowded = len(placed) > MOST_DOTS
    if crowded:
        dots = _by_area(dots)
    # One broken sensor must not pale the rest.
    low, high = np.nanpercentile(dots.mae if crowded else errors, [2, 98])
    axes = new_axes("km east", "km north", height=330, grid=False)
    drawn = axes.scatter(
        dots.east,
        dots.north,
        s=np.clip(130**2 / len(placed), 3**2, 10**2),
        c=dots.mae,
        cmap="plasma_r",
        vmin=low,
        vmax=high,
        linewidths=0,
        plotnonfinite=True,
        rasterized=len(placed) > MOST_HINTS,
        urls=list(hints[placed[:MOST_HINTS]]),
    )
    drawn.set_cmap(drawn.cmap.with_extremes(bad=BLANK))
    add_colour_bar(axes, drawn, {mae: f"{mae:{spec}}" for mae in np.linspace(low, high, 3)})
    axes.set(aspect="equal", adjustable="datalim", facecolor="#f5f7f9")
    axes.apply_aspect()
    notes = [f"Colours show {in_unit('the MAE', unit)}, from its 2nd to its 98th percentile."]
    if crowded:
        notes.append("A dot is the mean of the sensors in a small area.")
    if dots.mae.isna().any():
        notes.append("Grey sensors have no observed target.")
    unplaced = len(errors) - len(placed)
    if unplaced:
        notes.append(f"Sensors with no location, not drawn: {unplaced:,}.")
    return Figure("Error on the map", axes, " ".join(notes))


def _by_area(dots: pd.DataFrame) -> pd.DataFrame:
    side = max(dots.east.max(), dots.north.max()) / AREAS or 1
    means = dots.groupby([dots.east // side, dots.north // side]).mean().reset_index(drop=True)
    return means.sort_values("mae", na_position="first")


def _kilometres(coordinates: np.ndarray) -> np.ndarray:
    """Latitude and longitude to km east and north of the network's edges, true to scale at its middle."""
    north, east = coordinates.astype(float).T
    east = (east - east[0] + 180) % 360  # a network may lie across the date line
    east *= math.cos(math.radians(north.mean()))
    return KM_PER_DEGREE * np.stack([east - east.min(), north - north.min()], 1)
