"""Pickles, such as the official graphs, read without running anything that they name.

Even NumPy's own constructors trust a pickle too far: they will take bytes for pointers. So each name gets
a stand-in that only keeps its arguments, and the arrays are then built from those.
"""

import io
import pickle
from typing import IO, Any, ClassVar

import numpy as np

from stforecast.errors import InputError
from stforecast.io.file import OpenFile
from stforecast.io.limits import check_memory
from stforecast.io.spelling import label, shown
from stforecast.io.table import Array

WORKING_SPACE = 4  # bytes of memory for each byte of the file


class _Call:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Type(_Call):
    def build(self) -> np.dtype:
        dtype = np.dtype(self.state[1] + self.arguments[0])
        if dtype.kind not in "biufSU":
            raise Unsafe(f"an array of {dtype.name}")
        return dtype


class _Array(_Call):
    def build(self) -> np.ndarray:
        if hasattr(self, "state"):
            _, shape, dtype, fortran, data = self.state
        else:  # protocol 5
            data, dtype, shape, order = self.arguments
            fortran = order == "F"
        return _decode(dtype, data).reshape(shape, order="F" if fortran else "C")


class _Scalar(_Call):
    def build(self) -> Any:
        return _decode(*self.arguments).item()


def _decode(dtype: _Type, data: str | bytes) -> np.ndarray:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.build())


class Unsafe(Exception):
    """The pickle names something that is not plain data."""


STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "_reconstruct"): _Array,
    ("numpy", "_frombuffer"): _Array,
    ("numpy", "ndarray"): _Call,
    ("numpy", "dtype"): _Type,
    ("numpy", "scalar"): _Scalar,
    ("_codecs", "encode"): lambda text, _: text,
}


class _PlainData(pickle._Unpickler):
    """The unpickler written in Python, since the one in C allocates whatever size a damaged file claims."""

    def find_class(self, module: str, name: str) -> Any:
        if (stand_in := STAND_INS.get((module.partition(".")[0], name))) is None:
            raise Unsafe(f"{module}.{name}")
        return lambda *arguments: stand_in(*arguments)  # so that the pickle cannot alter the stand-in

    def _load_bytearray(self: Any) -> None:
        self.append(self.read(int.from_bytes(self.read(8), "little")))

    dispatch: ClassVar = {**pickle._Unpickler.dispatch, pickle.BYTEARRAY8[0]: _load_bytearray}


def load_plain(file: IO[bytes]) -> Any:
    return _PlainData(file, encoding="latin1").load()


def _built(value: Any) -> Any:
    return value.build() if isinstance(value, _Array | _Scalar) else value


def read_pickle(opened: OpenFile) -> Array:
    """(ids, id to index, matrix), as DCRNN saves a graph, or a bare array."""
    source = opened.source
    check_memory(WORKING_SPACE * opened.size, f"{source}: unpickling it")
    try:
        content = load_plain(io.BytesIO(opened.stream.read()))
        parts = list(content) if isinstance(content, list | tuple) and len(content) in (2, 3) else [content]
        values, ids = _built(parts[-1]), _built(parts[0]) if len(parts) > 1 else None
    except Unsafe as error:
        raise InputError(
            f"{source}: the pickle asks for {shown(error)}, and loading that could run code. "
            "Save the data as CSV, Parquet or .npz."
        ) from None
    if isinstance(ids, dict):
        ids = sorted(ids, key=lambda name: _built(ids[name]))  # type: ignore[index]
    names = [_built(name) for name in ids] if isinstance(ids, list | tuple | np.ndarray) else []
    if not isinstance(values, np.ndarray) or not all(map(np.isscalar, names)):
        raise InputError(
            f"{source}: the pickle holds neither an array of numbers nor (ids, id to index, matrix). "
            "Save the data as CSV, Parquet or .npz."
        )
    return Array(source, values, [label(name) for name in names] or None)
