"""Values that may be no readings at all: infinities, negative codes and zeros."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import numpy as np

from stforecast.data.batch import outages
from stforecast.data.series import ZeroReport
from stforecast.data.tables.readings import Readings, Request, chunks
from stforecast.errors import InputError, warn
from stforecast.io.spelling import counted, shown

SAMPLE = 128  # sensors whose zeros are judged
LOW = 0.3  # of a sensor's mean: traffic this light could well fall to nothing
EVIDENCE = 10  # readings beside a zero that a verdict needs


def screen(pieces: Iterable[Readings], request: Request) -> np.ndarray:
    """Refuse infinities, and warn of negative targets unless a run's limits are to judge them.

    Returns the sensors that read zero at some time.
    """
    negative, example, zeroed = 0, 0.0, np.empty(0, int)
    for readings in pieces:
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
                negative, example = negative + below.size, example or float(below[0])
            zero, codes = part[:, :, 0] == 0, readings.codes
            zeroed = np.union1d(
                zeroed, np.flatnonzero(zero.any(0)) if codes is None else codes[rows][zero[:, 0]]
            )
    if negative and not (request.run_freq and request.options.screen):
        warn(
            f"{readings.source}: found {counted(negative, 'negative reading')}, such as {example:g}. "
            "If that is a code for an outage, leave those cells empty."
        )
    return zeroed


class Zeros:
    """Real zeros are reached through light traffic. An outage drops to zero from any level."""

    def __init__(self, zeroed: np.ndarray) -> None:
        self.sensors = zeroed[:: -(-len(zeroed) // SAMPLE) or 1]
        self.tracks: dict[int, list[np.ndarray]] = defaultdict(list)
        self.count = 0

    def add(self, readings: Readings, moments: np.ndarray) -> None:
        """Rows that are all later than those before."""
        if not len(self.sensors):
            return
        target, codes = readings.values[:, :, 0], readings.codes
        self.count += sum(int(np.count_nonzero(target[rows] == 0)) for rows in chunks(target))
        if codes is None:
            order = np.argsort(moments, kind="stable")
            tracks = [target[order, sensor] for sensor in self.sensors]
        else:
            rows = np.flatnonzero(np.isin(codes, self.sensors))
            rows = rows[np.lexsort((moments[rows], codes[rows]))]
            tracks = np.split(target[rows, 0], codes[rows].searchsorted(self.sensors[1:]))
        for sensor, track in enumerate(tracks):
            self.tracks[sensor].append(track)

    def report(self) -> ZeroReport:
        if not self.count:
            return ZeroReport()
        found = [np.empty(0)]
        for track in map(np.concatenate, self.tracks.values()):
            zero, positive = track == 0, track > 0
            beside = positive & (np.r_[zero[1:], False] | np.r_[False, zero[:-1]])
            if beside.any():
                found.append(track[beside] / track[positive].mean(dtype=np.float64))
        if len(levels := np.concatenate(found)) < EVIDENCE:
            return ZeroReport(self.count, "unclear")
        look: Literal["outages", "real"] = "real" if np.median(levels) < LOW else "outages"
        return ZeroReport(self.count, look)


def mask_zeros(values: np.ndarray, targets: int) -> None:
    """In place."""
    for rows in chunks(values):
        values[rows][outages(values[rows], targets)] = np.nan
