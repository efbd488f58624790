"""Where a run's error falls: by sensor, by time of day, and by the state of the traffic."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stforecast.evaluation.breakdown import CONGESTED_BELOW, FREE_FLOW_PERCENTILE
from stforecast.reporting import svg
from stforecast.reporting.document import Block, Download, Figure, Figures
from stforecast.reporting.svg import Axes, round_ticks, tag
from stforecast.reporting.table import Cell, Number, Table, form_for

LISTED = 10  # sensors in the table
MOST_BARS = 60
MOST_HINTS = 1000  # past this many sensors, the map names none under the pointer
MOST_POINTS = 400  # on the ranked curve
SHADES = 24
KM_PER_DEGREE = 111.2
MAP_HEIGHT, MARGIN = 270, 14


def breakdown_blocks(
    breakdown: Mapping[str, Any], sensors: Sequence[str], coordinates: np.ndarray | None, data: str
) -> list[Block]:
    errors = np.array(breakdown["sensor"], float).reshape(len(sensors))
    order = np.argsort(-errors, kind="stable")  # worst first, and NaN last
    form = form_for(float(np.nanmedian(errors)))
    figures = [_ranked(errors, order, sensors, form), _by_hour(breakdown["hour"], form)]
    if coordinates is not None and np.isfinite(coordinates).all(1).any():
        figures.insert(0, _map(errors, coordinates, sensors, form))
    rows: list[list[Cell]] = [[sensors[at], Number(breakdown["sensor"][at], form)] for at in order]
    title = "Sensors with the largest test error"
    return [
        Figures(figures),
        _by_state(breakdown, form, data),
        Table(["sensor", "MAE"], rows[:LISTED], f"{title} on {data}"),
        Download("sensors.csv", Table(["sensor", "mae"], rows, f"All {len(rows):,} sensors")),
    ]


def _ranked(errors: np.ndarray, order: np.ndarray, sensors: Sequence[str], form: str) -> Figure:
    scored = order[: np.isfinite(errors).sum()]
    ticks = [(1.0, "1"), *round_ticks(0, len(scored), whole=True)[1:]]
    axes = Axes((0.5, len(scored) + 0.5), np.append(errors, 0), ticks, "sensors, from worst to best", "MAE")
    if len(scored) <= MOST_BARS:
        for rank, at in enumerate(scored, 1):
            axes.bar(rank - 0.4, rank + 0.4, errors[at], f"{sensors[at]}: {errors[at]:{form}}")
    else:
        ranks = np.unique(np.linspace(0, len(scored) - 1, MOST_POINTS).astype(int))
        axes.line(ranks + 1, errors[scored[ranks]], svg.COLOURS[0])
    unscored = len(errors) - len(scored)
    caption = f"Sensors with no observed target, and so no error: {unscored:,}." if unscored else ""
    return Figure("Error by sensor", axes.svg(), caption)


def _by_hour(by_hour: Sequence[float | None], form: str) -> Figure:
    ticks = [(hour, f"{hour:02d}:00") for hour in range(0, 25, 6)]
    axes = Axes((0, 24), np.array([*by_hour, 0], float), ticks, "local time of the target", "MAE")
    for hour, error in enumerate(by_hour):
        if error is not None:
            axes.bar(hour + 0.1, hour + 0.9, error, f"{hour:02d}:00 to {hour + 1:02d}:00: {error:{form}}")
    caption = "An hour without a bar has no observed target." if None in by_hour else ""
    return Figure("Error by time of day", axes.svg(), caption)


def _by_state(breakdown: Mapping[str, Any], form: str, data: str) -> Table:
    share = 100 * breakdown["congested_share"]
    return Table(
        ["targets", "share %", "MAE"],
        [
            ["low (congestion)", Number(share, ".1f"), Number(breakdown["congested"], form)],
            ["others (free flow)", Number(100 - share, ".1f"), Number(breakdown["free_flow"], form)],
        ],
        f"Test error at low readings and at the others, on {data}",
        [
            f"A target is low when it is under {CONGESTED_BELOW:.0%} of its sensor's "
            f"{FREE_FLOW_PERCENTILE}th percentile in training. That is congestion only if the readings are "
            "speeds: a low count or occupancy is a quiet road."
        ],
    )


def _map(errors: np.ndarray, coordinates: np.ndarray, sensors: Sequence[str], form: str) -> Figure:
    placed = np.flatnonzero(np.isfinite(coordinates).all(1))
    points, scale = _project(coordinates[placed])
    low, high = np.nanpercentile(errors, [2, 98])  # so that one broken sensor does not pale the rest
    levels = np.nan_to_num(((errors[placed] - low) / (high - low or 1)).clip(0, 1) * SHADES, nan=-1).round()
    size = float(np.clip(130 / math.sqrt(len(placed)), 3, 11))
    parts = [tag("rect", width=svg.WIDTH, height=MAP_HEIGHT, rx=4, fill="#f5f7f9")]
    for level in np.unique(levels):  # the worst lie on top
        colour = svg.BLANK if level < 0 else svg.shade(level / SHADES, svg.RISING)
        members = zip(placed[levels == level], points[levels == level], strict=True)
        if len(placed) > MOST_HINTS:
            dots = "".join(f"M{x:.1f} {y:.1f}h0" for _, (x, y) in members)
            parts.append(tag("path", d=dots, stroke=colour, stroke_width=size, stroke_linecap="round"))
            continue
        for at, (x, y) in members:
            hint = tag("title", f"{sensors[at]}: {Number(None if level < 0 else errors[at], form)}")
            parts.append(tag("circle", hint, cx=x, cy=y, r=size / 2, fill=colour))
    km, label = round_ticks(0, 50 / scale, most=1)[1]
    labels = [f"{value:{form}}" for value in (low, (low + high) / 2, high)]
    parts += [
        svg.rule(4, MAP_HEIGHT + 15, 4 + km * scale, MAP_HEIGHT + 15, svg.INK, 2),
        svg.text(f"{label} km", 4, MAP_HEIGHT + 34, "start"),
        svg.text("MAE", 208, MAP_HEIGHT + 19, "end"),
        svg.colour_bar(svg.RISING, labels, 216, MAP_HEIGHT + 10, 200),
    ]
    notes = ["North is up. Colours run from the 2nd to the 98th percentile."]
    if (levels < 0).any():
        notes.append("Grey sensors have no observed target.")
    if unplaced := len(errors) - len(placed):
        notes.append(f"Sensors with no location, not drawn: {unplaced:,}.")
    return Figure(
        "Error on the map", svg.picture("Map of the error", MAP_HEIGHT + 40, parts), " ".join(notes)
    )


def _project(coordinates: np.ndarray) -> tuple[np.ndarray, float]:
    """Latitude and longitude to the picture's x and y, true to scale at the middle, and its units per km."""
    north, east = coordinates.astype(float).T
    east = (east - east[0] + 180) % 360  # a network may lie across the date line
    km = KM_PER_DEGREE * np.stack([east * math.cos(math.radians(north.mean())), -north], 1)
    frame = np.array([svg.WIDTH, MAP_HEIGHT])
    scale = float(((frame - 2 * MARGIN) / np.maximum(np.ptp(km, axis=0), 0.1)).min())
    return frame / 2 + scale * (km - (km.min(0) + km.max(0)) / 2), scale
