"""Values that may be no readings at all: infinities, negative codes and zeros."""

import warnings
from collections.abc import Iterator
from typing import Literal

import numpy as np

from stforecast.data.batch import outages
from stforecast.data.series import ZeroReport
from stforecast.data.tables.readings import Readings, Request, chunks
from stforecast.errors import InputError, InputWarning
from stforecast.io.spelling import counted, shown

SAMPLE = 128  # sensors whose zeros are judged
LOW = 0.3  # of a sensor's mean: traffic this light could well fall to nothing
EVIDENCE = 10  # readings beside a zero that a verdict needs


def screen(readings: Readings, request: Request) -> None:
    """Refuse infinities, and warn of negative targets unless a run's limits are to judge them."""
    negative, example = 0, 0.0
    for rows in chunks(readings.values):
        part = readings.values[rows]
        if (infinite := np.isinf(part)).any():
            row, column, _ = (int(i) for i in np.unravel_index(infinite.argmax(), part.shape))
            raise InputError(
                f"{readings.where(rows.start + row)}: the reading of sensor "
                f"{shown(readings.sensor(rows.start + row, column))} is infinite or beyond 3e38. "
                "Correct it, or leave it empty if it is missing."
            )
        if (below := part[:, :, 0][part[:, :, 0] < 0]).size:
            negative, example = negative + below.size, float(below[0])
    if negative and not (request.run_freq and request.options.screen):
        warnings.warn(
            f"{readings.source}: found {counted(negative, 'negative reading')}, such as {example:g}. "
            "If that is a code for an outage, leave those cells empty.",
            InputWarning,
            2,
        )


def judge_zeros(readings: Readings, moments: np.ndarray) -> ZeroReport:
    """Real zeros are reached through light traffic. An outage drops to zero from any level."""
    target = readings.values[:, :, 0]
    per_column = sum(
        (np.count_nonzero(target[rows] == 0, axis=0) for rows in chunks(target)), np.zeros(1, int)
    )
    if not (count := int(per_column.sum())):
        return ZeroReport()
    levels = []
    for track in _tracks_with_zeros(readings, moments, per_column):
        zero, positive = track == 0, track > 0
        beside = positive & (np.r_[zero[1:], False] | np.r_[False, zero[:-1]])
        if beside.any():
            levels.extend(track[beside] / track[positive].mean(dtype=np.float64))
    look: Literal["outages", "real"] = "real" if levels and np.median(levels) < LOW else "outages"
    return ZeroReport(count, look if len(levels) >= EVIDENCE else "unclear")


def _tracks_with_zeros(
    readings: Readings, moments: np.ndarray, per_column: np.ndarray
) -> Iterator[np.ndarray]:
    target, codes = readings.values[:, :, 0], readings.codes
    sensors = np.flatnonzero(per_column) if codes is None else np.unique(codes[target[:, 0] == 0])
    sensors = sensors[:: -(-len(sensors) // SAMPLE)]
    if codes is None:
        order = np.argsort(moments, kind="stable")
        yield from (target[order, sensor] for sensor in sensors)
    else:
        rows = np.flatnonzero(np.isin(codes, sensors))
        rows = rows[np.lexsort((moments[rows], codes[rows]))]
        yield from np.split(target[rows, 0], np.flatnonzero(np.diff(codes[rows])) + 1)


def mask_zeros(values: np.ndarray, targets: int) -> None:
    """In place."""
    for rows in chunks(values):
        values[rows][outages(values[rows], targets)] = np.nan
