"""A file of readings, played through the server as if it were live."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.series import Series
from stforecast.data.simulate import simulate
from stforecast.data.simulation import city
from stforecast.errors import InputError
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.use.new_readings import match
from stforecast.serving.database import StoreFailure
from stforecast.serving.live import Live, log
from stforecast.serving.sent import Sent

DEMO = "demo"


class Recording(NamedTuple):
    data: str  # as it was named
    series: Series


def read_recording(run: RunFolder, data: str) -> Recording:
    record = run.record
    source = _simulated(record.sensors) if data == DEMO and record.simulated else data
    return Recording(data, match(source, record, run.config.data, {}).series)


def start_replay(live: Live, recording: Recording, knows: bool) -> Iterator[None]:
    """Stores the readings that come before the first forecast. Each turn of the result sends one more step.

    Unless the server `knows` the inputs known ahead, it takes them from the recording's columns.
    """
    served = live.served
    data, series = recording
    first = _first_row(series, live)
    earlier = slice(max(first - live.history.time.scales.keep, 0), first)
    loaded = live.add(Sent.of_series(series, earlier, served))
    if live.present is None:
        why = loaded["rejected"][0]["reason"] if loaded["rejected"] else "its first rows are empty."
        raise InputError(f"{data}: it cannot be replayed: {why}")
    if served.config.data.known_columns and not knows:
        live.add_known(data)
    live.replay = "playing"
    return _play(live, series, first)


def _simulated(sensors: tuple[str, ...]) -> Series:
    return city.city_speeds() if sensors == city.SENSORS else simulate()[0]


def _first_row(series: Series, live: Live) -> int:
    """After what the store holds, and after what the model learned from, which would flatter its scores."""
    served, record = live.served, live.served.record
    steps = served.clock.position(series.index)
    start, end = served.clock.position(pd.DatetimeIndex([pd.Timestamp(record.start)]))[0], record.steps
    tested = int(np.searchsorted(steps, start + end * (1 - record.fractions[1])))
    stored = 0 if live.present is None else int(np.searchsorted(steps, live.present + 0.5))
    history = min(record.context.history_rows, len(steps) // 2)
    return max(served.window, history, tested if tested < len(steps) else 0, stored)


def _play(live: Live, series: Series, first: int) -> Iterator[None]:
    for row in range(first, len(series.index)):
        while not _stored(live, Sent.of_series(series, slice(row, row + 1), live.served)):
            yield
        yield
    live.replay = "ended"
    log.info("The replay has ended, at %s.", series.index[-1])


def _stored(live: Live, sent: Sent) -> bool:
    """A full disk holds the replay up, and does not end it. `/feed` names the cause."""
    try:
        live.add(sent)
    except StoreFailure:
        return False
    return True
