"""An open file, as each format's reader receives it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from stforecast.errors import InputError
from stforecast.io.spelling import listed, plain, shown


@dataclass(frozen=True)
class Hints:
    """What the user said of the file, and what it is read for."""

    graph: bool = False
    table: str | None = None
    header: str | None = None
    separator: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Opened:
    source: str
    file: IO[bytes]  # unpacked, and at its start
    size: int
    hints: Hints

    @contextmanager
    def parsing(self) -> Iterator[None]:
        """Each library has its own exceptions for damaged bytes, and few document them all."""
        try:
            yield
        except InputError:
            raise
        except MemoryError:
            raise InputError(f"{self.source}: it does not fit in memory. Use a smaller file.") from None
        except Exception as error:
            detail = " ".join(str(error).split())[:120] or type(error).__name__
            raise InputError(
                f"{self.source}: it is cut off, damaged, or not what its name says ({detail}). "
                "Download or export it again."
            ) from error

    def choose(self, names: Sequence[str], likely: Sequence[str], noun: str) -> str:
        """The sheet, key or array that the user named, or else the only likely one."""
        flag, wanted = "--graph-table" if self.hints.graph else "--table", self.hints.table
        if not names:
            raise InputError(f"{self.source}: it holds no {noun} of numbers. Export it again.")
        if wanted is not None:
            found = [name for name in names if name == wanted]
            if found := found or [name for name in names if plain(name) == plain(wanted)]:
                return found[0]
            raise InputError(f"{self.source}: no {noun} {shown(wanted)} for {flag}. It has {listed(names)}.")
        if len(choices := likely or names) > 1:
            raise InputError(f"{self.source}: it has the {noun}s {listed(choices)}. Choose one with {flag}.")
        return choices[0]
