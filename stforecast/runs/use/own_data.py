"""The data that a run was trained on, read again if it is still as it was."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stforecast.data.batch import Batch
from stforecast.data.derived import preceded_by
from stforecast.data.fingerprint import series_hash
from stforecast.data.series import Series
from stforecast.data.split import split_series
from stforecast.errors import InputError, warn
from stforecast.reading.read import read_series
from stforecast.runs.store.migrations import with_stored_ids
from stforecast.runs.store.provenance import known_hash
from stforecast.runs.use.context import known_like, windows_of
from stforecast.runs.use.loaded import LoadedRun


def own_series(run: LoadedRun, known: Any = None) -> Series | None:
    """As it was screened for training. Without `known`, the run's known inputs must be at hand too."""
    series = _own_readings(run)
    if series is None or (known is None and not _known_inputs_at_hand(run, series)):
        return None
    screened = run.config.data.screen and not run.record.legacy.unscreened
    return run.screen.apply(series).series if screened else series


def after_own_readings(run: LoadedRun, series: Series, rows: int) -> Series:
    """`series`, preceded by what the run's own data holds of the `rows` before it."""
    if rows <= 0 or (own := _own_readings(run)) is None:
        return series
    times = pd.date_range(end=series.index[0], periods=rows + 1, freq=series.freq)[:-1]
    places = own.index.get_indexer(times)
    if not (found := places >= 0).any():
        return series
    since = slice(found.argmax(), None)
    earlier = own.values[places[since]]
    earlier[~found[since]] = np.nan
    index = pd.DatetimeIndex(times[since].append(series.index))
    return replace(series, values=preceded_by(earlier, series.values), index=index)


def _own_readings(run: LoadedRun) -> Series | None:
    """Only from a file that is here: opening a run must not start a download."""
    record, config = run.record, run.config
    if record.data.location is None or not Path(record.data.location).exists():
        return None
    try:
        series = read_series(record.data.location, config.data, unit=config.context.unit, accepted=True)
    except InputError:
        return None
    series = with_stored_ids(series, record.sensors)
    return series if series_hash(series) == record.data.hash else None


def _known_inputs_at_hand(run: LoadedRun, series: Series) -> bool:
    inputs, table = run.record.context.known, run.config.context.known
    if inputs is None or run.config.data.known_columns:
        return True
    if table is None or not Path(table).exists():
        return False
    try:
        values = known_like(run.record, run.config.data, series.index, None, table)
    except InputError:
        return False
    return values is not None and known_hash(values) == inputs.hash


def validation_windows(run: LoadedRun, count: int, *, warns: bool) -> Batch[np.ndarray] | None:
    """So many, evenly spread, or None if the data is gone."""
    record, config, protocol = run.record, run.config, run.config.protocol
    series = own_series(run)
    if series is None:
        return None
    val = split_series(series, protocol.window, protocol.horizon, record.fractions, protocol.purge).val
    apart = (len(val) - 1) // protocol.horizon + 1
    if warns and count > apart:
        warn(f"Only {apart} validation windows have separate targets, so more add little.")
    known = known_like(record, config.data, series.index, record.data.location, config.context.known)
    return windows_of(series, record, config, known).spread_over(val, count)
