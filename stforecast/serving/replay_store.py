"""The store of a replay that is given none. It lets a replay go on after a restart.

Only what a replay made is ever written to or emptied. A file marks the folder as a replay's. The store has
a mark of its own, since someone may since have served into it with `--store`, or put theirs in its place.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stforecast.data.fingerprint import series_hash
from stforecast.data.series import Series
from stforecast.errors import InputError, warn
from stforecast.serving.database import FILE, Database, StoreFailure
from stforecast.serving.served import version_of
from stforecast.serving.store import Store

FOLDER_MARK = ".made-by-a-replay"
LOCK = ".replay-lock"  # the store's own is free while the run loads
PLAYING = "replay"  # in the store's state: which run plays which readings, or ENDED
ENDED = "ended"
STORE_FILES = FILE, f"{FILE}-wal", f"{FILE}-shm"


class Unavailable(Exception):
    """Why a replay cannot keep its store beside the run."""


@contextmanager
def replay_store(run: Path, readings: Series) -> Iterator[Path]:
    """The folder `RUN-replay` or, where that cannot be had, a temporary one."""
    folder = Path(f"{run.absolute()}-replay")
    playing = json.dumps([version_of(run), series_hash(readings)], default=str)
    with ExitStack() as held:
        try:
            held.enter_context(_claimed(folder, playing))
        except Unavailable as reason:
            warn(f"{folder}: {reason}. So this replay cannot go on after a restart, unless you give --store.")
            folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        yield folder


@contextmanager
def _claimed(folder: Path, playing: str) -> Iterator[None]:
    with ExitStack() as held:
        try:
            with suppress(FileExistsError):
                folder.mkdir()
                (folder / FOLDER_MARK).touch()
            if not (folder / FOLDER_MARK).is_file():
                raise Unavailable("no replay made it")
            held.enter_context(FileLock(folder / LOCK, blocking=False))
            _prepare(folder, playing)
        except Timeout:
            raise Unavailable("another replay uses it") from None
        except OSError as error:
            raise Unavailable(f"it cannot be written ({error.strerror})") from None
        except (InputError, StoreFailure):
            raise Unavailable("its store is in use, or cannot be read") from None
        yield


def _prepare(folder: Path, playing: str) -> None:
    """Empties the store, unless it holds this very replay, unfinished."""
    if (folder / FILE).exists():
        with closing(Database(folder)) as store:
            played = store.get(PLAYING)
        if played is None:
            raise Unavailable("it holds a store that is no replay's")
        if played == playing:
            return
        for name in STORE_FILES:
            (folder / name).unlink(missing_ok=True)
    with closing(Store(folder)) as store, store.transaction():
        store.set(PLAYING, playing)


def marking_the_end(turns: Iterator[None], store: Store) -> Iterator[None]:
    """After the last of the `turns`, the next start begins anew."""
    yield from turns
    with store.transaction():
        store.set(PLAYING, ENDED)


def hand_over(store: Store) -> None:
    """A store that someone has named is theirs from then on, even if a replay made it."""
    with store.transaction():
        store.forget(PLAYING, but=())
