"""Cutting history into the folds of a backtest."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stforecast.data.intervals import parse_interval, spell_interval
from stforecast.data.series import Series
from stforecast.errors import InputError, warn
from stforecast.io.spelling import shown


class Fold(NamedTuple):
    start: pd.Timestamp
    end: pd.Timestamp  # the next fold's start
    rows: range

    @property
    def name(self) -> str:
        return f"{self.start:%Y-%m-%dT%H%M%S}".removesuffix("T000000")


def cut_folds(series: Series, first: Any, last: Any, every: Any, horizon: int) -> list[Fold]:
    """By the road's clock. A fold that holds no whole forecast, or no reading, is left out."""
    length = every if isinstance(every, pd.Timedelta) else parse_interval("--every", str(every))
    if length is None or length < horizon * series.freq:
        raise InputError(
            f"--every {every}: a fold of {spell_interval(length or pd.Timedelta(0))} cannot hold a whole "
            f"forecast. Give at least {spell_interval(horizon * series.freq)}; for a month, give 30d."
        )
    # The hour that repeats when the clocks go back must not turn time back.
    wall = pd.DatetimeIndex(np.maximum.accumulate(series.index.tz_localize(None).to_numpy()))
    begin, finish = _on_the_clock("--first", first, series), wall[-1] + series.freq
    if not wall[0] < begin <= wall[-1]:
        raise InputError(
            f"--first {first}: {series.source} runs from {wall[0]} to {wall[-1]}. "
            "Give a time between them, with enough readings before it to train on."
        )
    if last is not None:
        finish = min(_on_the_clock("--until", last, series), finish)
    folds = []
    for start in pd.date_range(begin, finish, freq=length):
        end = min(start + length, finish)
        rows = range(*wall.searchsorted([start, end]))
        if len(rows) < horizon:
            continue
        if np.isnan(series.values[rows.start : rows.stop, :, : series.targets]).all((0, 1)).any():
            warn(f"{series.source}: it has no reading from {start} to {end}, so that fold is left out.")
        else:
            start, end = (each.tz_localize(series.index.tz, True, "shift_forward") for each in (start, end))
            folds.append(Fold(start, end, rows))
    if not folds:
        raise InputError(
            f"{series.source}: it has too few readings from {begin} to {finish} for one forecast. "
            "Give an earlier --first" + ("." if last is None else ", or a later --until.")
        )
    return folds


def _on_the_clock(flag: str, given: Any, series: Series) -> pd.Timestamp:
    try:
        time = pd.to_datetime(str(given), format="ISO8601")
    except ValueError:
        time = pd.NaT
    if pd.isna(time):
        raise InputError(f"{flag} {shown(given)}: not a time. Write it as 2024-03-01 or 2024-03-01T06:00.")
    return (time.tz_convert(series.index.tz) if time.tz and series.index.tz else time).tz_localize(None)


def before(series: Series, row: int) -> Series:
    return replace(series, values=series.values[:row], index=series.index[:row], notes=())
