"""What a forecast rests on besides its window: the history, the holidays and the inputs known ahead."""

import math
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stforecast.config import Config
from stforecast.data.history import choose_lags, days_in
from stforecast.data.options import ReadOptions
from stforecast.data.scaling import steps_per_day
from stforecast.data.series import DAY, Series
from stforecast.data.week import WEEKEND
from stforecast.data.windows import Windows, rows_heard
from stforecast.errors import InputError, warn
from stforecast.io.spelling import listed
from stforecast.models.lookup import find_model
from stforecast.models.pretrained.almanac import rows_back
from stforecast.reading.holidays import find_holidays, tell_of_subdivisions, weekend_of
from stforecast.reading.known import Known, read_known
from stforecast.runs.store.provenance import known_hash
from stforecast.runs.store.record import Context, KnownInputs, Record
from stforecast.runs.use.forecaster import history_plan

YEARLY_FROM = 730 * DAY  # of training: a season needs another year to be compared with
ENOUGH_DAYS, RECENT_DAYS = 2, 28  # of readings, among the latest so many
TAIL = 0.1  # percent of a known input's training values, at each end, that are drawn in to the rest


class UncoveredHorizon(InputError):
    """The inputs known ahead end too soon. How to give more depends on where they came from."""

    def __init__(self, lacking: str, first: pd.Timestamp, last: pd.Timestamp) -> None:
        super().__init__(lacking, first, last)
        self.lacking, self.first, self.last = lacking, first, last

    def __str__(self) -> str:
        return self.advising("Give --known")

    def advising(self, how_to_give: str) -> str:
        return (
            f"The inputs known ahead do not cover the horizon: {self.lacking}. "
            f"{how_to_give} a table with evenly spaced rows from {self.first} to {self.last}."
        )


class Fitted(NamedTuple):
    context: Context
    known: np.ndarray | None  # [time, sensor or 1, feature]


def fit_context(series: Series, rows: slice, data: Any, known: Any, config: Config) -> Fitted:
    """From the training `rows`. `known` is a table of its own, and the series was read from `data`."""
    asked, columns = config.context, config.data.known_columns
    model = find_model(config.model.name)
    if not model.reads_context:
        given = {
            "--history": asked.history.lower() not in ("auto", "none"),
            "--holidays": asked.holidays,
            "--known": known is not None,
            "--known-columns": columns,
        }
        if flags := [flag for flag, value in given.items() if value]:
            raise InputError(
                f"{flags[0]} has no effect on {config.model.name}. Leave it out, or leave out --model."
            )
        return Fitted(Context(), None)
    if columns and known is not None:
        raise InputError(
            "Give --known or --known-columns, not both. Put all the inputs in one of the tables."
        )

    seen = series.index[rows]
    holidays = None
    if asked.holidays is not None:
        first, last = series.index[0].date(), series.index[-1].date()
        holidays = find_holidays(asked.holidays, first, last, config.data)
        tell_of_subdivisions(asked.holidays, first, last)
        days = (day for each in holidays.values() for day in each)
        if not model.is_pretrained and not any(seen[0].date() <= day <= seen[-1].date() for day in days):
            warn(f"No holiday of {asked.holidays} falls in training, so the model takes each for a day off.")
    inputs = values = None
    if columns or known is not None:
        table = read_known(data if columns else known, series.sensors, config.data, columns)
        values = table.at(series.index)
        inputs = _fit_known(table, values, rows, series)
    lags: tuple[int, ...] = ()
    like_days = 0
    if model.is_pretrained:
        like_days = like_days_rows(asked.history, series, config.protocol.window)
    else:
        lags = choose_lags(asked.history, series.freq, config.protocol.horizon, len(seen))
    context = Context(
        lags=lags,
        like_days=like_days,
        holidays=holidays,
        weekend=weekend_in(series, rows, config),
        yearly=seen[-1] - seen[0] >= YEARLY_FROM,
        known=inputs,
    )
    return Fitted(context, values)


def like_days_rows(history: str, series: Series, window: int) -> int:
    """How far back the pretrained model reads: as far as it can, but no further than `series` goes."""
    history, day = history.strip().lower(), steps_per_day(series.freq)
    if history == "none":
        return window
    days = math.ceil(len(series.index) / day) if history == "auto" else days_in(history)
    return min(round(days * day), rows_back(day))


def weekend_in(series: Series, rows: slice, config: Config) -> tuple[int, ...]:
    """That of the holidays' country, as it was at the end of the training `rows`."""
    place = config.context.holidays
    return WEEKEND if place is None else weekend_of(place, series.index[rows][-1].date())


def _fit_known(table: Known, values: np.ndarray, rows: slice, series: Series) -> KnownInputs:
    seen = values[rows].reshape(-1, values.shape[2])
    if (empty := np.isnan(seen).all(0)).any():
        raise InputError(
            f"{table.source}: {listed(np.array(table.columns.features)[empty].tolist())} has no value from "
            f"{series.index[rows][0]} to {series.index[rows][-1]}, when the model trains. Cover that period."
        )
    for note in table.notes:
        if note not in series.notes:
            warn(f"{table.source}: {note}")
    warn_of_gaps(table.source, values, series)
    low, high = np.nanpercentile(seen, [TAIL, 100 - TAIL], axis=0)
    rare = low == high  # such as an event on one day in a thousand
    low, high = np.where(rare, np.nanmin(seen, 0), low), np.where(rare, np.nanmax(seen, 0), high)
    clipped = seen.clip(low, high).astype(np.float64)
    std = np.nanstd(clipped, 0)
    return KnownInputs(
        columns=table.columns,
        sensors=values.shape[1],
        hash=known_hash(values),
        low=low.tolist(),
        high=high.tolist(),
        mean=np.nanmean(clipped, 0).tolist(),
        std=np.where(std > 0, std, 1).tolist(),
    )


