"""The store's SQLite file: opening it, transactions, and what it means when they fail."""

import json
import sqlite3
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stforecast.errors import InputError
from stforecast.io.writing import writable

FILE = "store.sqlite"
SETTINGS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
PRIMARY_CODE = 0xFF  # the part of SQLite's result code that gives its kind
PASSING = {
    sqlite3.SQLITE_FULL: "its disk is full. Free some space",
    sqlite3.SQLITE_IOERR: "its disk is full or failing. Free some space, or check the disk",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened. Check its permissions, and the space on its disk",
    sqlite3.SQLITE_READONLY: "it is read-only. Check its permissions",
    sqlite3.SQLITE_BUSY: "another program has locked it. Close that",
    sqlite3.SQLITE_LOCKED: "another program has locked it. Close that",
    sqlite3.SQLITE_NOMEM: "the memory ran out. Free some",
}


class StoreFailure(Exception):
    """The store could not be read or written. The message names the cause and the remedy."""


def _lock_store(folder: Path) -> FileLock:
    """Makes the folder, and holds it until the lock is released."""
    lock = FileLock(folder / ".lock", blocking=False, thread_local=False)
    with writable(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{folder}: another server uses it. Stop that, or choose a --store.") from None
    return lock


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, _lock_store(folder)
        self.damage: str | None = None  # once it has been seen
        try:
            with self._explained():
                self._sql = _connect(folder / FILE)
        except StoreFailure:
            self._lock.release()
            raise

    def close(self) -> None:
        self._sql.close()
        self._lock.release()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written inside is on disk at its end, or none of it."""
        if self.damage:  # what is written to a damaged file may never be read again
            raise StoreFailure(self.damage)
        with self._explained(), self._sql:
            self._sql.execute("BEGIN")
            yield

    def run(self, query: str, *arguments: object) -> list[Any]:
        with self._explained():
            return self._sql.execute(query, arguments).fetchall()

    def run_each(self, query: str, rows: Sequence[Sequence[object]]) -> None:
        with self._explained():
            self._sql.executemany(query, rows)

    def get(self, name: str) -> Any:
        found = self.run("SELECT json FROM state WHERE name = ?", name)
        try:
            return json.loads(found[0][0]) if found else None
        except (ValueError, TypeError):
            raise self.damaged(f"its {name!r} cannot be read") from None

    def set(self, name: str, value: object) -> None:
        """What is stored already is not written again, so that a server can start on a full disk."""
        text = json.dumps(value)
        if not self.run("SELECT 1 FROM state WHERE name = ? AND json = ?", name, text):
            self.run("REPLACE INTO state VALUES (?, ?)", name, text)

    def forget(self, prefix: str, but: Container[str]) -> None:
        """Of the names that begin with `prefix`."""
        for (name,) in self.run("SELECT name FROM state WHERE name GLOB ?", f"{prefix}*"):
            if name not in but:
                self.run("DELETE FROM state WHERE name = ?", name)

    def check_pages(self) -> None:
        ((verdict,),) = self.run("PRAGMA integrity_check(1)")
        if verdict != "ok":
            raise self.damaged(verdict.splitlines()[-1])

    def damaged(self, sign: str) -> StoreFailure:
        self.damage = (
            f"The store {self.folder / FILE} is damaged ({sign}). Stop the server and restore it, or choose "
            "another --store and send the last days' readings again."
        )
        return StoreFailure(self.damage)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise self.damaged("it holds text that cannot be read") from None
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & PRIMARY_CODE
            if code not in PASSING:
                raise self.damaged(str(error)[:100]) from None
            raise StoreFailure(f"The store {self.folder / FILE} failed: {PASSING[code]}.") from None


def _connect(path: Path) -> sqlite3.Connection:
    sql = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
    try:
        if not path.stat().st_size:
            sql.execute("PRAGMA auto_vacuum = FULL")
        sql.executescript(SETTINGS)
    except sqlite3.Error as error:
        sql.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_SHMSIZE:
            raise
        # The disk has no room for the index that lets other programs read along. This keeps it in memory.
        sql = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        sql.executescript(f"PRAGMA locking_mode = EXCLUSIVE; {SETTINGS}")
    return sql
