"""NumPy's .npy and .npz, and the named arrays that HDF5 shares with them."""

import math
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.lib import format as npy

from stforecast.errors import InputError
from stforecast.io.file import OpenFile
from stforecast.io.limits import check_memory, check_sensors, check_unpacked
from stforecast.io.table import Array

Layout = tuple[tuple[int, ...], np.dtype]  # an array's shape and type, known before it is read


@dataclass(frozen=True)
class NamedArrays:
    file: OpenFile
    layouts: Mapping[str, Layout]
    load: Callable[[str], np.ndarray]


def read_npy(opened: OpenFile) -> Array:
    check_layout(opened.source, _layout(opened.stream))
    opened.stream.seek(0)
    return Array(opened.source, npy.read_array(opened.stream, allow_pickle=False))


def read_npz(opened: OpenFile) -> Array | NamedArrays:
    archive = zipfile.ZipFile(opened.stream)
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
        opened.stream.seek(0)
        matrix = sparse.load_npz(opened.stream)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return Array(opened.source, matrix)
    return NamedArrays(opened, layouts, load)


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
