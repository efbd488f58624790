"""The detectors' health: a calendar of faults, as a picture or on a page."""

from pathlib import Path

import numpy as np
import pandas as pd

from stforecast.data.series import DAY, HOUR, Series
from stforecast.errors import InputError
from stforecast.faults.finder import FAULTS
from stforecast.faults.findings import FaultSummary, periods, spell_time
from stforecast.io.spelling import counted
from stforecast.io.writing import PICTURES
from stforecast.reporting.detectors import NOTHING, fault_blocks
from stforecast.reporting.document import (
    REPORT_FORMATS,
    Block,
    CsvDownload,
    Document,
    Figures,
    Section,
    write_document,
)
from stforecast.reporting.figures import COLOURS, INK, Figure, new_axes, short_names
from stforecast.reporting.paths import shown_paths
from stforecast.reporting.table import ReportTable, one_line

COLOUR_OF = dict(zip(FAULTS, (INK, COLOURS[0], COLOURS[4], COLOURS[3], COLOURS[2]), strict=True))
SOUND = "#f1f4f7"
MOST_SENSORS, MOST_CELLS, LONGEST_NAME = 50, 400, 22  # in the calendar


def check_ending(out: Path) -> None:
    if out.suffix.lower() not in (endings := [*PICTURES, *REPORT_FORMATS]):
        raise InputError(f"{out}: its ending names no format. End it in one of {', '.join(endings)}.")


def write_health(series: Series, faults: pd.DataFrame, out: Path) -> None:
    """The calendar as a picture, or a page with the calendar and the tables."""
    if out.suffix.lower() in PICTURES:
        _write_calendar(calendar(series, faults, width=820), out)
        return
    named = periods(series, faults)
    rows = [
        [row.sensor, row.fault, spell_time(row.start), spell_time(row.end), *row[5:]]
        for row in named.itertuples()
    ]
    sheet = ReportTable(list(named), rows, f"All {counted(len(rows), 'period')}")
    targets, zeros_missing = series.channels[: series.targets], series.zeros[0] == "missing"
    blocks: list[Block] = [
        Figures([calendar(series, faults, width=440)]),
        *fault_blocks(FaultSummary.of_each(series, faults), targets, zeros_missing),
        CsvDownload("faults.csv", sheet),
    ]
    lead = f"{counted(len(series.sensors), 'sensor')} in {series.source}."
    paths = shown_paths([series.source], str(Path.cwd()))
    write_document(
        Document("Detector health", lead, [], [Section("Faults", blocks)], sheet, paths=paths), out
    )


def calendar(series: Series, faults: pd.DataFrame, width: int) -> Figure:
    """A row for each sensor and a cell for each hour, day or week, in the colour of its longest fault."""
    from matplotlib.colors import to_rgb
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

    wall = series.index.tz_localize(None)
    start, cells = wall[0].floor("h"), {"an hour": HOUR, "a day": DAY, "a week": 7 * DAY}
    unit = next(
        (name for name, size in cells.items() if series.freq <= size > (wall[-1] - start) / MOST_CELLS),
        "a week",
    )
    start = start if unit == "an hour" else start.normalize()
    cell = ((wall - start) // cells[unit]).to_numpy()
    sensors = _longest_faulty(faults, len(series.sensors))
    shares = _shares(faults, sensors, cell)  # [fault, sensor, cell]
    colours = np.array([to_rgb(COLOUR_OF[fault]) for fault in FAULTS])[shares.argmax(0)]
    strength = np.where(shares.any(0), 0.25 + 0.75 * shares.sum(0).clip(max=1), 0)[..., None]

    axes = new_axes("", "", width, 70 + 17 * max(len(sensors), 3), grid=False)
    left, right = date2num([start, start + shares.shape[2] * cells[unit]])
    image = strength * colours + (1 - strength) * np.array(to_rgb(SOUND))
    axes.imshow(image, aspect="auto", interpolation="nearest", extent=(left, right, len(sensors) - 0.5, -0.5))
    axes.hlines(np.arange(1, len(sensors)) - 0.5, left, right, color="white", linewidth=1.5)
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=width // 70))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    names = short_names([one_line(series.sensors[sensor]) for sensor in sensors], LONGEST_NAME)
    axes.set_yticks(range(len(sensors)), names, parse_math=False)
    for fault in FAULTS:
        axes.plot([], [], color=COLOUR_OF[fault], linewidth=8, label=fault)
    caption = f"A cell is {unit}, and is paler where the fault fills less of it."
    if len(sensors) < len(series.sensors):
        caption += f" Of {len(series.sensors):,} sensors, these {len(sensors)} were faulty for longest."
    title = f"Faults from {wall[0]:%Y-%m-%d} to {wall[-1]:%Y-%m-%d}"
    return Figure(title, axes, caption if len(faults) else NOTHING)


def _longest_faulty(faults: pd.DataFrame, sensors: int) -> np.ndarray:
    """All sensors in their own order or, of many, those that were faulty for longest."""
    if sensors <= MOST_SENSORS:
        return np.arange(sensors)
    steps = np.bincount(faults["sensor"], faults["last"] - faults["first"] + 1, sensors)
    return np.argsort(-steps, kind="stable")[: np.clip(np.count_nonzero(steps), 10, MOST_SENSORS)]


def _shares(faults: pd.DataFrame, sensors: np.ndarray, cell: np.ndarray) -> np.ndarray:
    steps = np.bincount(cell).clip(min=1)
    shares = np.zeros((len(FAULTS), len(sensors), len(steps)))
    place = {sensor: row for row, sensor in enumerate(sensors)}
    for each in faults[faults["sensor"].isin(sensors)].itertuples():
        covered = np.bincount(cell[each.first : each.last + 1], minlength=len(steps))
        shares[FAULTS.index(each.fault), place[each.sensor]] += covered / steps
    shift = FAULTS.index("shift")  # it may span other faults, which then show
    shares[shift] -= np.clip(shares.sum(0) - 1, 0, shares[shift])
    return shares


def _write_calendar(drawn: Figure, out: Path) -> None:
    """With the title, the key and the caption that a page would set around it."""
    from stforecast.io.pictures import write_picture

    axes = drawn.axes
    axes.set_title(drawn.title, loc="left", pad=10)
    axes.set_xlabel(drawn.caption, labelpad=10, loc="left")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=len(FAULTS), frameon=False, handlelength=0.8)
    axes.figure.set_frameon(True)
    write_picture(axes.figure, out, dpi=144, bbox_inches="tight")  # type: ignore[arg-type]
