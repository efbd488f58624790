"""The SQLite file of readings, known inputs and issued forecasts.

A row holds one step for all sensors as little-endian float32, with NaN for what is missing. A forecast
reads a day of steps or more, and with a row for each reading that would cost many times the model.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from stforecast.errors import InputError
from stforecast.evaluation.metrics import ratio
from stforecast.io.writing import writable
from stforecast.runs.matching import places_among
from stforecast.serving.clock import Clock

FILE, FORMAT, CELL = "store.sqlite", 1, np.dtype("<f4")
SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS places (kind TEXT, sensor TEXT, channel TEXT, place INT,
    PRIMARY KEY (kind, place));
CREATE TABLE IF NOT EXISTS readings (step INT, part INT, cells BLOB, PRIMARY KEY (step, part));
CREATE TABLE IF NOT EXISTS known (step INT, part INT, cells BLOB, PRIMARY KEY (step, part));
CREATE TABLE IF NOT EXISTS forecasts (step INT, run TEXT, cells BLOB, PRIMARY KEY (step, run));
"""
Kind = Literal["readings", "known"]


class Cells(NamedTuple):
    """Values to store, in the order of their arrival. Each field is `[cell]`."""

    steps: np.ndarray
    parts: np.ndarray  # 0, unless several readings within a step are averaged
    places: np.ndarray
    values: np.ndarray


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, FileLock(folder / ".lock", blocking=False, thread_local=False)
        with writable(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise InputError(
                    f"{folder}: another server uses it. Stop that, or choose a --store."
                ) from None
        try:
            self._sql = sqlite3.connect(folder / FILE, check_same_thread=False)
            self._sql.executescript(SCHEMA)
        except sqlite3.Error as error:
            self._lock.release()
            raise InputError(f"{folder / FILE}: {error}. Restore it, or choose another --store.") from None

    def close(self) -> None:
        self._sql.close()
        self._lock.release()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written inside is on disk at its end, or none of it."""
        with self._sql:
            yield

    def get(self, name: str) -> Any:
        found = self._sql.execute("SELECT json FROM state WHERE name = ?", (name,)).fetchone()
        return found and json.loads(found[0])

    def set(self, name: str, value: Any) -> None:
        self._sql.execute("REPLACE INTO state VALUES (?, ?)", (name, json.dumps(value)))

    def keep_to(self, clock: Clock) -> None:
        """Steps are stored by number, so all the runs of one store must number them alike."""
        if (layout := {"format": FORMAT, **asdict(clock)}) != (self.get("layout") or layout):
            raise InputError(
                f"The run has another interval or time zone than the readings in {self.folder}, or that "
                "store is of another format. Serve the run with a --store of its own."
            )
        self.set("layout", layout)

    def places(self, kind: Kind, sensors: Sequence[str], channels: Sequence[str]) -> np.ndarray:
        """`[sensor, channel]`: where each lies in a row. New names go at the end, so old rows stay valid.

        A sensor keeps its readings under another spelling of its id, as long as that is unambiguous.
        """
        stored = self._sql.execute("SELECT sensor, channel, place FROM places WHERE kind = ?", (kind,))
        place = {(sensor, channel): at for sensor, channel, at in stored}
        count, before = len(place), tuple(dict.fromkeys(sensor for sensor, _ in place))
        sensors = [
            before[at] if at >= 0 else own
            for at, own in zip(places_among(before, (*sensors,)), sensors, strict=True)
        ]
        found = [[place.setdefault((each, name), len(place)) for name in channels] for each in sensors]
        new = [(kind, *names, at) for names, at in place.items() if at >= count]
        self._sql.executemany("INSERT INTO places VALUES (?, ?, ?, ?)", new)
        return np.array(found)

    def write(self, kind: Kind, cells: Cells) -> None:
        """Of two values for one cell, the later stands."""
        table = pd.DataFrame(cells._asdict(), copy=False)
        for (step, part), at in table.groupby(["steps", "parts"]).indices.items():
            key = int(step), int(part)
            found = self._sql.execute(f"SELECT cells FROM {kind} WHERE step = ? AND part = ?", key).fetchone()
            row = np.frombuffer(found[0] if found else b"", CELL)
            row = np.append(row, np.full(max(cells.places[at].max() + 1 - len(row), 0), np.nan, CELL))
            row[cells.places[at]] = cells.values[at]
            self._sql.execute(f"REPLACE INTO {kind} VALUES (?, ?, ?)", (*key, row.tobytes()))

    def clear(self, kind: Kind) -> None:
        self._sql.execute(f"DELETE FROM {kind}")

    def read(self, kind: Kind, steps: range, places: np.ndarray) -> np.ndarray:
        """`[step, *places.shape]`."""
        query = f"SELECT step, cells FROM {kind} WHERE step >= ? AND step < ?"
        found = self._sql.execute(query, (steps.start, steps.stop)).fetchall()
        width, blank = int(places.max()) + 1, np.array(np.nan, CELL).tobytes()
        size = width * CELL.itemsize
        joined = b"".join(row[:size] + blank * ((size - len(row)) // CELL.itemsize) for _, row in found)
        stored = np.frombuffer(joined, CELL).reshape(-1, width).take(places, 1)
        rows = np.array([step for step, _ in found], int) - steps.start
        values = np.full((len(steps), *places.shape), np.nan, np.float32)
        if len(set(rows.tolist())) == len(rows):
            values[rows] = stored
            return values
        sums, counts = np.zeros((2, *values.shape))
        np.add.at(sums, rows, np.nan_to_num(stored))
        np.add.at(counts, rows, ~np.isnan(stored))
        return ratio(sums, counts).astype(np.float32)

    def span(self) -> range:
        """From the first step that has readings to the last."""
        query = "SELECT (SELECT min(step) FROM readings), (SELECT max(step) FROM readings)"
        first, last = self._sql.execute(query).fetchone()
        return range(0) if first is None else range(first, last + 1)

    def count(self, steps: range) -> int:
        """Of those that have readings."""
        query = "SELECT count(DISTINCT step) FROM readings WHERE step >= ? AND step < ?"
        return int(self._sql.execute(query, (steps.start, steps.stop)).fetchone()[0])

    def issue(self, run: str, step: int, quantiles: np.ndarray) -> None:
        """Keep the forecast that follows `step`, in place of any earlier one from there."""
        row = step, run, quantiles.astype(CELL).tobytes()
        self._sql.execute("REPLACE INTO forecasts VALUES (?, ?, ?)", row)

    def issued(self, run: str, steps: range, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Those of `steps` that a forecast followed, and its quantiles, `[forecast, *shape]`."""
        query = "SELECT step, cells FROM forecasts WHERE step >= ? AND step < ? AND run = ? AND step % ? = 0"
        found = self._sql.execute(query + " ORDER BY step", (steps.start, steps.stop, run, steps.step))
        origins, rows = list(zip(*found, strict=True)) or ((), ())
        return np.array(origins, int), np.frombuffer(b"".join(rows), CELL).reshape(-1, *shape)

    def trim(self, before: int) -> None:
        for table in "readings", "known", "forecasts":
            self._sql.execute(f"DELETE FROM {table} WHERE step < ?", (before,))
