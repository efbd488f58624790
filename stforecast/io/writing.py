"""Writing a file whole or not at all."""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from stforecast.errors import InputError

PARTIAL = ".partial-"
PICTURES = (".png", ".svg", ".pdf")  # the endings of a figure that is a file of its own
T = TypeVar("T")
Content = str | bytes | Callable[[BinaryIO], None]  # what is large writes itself into the file


def by_ending(path: Path, formats: Mapping[str, T]) -> T:
    if path.suffix.lower() not in formats:
        raise InputError(f"{path}: its ending names no format. End it in one of {', '.join(formats)}.")
    return formats[path.suffix.lower()]


@contextmanager
def writable(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write at `path` into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write it ({error.strerror or error}). {_remedy(error)}") from None


def _remedy(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "Free some space, or choose another place."
    if isinstance(error, PermissionError):  # on Windows, also for a file that is open
        return "Close it if another program has it open, or choose a place where you may write."
    return "Choose another place."


@contextmanager
def writing_whole(path: Path) -> Iterator[BinaryIO]:
    """The file replaces `path` in one step, so that neither a kill nor a full disk leaves half of it."""
    draft = path.parent / f"{PARTIAL}{path.name}"
    with writable(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            with suppress(OSError):
                draft.unlink()


def write_whole(path: Path, content: Content) -> None:
    with writing_whole(path) as file:
        if callable(content):
            content(file)
        else:
            file.write(content.encode() if isinstance(content, str) else content)