def warn_of_gaps(source: str, values: np.ndarray, series: Series, since: int = 0) -> None:
    read = rows_heard(series.values[..., 0])
    read[:since] = False
    if (gaps := np.isnan(values[: len(read)]).all((1, 2)) & read).any():
        warn(
            f"{source}: it has no inputs for {gaps.sum():,} of the {read.sum():,} steps that have readings, "
            f"first at {series.index[gaps.argmax()]}. They take their mean there."
        )


def windows_of(series: Series, record: Record, config: Config, known: np.ndarray | None) -> Windows:
    protocol, context = config.protocol, record.context
    return Windows(
        series,
        protocol.window,
        protocol.horizon,
        history_plan(config, record),
        known,
        dated=context.holidays is not None or config.model.foreign,
    )


def known_like(
    record: Record, options: ReadOptions, index: pd.DatetimeIndex, data: Any, known: Any
) -> np.ndarray | None:
    """The run's known inputs at `index`: from the table `known`, and else from the columns of `data`."""
    if (inputs := record.context.known) is None:
        if known is not None:
            raise InputError("The run was trained without inputs known ahead. Leave out --known.")
        return None
    names = inputs.columns.names
    if known is None and not options.known_columns:
        raise InputError(
            f"The run was trained with {listed(names)} known ahead. Give their table with --known."
        )
    if index.tz is None and options.timezone is None:  # bare readings are on the clock of training
        options = options.model_copy(update={"timezone": record.timezone})
    values = np.full((len(index), inputs.sensors, len(inputs.mean)), np.nan, np.float32)
    for source, columns in (known, ()), (data if options.known_columns else None, names):
        if source is None or not np.isnan(values).any():
            continue
        try:
            table = read_known(source, record.sensors, options, columns, inputs.columns)
        except InputError:
            if columns and known is not None:  # the readings need not repeat what --known gives
                break
            raise
        if table.sensors > inputs.sensors:
            raise InputError(
                f"{table.source}: it has a row for each sensor, and in training all shared the inputs. "
                "Give one row for each time."
            )
        values = np.where(np.isnan(values), table.at(index), values)
    return values


def check_known(known: np.ndarray, times: pd.DatetimeIndex, horizon: int, record: Record) -> None:
    """`known` is `[step, sensor or 1, feature]` at the `times` of the window and its horizon."""
    inputs = record.context.known
    assert inputs is not None
    features, lacking = inputs.columns.features, np.isnan(known)

    def names(chosen: np.ndarray) -> str:
        return listed(
            list(dict.fromkeys(features[place].partition("=")[0] for place in np.flatnonzero(chosen)))
        )

    if (absent := lacking[-horizon:].all(1)).any():
        step = absent.any(1).argmax()
        gap = f"{names(absent[step])} has no value for {times[step - horizon]}"
        raise UncoveredHorizon(gap, times[0], times[-1])
    if lacking[-horizon:].any():
        sensors = np.array(record.sensors)[lacking[-horizon:].any((0, 2))].tolist()
        warn(f"The inputs known ahead lack steps ahead for {listed(sensors, 5)}. They take their mean.")
    if (past := lacking[:-horizon].mean((0, 1)) > 0.5).any():
        warn(
            f"{names(past)} has few values from {times[0]} to {times[-horizon - 1]}, and takes its mean "
            "there. The model reads that recent past too, so let the table of known inputs cover it."
        )
    low, high = np.array([inputs.low, inputs.high])
    far = (known[-horizon:] < 2 * low - high) | (known[-horizon:] > 2 * high - low)
    if far.any():
        warn(f"{names(far.any((0, 1)))} lies far outside its range in training. Check its unit.")


def warn_of_short_context(series: Series, record: Record, config: Config) -> None:
    """For a forecast from the end of `series`."""
    context, rows = record.context, len(series.index)
    wanted, day = context.history_rows, DAY / record.freq
    if context.like_days:  # the pretrained model has learned to do with less
        heard = rows_heard(series.values[-min(wanted, round(RECENT_DAYS * day)) :, :, 0]).sum()
        if heard < min(ENOUGH_DAYS * day, wanted / 2):
            warn(
                f"{series.source}: it has under {ENOUGH_DAYS} days of recent readings, so the model hardly "
                "knows the daily pattern. The forecast is less accurate, above all hours ahead."
            )
    elif rows < wanted:
        warn(
            f"{series.source}: it spans {rows / day:.3g} days, and the run reads {wanted / day:.3g} days of "
            "history. The forecast does without the rest, and is less accurate."
        )
    if context.holidays:
        last: date = max(days[-1] for days in context.holidays.values())
        if (end := series.index[-1] + config.protocol.horizon * record.freq).year > last.year:
            warn(
                f"The holidays end on {last}, so none is known in {end.year}. Give --holidays a longer list."
            )
