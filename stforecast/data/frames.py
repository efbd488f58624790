"""Readings that are already in memory: DataFrames and tsl datasets."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from stforecast.data.series import Series
from stforecast.data.tables import headings
from stforecast.data.tables.readings import Request
from stforecast.data.time.dates import YEARS
from stforecast.data.time.timing import parse_interval
from stforecast.io.spelling import plain
from stforecast.io.table import column_name

SMALL = 2**16  # cells
FRAME = "the DataFrame"


def is_tsl_dataset(source: object) -> bool:
    """Told by its methods, since tsl is optional and slow to import."""
    return not isinstance(source, pd.DataFrame) and all(
        hasattr(type(source), name) for name in ("dataframe", "get_connectivity")
    )


def tsl_name(dataset: Any) -> str:
    return f"the tsl dataset {dataset.name}"


def tsl_frame(dataset: Any) -> pd.DataFrame:
    """tsl fills gaps with made-up values, which only its mask gives away."""
    frame = dataset.dataframe()
    if dataset.mask is None:
        return frame
    mask = np.asarray(dataset.mask, bool).reshape(len(frame), dataset.n_nodes, -1)
    mask = np.broadcast_to(mask, (len(frame), dataset.n_nodes, dataset.n_channels))
    return frame.where(mask.reshape(frame.shape))


@lru_cache(maxsize=4, typed=True)
def _sensor_ids(flagged: tuple[str | None, ...], *columns: object) -> tuple[str, ...] | None:
    """The columns as ids, unless one of them has another role."""
    ids = tuple(map(column_name, columns))
    named = {plain(part) for name in flagged if name for part in [name, *name.split("+")]}
    if named.intersection(map(plain, ids)):
        return None
    return ids if len(set(ids)) == len(ids) and all(map(headings.is_plain_id, ids)) else None


def clean_window(frame: pd.DataFrame, request: Request) -> Series | None:
    """A small frame that needs no decision, as `predict` is given many times a second; None for any other.

    The general path gives the same series, several times more slowly.
    """
    options, index, freq = request.options, frame.index, request.run_freq
    if freq is None or not isinstance(index, pd.DatetimeIndex) or not 0 < frame.size <= SMALL:
        return None
    if options.input_columns or options.resample or options.timezone or frame.columns.nlevels > 1:
        return None
    sensors = _sensor_ids(
        (options.time_column, options.sensor_column, options.value_column), *frame.columns.tolist()
    )
    if sensors is None or isinstance(frame.columns, pd.RangeIndex):
        return None
    if options.start:
        return None
    if parse_interval("--freq", options.freq) not in (None, freq):
        return None
    if index.hasnans or not YEARS[0] <= index[0].year < YEARS[1] - 1:
        return None
    index, values = index.as_unit("ns"), frame.to_numpy()
    if values.dtype.kind not in "iuf" or (np.diff(index.asi8) != freq.value).any():
        return None
    if ((values < 0) | (values > np.finfo(np.float32).max)).any():
        return None
    values = np.array(values, np.float32, order="C")[:, :, None]
    if (zeros := options.zeros or "missing") == "missing":
        values[values == 0] = np.nan
    return Series(values, index, sensors, freq, zeros=zeros, source=FRAME)
