"""NumPy's .npy and .npz, and the choice among named arrays that HDF5 shares."""

import math
import re
import zipfile
from collections.abc import Callable, Mapping
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.lib import format as npy

from stforecast.errors import InputError
from stforecast.io.limits import check_memory, check_sensors, check_unpacked
from stforecast.io.opened import Opened
from stforecast.io.spelling import ID_NAME, SENSOR_NAME, TIME_NAME, label, plain, shown
from stforecast.io.table import Array, to_arrow

Layout = tuple[tuple[int, ...], np.dtype]  # an array's shape and type, known before it is read
READINGS_NAME = re.compile("data|readings|values")
GRAPH_NAME = re.compile(r"adj.*|graph|dist.*")


def read_npy(opened: Opened) -> Array:
    shape, dtype = _layout(opened.file)
    check_layout(opened.source, (shape, dtype))
    if math.prod(shape) * dtype.itemsize > opened.size:
        raise ValueError(f"too short for an array of shape {shape}")
    opened.file.seek(0)
    return Array(opened.source, as_numbers(opened.source, npy.read_array(opened.file, allow_pickle=False)))


def read_npz(opened: Opened) -> Array:
    archive = zipfile.ZipFile(opened.file)
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    check_unpacked(opened.source, opened.size, sum(member.file_size for member in members.values()))
    layouts = {name: _layout(archive.open(member)) for name, member in members.items()}

    def load(name: str) -> np.ndarray:
        check_layout(opened.source, layouts[name])
        return npy.read_array(archive.open(members[name]), allow_pickle=False)

    if {"format", "shape", "data"} <= set(members):
        from scipy import sparse

        for layout in layouts.values():
            check_layout(opened.source, layout)
        check_sensors(opened.source, int(load("shape").max()))
        opened.file.seek(0)
        matrix = sparse.load_npz(opened.file)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return Array(opened.source, matrix)
    return pick_array(opened, layouts, load)


def _layout(file: IO[bytes]) -> Layout:
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = npy.read_array_header_1_0(file) if first else npy.read_array_header_2_0(file)
    return shape, dtype


def check_layout(source: str, layout: Layout) -> None:
    shape, dtype = layout
    if dtype.hasobject:
        raise InputError(
            f"{source}: it holds Python objects, and loading those could run code. Save plain numbers."
        )
    check_memory(math.prod(shape) * dtype.itemsize, f"{source}: its array of shape {shape}")


def as_numbers(source: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{source}: its array holds {values.dtype.name}, not numbers. Save plain numbers.")
    return values


def pick_array(opened: Opened, layouts: Mapping[str, Layout], load: Callable[[str], np.ndarray]) -> Array:
    """The readings or the graph among a file's arrays, with the times and ids that lie beside them."""
    words = {name: plain(name.rpartition("/")[2]) for name in layouts}
    large = [name for name, (shape, _) in layouts.items() if len(shape) > 1]
    usual = GRAPH_NAME if opened.hints.graph else READINGS_NAME
    name = opened.choose(list(layouts), [n for n in large if usual.fullmatch(words[n])] or large, "array")
    array = Array(opened.source, as_numbers(opened.source, load(name)))
    if len(layouts) > 1 and opened.hints.table is None:
        array.notes.append(f"Read the array {shown(name)}.")

    def beside(axis: int, *patterns: re.Pattern[str]) -> np.ndarray | None:
        for other, (shape, dtype) in layouts.items():
            fits = other != name and len(shape) == 1 and shape == array.values.shape[axis : axis + 1]
            if fits and any(pattern.fullmatch(words[other]) for pattern in patterns):
                if not dtype.hasobject:
                    return load(other)
                array.notes.append(f"Left out {shown(other)}: loading Python objects could run code.")
        return None

    if (ids := beside(1, SENSOR_NAME, ID_NAME, re.compile("ids|columns"))) is not None:
        array.ids = [label(sensor) for sensor in ids.tolist()]
    if (times := beside(0, TIME_NAME)) is not None:
        counts_rows = times.dtype.kind in "iuf" and times.min(initial=1) <= 0
        if times.dtype.kind == "M":
            array.stamps = to_arrow(pd.DatetimeIndex(times))
        elif not counts_rows:
            array.stamps = pa.array([label(time) for time in times.tolist()], pa.large_string())
    return array
