"""NumPy's .npy and .npz, and the named arrays that HDF5 shares with them."""

import math
import mmap
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from stforecast.errors import InputError
from stforecast.io.file import OpenFile
from stforecast.io.limits import SMALL, check_memory, check_sensors, check_size, check_unpacked
from stforecast.io.table import Array

Layout = tuple[tuple[int, ...], np.dtype]  # an array's shape and type, known before it is read


@dataclass(frozen=True)
class NamedArrays:
    file: OpenFile
    layouts: Mapping[str, Layout]
    load: Callable[[str], Any]  # an array or, for a reading in pieces, what gives one when it is sliced


def read_npy(opened: OpenFile) -> Array:
    if opened.options.scratch:
        whole = mmap.mmap(opened.stream.fileno(), 0, access=mmap.ACCESS_READ)
        return Array(opened.source, _mapped(opened.source, whole))
    check_layout(opened.source, _layout(opened.stream))
    opened.stream.seek(0)
    return Array(opened.source, npy.read_array(opened.stream, allow_pickle=False))


def read_npz(opened: OpenFile) -> Array | NamedArrays:
    archive = zipfile.ZipFile(opened.stream)
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    check_unpacked(opened.source, opened.size, sum(member.file_size for member in members.values()))
    layouts = {name: _layout(archive.open(member)) for name, member in members.items()}

    def load(name: str) -> np.ndarray:
        if opened.options.scratch:
            scratch, member = opened.scratch(), archive.open(members[name])
            while block := member.read(SMALL):
                scratch.write(block)
            return _mapped(opened.source, scratch.mapped())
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


def npz_cells(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return max(math.prod(_layout(archive.open(member))[0]) for member in archive.infolist())


def _header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    return npy.read_array_header_1_0(file) if first else npy.read_array_header_2_0(file)


def _layout(file: IO[bytes]) -> Layout:
    shape, _, dtype = _header(file)
    return shape, dtype


def _mapped(source: str, whole: mmap.mmap) -> np.ndarray:
    shape, by_column, dtype = _header(whole)
    check_layout(source, (shape, dtype), in_memory=False)
    return np.ndarray(shape, dtype, whole, whole.tell(), order="F" if by_column else "C")


def check_layout(source: str, layout: Layout, in_memory: bool = True) -> None:
    shape, dtype = layout
    if dtype.hasobject:
        raise InputError(
            f"{source}: it holds Python objects, and loading those could run code. Save plain numbers."
        )
    check = check_memory if in_memory else check_size
    check(math.prod(shape) * dtype.itemsize, f"{source}: its array of shape {shape}")
