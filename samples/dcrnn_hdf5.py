"""Writes a table in the layout of the official metr-la.h5, which an early pandas wrote under Python 2."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

NONE = "N."  # None, as PyTables pickles it


def write_dcrnn_hdf5(table: pd.DataFrame, path: Path) -> None:
    sensors = np.array(list(table.columns), dtype="S")
    nanoseconds = table.index.to_numpy("datetime64[ns]").astype("int64")
    with h5py.File(path, "w") as file:
        _set_texts(file, CLASS="GROUP", VERSION="1.0", PYTABLES_FORMAT_VERSION="2.1")
        frame = file.create_group("df")
        _set_texts(frame, CLASS="GROUP", VERSION="1.0", encoding=NONE)
        _set_texts(frame, pandas_type="frame", pandas_version="0.15.2")
        _set_texts(frame, axis0_variety="regular", axis1_variety="regular", block0_items_variety="regular")
        frame.attrs.update(ndim=np.int64(2), nblocks=np.int64(1))
        _add_array(frame, "axis0", sensors, kind="string", name=NONE)
        _add_array(frame, "axis1", nanoseconds, kind="datetime64", name=NONE)
        _add_array(frame, "block0_items", sensors, kind="string", name=NONE)
        _add_array(frame, "block0_values", table.to_numpy())


def _add_array(group: h5py.Group, key: str, values: np.ndarray, **texts: str) -> None:
    array = group.create_dataset(key, data=values)
    _set_texts(array, CLASS="ARRAY", VERSION="2.4", FLAVOR="numpy", **texts)
    array.attrs["transposed"] = np.uint8(1)


def _set_texts(node: h5py.HLObject, **texts: str) -> None:
    node.attrs.update({name: np.bytes_(text) for name, text in texts.items()})
