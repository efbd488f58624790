"""Quality flags among the keys of posted rows. They count as they do in a file."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stforecast.errors import InputError, warn
from stforecast.io.spelling import label, listed
from stforecast.io.table import Table
from stforecast.reading.tables.flag_columns import find_flags
from stforecast.reading.tables.flagged import FlagTally, blank_flagged, heeded_flags
from stforecast.reading.tables.given import Given
from stforecast.serving.served import Served

MOST_FLAGS = 32  # each is looked for in every row


class RowFlags:
    """Of rows with these further `keys`, beside those that name the time, the sensor and the readings."""

    def __init__(self, source: str, keys: Sequence[str], records: list[Any], served: Served) -> None:
        self._served, self._records = served, records
        self._names = [*(name.strip().casefold() for name in served.record.channels), *keys]
        self._table = Table(source, self._names, np.arange(len(records)) + 1, self._column)
        self.keys = [self._names[flag.column] for flag in find_flags(self._table)]
        if len(self.keys) > MOST_FLAGS:
            raise InputError(
                f"{source} has {len(self.keys):,} quality flags, such as {listed(self.keys, 3)}, and the "
                f"limit is {MOST_FLAGS}. Give each row the same ones."
            )

    def _column(self, column: int) -> pa.Array:
        name = self._names[column]
        cells = (label(record.get(name)) if isinstance(record, dict) else "" for record in self._records)
        return pa.array([cell.encode(errors="replace") for cell in cells], pa.large_string())

    def passed(self, rows: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """`[reading]`: no flag marks it. Its row is a place among the records."""
        if not self.keys:
            return np.ones(len(rows), bool)
        grid = [range(len(self._served.record.channels))]
        values = np.full((len(self._records), 1, len(grid[0])), np.nan, np.float32)
        values[rows, 0, channels] = 1
        flags, tally = heeded_flags(self._table, grid, Given(self._served.config.data)), FlagTally()
        blank_flagged(values, self._table, grid, flags, tally)
        for note in tally.notes().texts():
            warn(note)
        return np.asarray(values[rows, 0, channels] == 1)
