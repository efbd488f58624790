"""From a source of readings to one validated series."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stforecast.data.options import ReadOptions
from stforecast.data.series import Series
from stforecast.errors import InputError

DEFAULTS = ReadOptions()


def read_series(source: Any, options: ReadOptions = DEFAULTS, *, freq: pd.Timedelta | None = None) -> Series:
    if isinstance(source, pd.DataFrame):
        frame, name = source, "the DataFrame"
    else:
        path, name = Path(source), str(source)
        if not path.is_file():
            raise InputError(f"{name}: no such file. Check the path.")
        frame = _read_hdf5(path) if path.suffix == ".h5" else pd.read_csv(path, index_col=0, parse_dates=True)
    frame = frame.sort_index()
    freq = freq or frame.index.to_series().diff().mode()[0]
    frame = frame.asfreq(freq)
    values = np.array(frame, dtype=np.float32, order="C")[:, :, None]
    zeros = options.zeros or "missing"
    if zeros == "missing":
        values[values == 0] = np.nan
    return Series(values, frame.index, tuple(map(str, frame.columns)), freq, zeros=zeros, source=name)


def _read_hdf5(path: Path) -> pd.DataFrame:
    import h5py

    with h5py.File(path) as file:
        group = next(iter(file.values()))
        return pd.DataFrame(
            group["block0_values"][:], pd.to_datetime(group["axis1"][:]), group["axis0"][:].astype(str)
        )
