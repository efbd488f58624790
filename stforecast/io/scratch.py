"""Room on disk for what does not fit in memory.

Everything is written by plain calls. Through a memory map, a full disk would end the process with SIGBUS.
"""

import errno
import math
import mmap
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stforecast.errors import InputError

VARIABLE = "STFORECAST_CACHE"


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        barred = error.errno in (errno.EACCES, errno.EROFS, errno.EEXIST, errno.ENOTDIR)
        raise no_room(folder, error.strerror or str(error), full=not barred) from None


def no_room(folder: Path, cause: str, full: bool = True) -> InputError:
    remedy = "Free some space, as `stforecast cache --clear` does, or set" if full else "Set"
    return InputError(
        f"{folder}: cannot write the cache that large data needs ({cause}). "
        f"{remedy} {VARIABLE} to another folder."
    )


class Scratch:
    """A file without a name, so that not even a kill leaves it behind."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.size = folder, 0
        with writing_in(folder):
            self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def close(self) -> None:
        with suppress(OSError):  # what a full disk refused is tried once more
            self.file.close()

    def write(self, data: bytes | memoryview, offset: int | None = None) -> int:
        """At the end, unless an `offset` is given. Returns where the data starts."""
        start = self.size if offset is None else offset
        with writing_in(self.folder):
            self.file.seek(start)
            self.size = max(self.size, start + self.file.write(data))
            self.file.flush()
        return start

    def keep(self, array: np.ndarray) -> "Stored":
        return Stored(self, self.write(as_bytes(array)), array.shape, array.dtype)

    def mapped(self) -> mmap.mmap:
        return mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ)


@dataclass(frozen=True)
class Stored:
    """An array in a scratch file."""

    scratch: Scratch
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, rows: slice = slice(None)) -> np.ndarray:
        first, stop, _ = rows.indices(self.shape[0])
        array = np.empty((stop - first, *self.shape[1:]), self.dtype)
        self.scratch.file.seek(self.offset + first * math.prod(self.shape[1:]) * self.dtype.itemsize)
        self.scratch.file.readinto(as_bytes(array))
        return array

    def replace(self, array: np.ndarray) -> None:
        """With another of the same shape and type."""
        self.scratch.write(as_bytes(array), self.offset)


def as_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
