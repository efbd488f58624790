"""A series screened for training, and what its run is to remember of the detectors."""

from dataclasses import replace
from typing import TypedDict

from stforecast.data.health.coverage import unseen_hours, untrained_sensors
from stforecast.data.health.faults import find_faults
from stforecast.data.health.findings import FaultSummary
from stforecast.data.health.flatlines import stuck_steps
from stforecast.data.health.limits import Limits, blank_impossible, fit_limits
from stforecast.data.series import Series
from stforecast.io.spelling import counted, listed


class Remembered(TypedDict):
    """Fields of a run's record."""

    limits: tuple[Limits, ...]
    untrained: tuple[str, ...]
    unseen_hours: tuple[int, ...]
    stuck_steps: int
    faults: tuple[FaultSummary, ...]


def screen_training(series: Series, rows: slice, screen: bool) -> tuple[Series, Remembered]:
    """All that can reach a forecast is learned from the training `rows`. Notes say what was done."""
    limits, faults = fit_limits(series, rows), FaultSummary.of_each(series, find_faults(series))
    if screen:
        series, _ = blank_impossible(series, limits)
    if untrained := untrained_sensors(series, rows):
        note = (
            f"{counted(len(untrained), 'sensor')} had next to no readings in the training period, up to "
            f"{series.index[rows][-1]}, and will be marked untrained: {listed(untrained)}."
        )
        series = replace(series, notes=(*series.notes, note))
    return series, Remembered(
        limits=limits,
        untrained=untrained,
        unseen_hours=unseen_hours(series, rows),
        stuck_steps=max(stuck_steps(series.values[rows, :, at], series.freq) for at in range(series.targets)),
        faults=faults,
    )
