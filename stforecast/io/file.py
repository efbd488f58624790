"""An open file, as each format's reader receives it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Generic, TypeVar

from stforecast.errors import InputError
from stforecast.io.scratch import Scratch
from stforecast.io.spelling import find_name, listed, shown

T = TypeVar("T")


@dataclass(frozen=True)
class FileOptions:
    """What the user said of the file."""

    part: str | None = None  # the sheet, key, array or packed file to read
    part_flag: str = "--table"
    separator: str | None = None
    encoding: str | None = None
    transposed: bool = False  # its rows and columns are the other way round
    scratch: Path | None = None  # a folder with room. With it, a reader gives its rows in pieces if it can


@dataclass(frozen=True)
class Pieces(Generic[T]):
    """A large file's rows, some at a time."""

    each: Iterator[T]


@dataclass(frozen=True)
class OpenFile:
    source: str
    stream: IO[bytes]  # unpacked, and at its start
    size: int
    options: FileOptions
    resources: ExitStack  # closed with the file

    def scratch(self) -> Scratch:
        assert self.options.scratch is not None
        self.resources.callback((scratch := Scratch(self.options.scratch)).close)
        return scratch

    def choose(self, names: Sequence[str], likely: Sequence[str], noun: str) -> str:
        """The sheet, key or array that the user named, or else the only likely one."""
        flag, wanted = self.options.part_flag, self.options.part
        if not names:
            raise InputError(f"{self.source}: it holds no {noun} of numbers. Export it again.")
        if wanted is not None:
            if (found := find_name(names, wanted)) is not None:
                return names[found]
            raise InputError(f"{self.source}: no {noun} {shown(wanted)} for {flag}. It has {listed(names)}.")
        if len(choices := likely or names) > 1:
            raise InputError(f"{self.source}: it has the {noun}s {listed(choices)}. Choose one with {flag}.")
        return choices[0]


@contextmanager
def refusing_damage(source: str) -> Iterator[None]:
    """Each library has its own exceptions for damaged bytes, and few document them all."""
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{source}: it does not fit in memory. Use a smaller file.") from None
    except Exception as error:
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(
            f"{source}: it is cut off, damaged, or not what its name says ({detail}). "
            "Download or export it again."
        ) from error
