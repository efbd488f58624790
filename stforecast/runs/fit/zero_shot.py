"""The pretrained model made ready for some readings, with no training and no run folder."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from stforecast.config import Config
from stforecast.data.batch import LEVELS, Batch
from stforecast.data.scaling import steps_per_day
from stforecast.data.series import Series
from stforecast.data.windows import Windows, rows_heard
from stforecast.errors import InputError, warn
from stforecast.evaluation.calibration import Calibration
from stforecast.faults.screen import Screen
from stforecast.faults.training import Remembered
from stforecast.io.limits import check_memory
from stforecast.io.spelling import counted, listed
from stforecast.models.forecaster import Forecaster
from stforecast.models.odds import FRESH, Stretched
from stforecast.models.pretrained.almanac import blocks_in, rows_back
from stforecast.models.pretrained.limits import check_covered
from stforecast.reading.graphs.read import graph_for
from stforecast.reading.read import read_series
from stforecast.reading.time.feed import UnknownFeed, parse_at
from stforecast.runs.fit.description import record_of
from stforecast.runs.store.record import Source
from stforecast.runs.use.context import fit_context, windows_of
from stforecast.runs.use.forecaster import build_forecaster, show_training_rows
from stforecast.runs.use.loaded import ReadyModel
from stforecast.runs.use.scorer import forecast

HABIT_SHARE = 0.7  # of the rows
BYTES_A_BLOCK = 20_000  # for one sensor: its history, in a few copies
# Intervals are tried on forecasts from the readings' own past.
TRIED_BLOCKS = 2500  # of window by sensor by block, as far as these two allow
FEWEST_TRIED, MOST_TRIED = 3, 100  # windows
TRIED_STEPS = 2016  # the latest so many
HALF_TRUSTED = 6  # windows; one moment's sensors are all calm or all surprising together
GOLDEN = (5**0.5 - 1) / 2  # steps of this share spread over any period, and meet all hours of the day


class ZeroShot(NamedTuple):
    model: ReadyModel
    series: Series  # as read, and no further back than the model reads


def prepare_zero_shot(data: Any, graph: Any, config: Config, at: Any) -> ZeroShot:
    """Rows after `at` are dropped before anything is learned from the readings."""
    _refuse_covariates(config)
    series = latest_readings(data, config, at)
    roads = graph_for(data, graph, series.sensors, config.graph)
    for note in roads.notes if roads else ():
        warn(note)
    # What is usual for a detector is learned without the latest rows, in which it may have frozen.
    screen = Screen.fit(series, habits=slice(math.ceil(HABIT_SHARE * len(series.index))))
    screened = screen.apply(series).series if config.data.screen else series
    if np.isnan(screened.values).all():
        raise InputError(
            f"{series.source}: it holds no reading to forecast from. Check the file and its flags."
        )
    every_row = slice(0, len(series.index))
    health = Remembered(
        limits=screen.limits, untrained=(), unseen_hours=(), stuck_steps=screen.flat.stuck_steps, faults=()
    )
    context = fit_context(screened, every_row, data, None, config).context
    if config.context.history.strip().lower() == "auto":  # `at` may lie days after the last row
        context = context.model_copy(update={"like_days": rows_back(steps_per_day(series.freq))})
    source = Source(name=series.source, hash="")
    record = record_of(
        screened, every_row, config, context, health, data=source, graph=None, fractions=(1, 0)
    )

    forecaster = build_forecaster(config, record, None if roads is None else roads.adjacency, None, None)
    forecaster.model.load_pretrained()
    whole = Batch.of(_for_each_sensors_range(screened, series)[None], screened.calendar()[None])
    show_training_rows(forecaster, lambda: iter([whole]))
    forecaster.odds = _calibrated(forecaster, windows_of(screened, record, config, None))
    return ZeroShot(ReadyModel(record, config, screen, forecaster), series)


def _refuse_covariates(config: Config) -> None:
    given = {
        "--known": config.context.known,
        "--known-columns": config.data.known_columns,
        "--input-columns": config.data.input_columns,
    }
    for flag, value in given.items():
        if value:
            raise InputError(
                f"{flag}: the pretrained model has to learn what such inputs mean. "
                "Leave it out, or use `stforecast train --model pretrained`."
            )


def latest_readings(data: Any, config: Config, at: Any) -> Series:
    """Up to `at`, and as far back as the model reads."""

    def reach(freq: pd.Timedelta) -> int:
        return rows_back(steps_per_day(freq))

    feed = UnknownFeed(None if at is None else parse_at(at), reach)
    series = read_series(data, config.data, feed=feed, unit=config.context.unit)
    check_covered(series.source, series.freq, config.protocol.horizon)
    blocks = len(series.sensors) * series.targets * blocks_in(config.protocol.horizon)
    check_memory(
        BYTES_A_BLOCK * blocks,
        "A forecast so far ahead for so many sensors",
        "Lower --horizon, or give --resample.",
    )
    window = config.protocol.window
    if at is None:
        series = _without_empty_end(series, window)
    if len(series.index) < window:
        raise InputError(
            f"{series.source}: it spans {counted(len(series.index), 'row')}{' up to --at' if at else ''}, "
            f"and a forecast needs {window}. Give at least that many; a missing reading may be left empty."
        )
    return _rows_of(series, slice(-reach(series.freq), None))


def _without_empty_end(series: Series, window: int) -> Series:
    """A sheet may be dated far ahead of its readings. A few empty rows are rather a late feed."""
    heard = np.flatnonzero(rows_heard(series.values[..., 0]))
    empty = len(series.index) - 1 - heard[-1] if len(heard) else 0
    if empty < window:
        return series
    warn(
        f"{series.source}: its last {empty:,} rows are empty, so the forecast follows its last reading, at "
        f"{series.index[heard[-1]]}. For a later time, give --at."
    )
    return _rows_of(series, slice(-empty))


def _rows_of(series: Series, rows: slice) -> Series:
    return replace(series, values=series.values[rows], index=series.index[rows])


def _for_each_sensors_range(screened: Series, series: Series) -> np.ndarray:
    """The sound readings. A sensor that has none is known by what it sent, such as only zeros."""
    unsound = np.isnan(screened.values).all(0)
    unread = np.isnan(series.values[..., 0]).all(0)
    if unread.any():
        names = np.array(series.sensors)[unread].tolist()
        warn(
            f"{series.source}: {listed(names, 5)} had no reading at all, so the forecast there is only "
            "the range of the other sensors."
        )
    return np.where(unsound, series.values, screened.values) if unsound.any() else screened.values


def _calibrated(forecaster: Forecaster, windows: Windows) -> Stretched:
    """The fewer forecasts can be tried, the nearer the intervals stay to the model's own."""
    task = forecaster.model.task
    factors = np.ones((task.targets, len(LEVELS)), np.float32)
    starts = _tried_windows(windows)
    calibrations = [Calibration() for _ in factors]
    for some in windows.in_order(range(len(starts))):
        batch = windows[starts[some]]
        assert batch.targets is not None
        predicted = forecast(forecaster, batch)
        # The late and the silent have wide intervals of their own.
        situations = np.where(np.isnan(batch.readings[:, -1]), -1, FRESH)
        for target, calibration in enumerate(calibrations):
            calibration.add(
                predicted.of_target(target), batch.targets[..., target], situations[..., target], 1
            )
    separate = min(len(starts), len(windows) / task.horizon) if len(starts) else 0
    for target, calibration in enumerate(calibrations):
        found = calibration.factors(FRESH, LEVELS)
        if found is not None:
            factors[target] = found.clip(1 / 2, 2) ** (separate / (separate + HALF_TRUSTED))
    return Stretched(torch.from_numpy(factors))


def _tried_windows(windows: Windows) -> np.ndarray:
    """From the later half of the readings, where a forecast has nearly as much history as today's."""
    available = min(len(windows.series.index) - windows.window - windows.horizon + 1, TRIED_STEPS * 2) // 2
    if available < 1:
        return np.empty(0, int)
    blocks = len(windows.series.sensors) * blocks_in(windows.horizon)
    count = np.clip(TRIED_BLOCKS // blocks, FEWEST_TRIED, MOST_TRIED)
    return np.unique(len(windows) - 1 - (available * (GOLDEN * np.arange(count) % 1)).astype(int))
