"""Which windows an update trains, validates and tests on, given the rows that the old run has seen."""

from typing import Any

import numpy as np
import pandas as pd

from stforecast.config import Config
from stforecast.data.derived import by_sensor
from stforecast.data.scaling import steps_per_day
from stforecast.data.series import Series
from stforecast.data.split import Split, cut, fewest_windows
from stforecast.errors import InputError
from stforecast.io.spelling import counted
from stforecast.runs.store.record import Record

HELD_OUT = 0.15  # of the new readings validate, and as many test
FEWEST_DAYS, MOST_DAYS = 3, 7  # that do either
RECENT_SHARE = 0.15  # of the training windows are from the new readings; with more, it forgets the seasons


def split_update(series: Series, was: Record, config: Config, newcomers: np.ndarray) -> tuple[Split, int]:
    """The latest windows test and validate. Also returns how many training windows count as recent."""
    window, horizon, purge = config.protocol.window, config.protocol.horizon, config.protocol.purge
    steps = len(series.index)
    count = steps - window - horizon + 1
    # The old run was fitted or calibrated on all before its own test, so no fair comparison can lie there.
    tested_from = _time_of(was, _split_of(was, config).test.start + window)
    unseen = count - max(_rows_before(series, tested_from) - window, 0)
    least = fewest_windows(horizon) + (horizon - 1) * (purge is True)
    if unseen < 3 * least:
        lacking = 3 * least - unseen + max((tested_from - _wall(series.index[-1])) // series.freq - 1, 0)
        raise InputError(
            f"{series.source}: too few of its readings are new to the run, which has learned from those "
            f"before {tested_from}. It ends at {_wall(series.index[-1])}, and needs "
            f"{counted(lacking, 'more row')}."
        )
    new = steps - _rows_before(series, _time_of(was, was.steps))
    day = max(steps_per_day(series.freq), 24)
    # A new sensor's readings must not all be held out, unless they are too few to learn from anyway.
    read = (~np.isnan(some) for some in by_sensor(series.values[..., 0], np.flatnonzero(newcomers)))
    ages = steps - np.array([first for some in read for first in some.argmax(1)[some.any(1)]], int)
    new = int(ages[ages >= 3 * FEWEST_DAYS * day].min(initial=new))
    held = max(min(round(np.clip(HELD_OUT * new, FEWEST_DAYS * day, MOST_DAYS * day)), unseen // 3), least)
    split = cut(steps, window, horizon, split_fractions(held, count), purge)
    if (lacking := fewest_windows(horizon) - split.train.stop) > 0:
        raise InputError(
            f"{series.source}: too short to split, by {counted(lacking, 'row')} or more. "
            "Give the earlier readings too."
        )
    return split, max(new, round(MOST_DAYS * day))


def split_fractions(held: int, windows: int) -> tuple[float, float]:
    """The shares that train and that test, where `held` windows test and as many validate."""
    return 1 - 2 * held / windows, held / windows


def rows_trained_on(series: Series, was: Record, config: Config) -> int:
    """How many of the first rows lie before the end of the old run's training."""
    return _rows_before(series, _time_of(was, _split_of(was, config).training_rows.stop))


def reaches_back(series: Series, time: str) -> bool:
    """Whether it begins at that time or earlier."""
    return _rows_before(series, time) > 0 or _wall(series.index[0]) == _wall(time)


def lessons(train: range, recent: int) -> np.ndarray:
    """The training windows to draw from, with the `recent` ones repeated."""
    latest = np.array(train[-recent:])
    repeats = max(round((RECENT_SHARE * len(train) / len(latest) - 1) / (1 - RECENT_SHARE)), 0)
    return np.concatenate([np.array(train), np.tile(latest, repeats)])


def _split_of(record: Record, config: Config) -> Split:
    protocol = config.protocol
    return cut(record.steps, protocol.window, protocol.horizon, record.fractions, protocol.purge)


def _time_of(record: Record, row: int) -> pd.Timestamp:
    return _wall(record.end) + (row - record.steps + 1) * record.freq


def _wall(time: Any) -> pd.Timestamp:
    return pd.Timestamp(time).tz_localize(None)


def _rows_before(series: Series, time: Any) -> int:
    return int((series.index.tz_localize(None) < _wall(time)).sum())
