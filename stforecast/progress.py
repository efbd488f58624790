"""A bar for work that may take minutes, on standard error. Work that ends soon shows none."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
QUIET_SECONDS = 5.0
LOGGED_EVERY = 30.0  # seconds, where no terminal can overwrite the last bar
KNOWN = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
UNKNOWN = "{desc}: {n} pieces, {elapsed} gone"

_shown = ContextVar("shown", default=True)


@contextmanager
def showing_progress(shown: bool) -> Iterator[None]:
    before = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(before)


def tell(message: str) -> None:
    if _shown.get():
        print(message, file=sys.stderr)


def tracked(items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """`total` counts the items where they have no length."""
    from tqdm import tqdm

    with tqdm(
        items,
        doing,
        total,
        bar_format=KNOWN if total or hasattr(items, "__len__") else UNKNOWN,
        delay=QUIET_SECONDS,
        mininterval=0.2 if sys.stderr.isatty() else LOGGED_EVERY,
        maxinterval=float("inf"),
        miniters=1,
        smoothing=0,
        leave=False,
        disable=not _shown.get(),
    ) as bar:
        yield from bar
