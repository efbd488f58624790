"""What a table is: which columns are times, ids and readings, and how they are written.

A layout decides that from a table, or from the first piece of a large one. The decision reads every piece.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stforecast.data.series import ReadAs
from stforecast.io.delimited import SEPARATORS
from stforecast.io.spelling import listed
from stforecast.io.table import Table
from stforecast.notes import Notes
from stforecast.reading.tables.readings import Readings
from stforecast.reading.tables.row_times import RowTimes
from stforecast.reading.tables.seen import Seen
from stforecast.reading.tables.sensor_columns import NO_IDS, IdColumns
from stforecast.reading.tables.value_columns import ValueColumns

SHOWN = 4  # columns of readings that a description names


@dataclass(frozen=True, kw_only=True)
class Decision(ABC):
    """Columns are given by their positions."""

    layout: str  # in a few words, for `inspect`
    names: tuple[str, ...]  # of the columns; a format without a header may supply them
    values: ValueColumns
    times: RowTimes | None = None  # None where no column holds them
    ids: IdColumns = NO_IDS

    @abstractmethod
    def read(self, table: Table, seen: Seen, notes: Notes) -> Readings:
        """The table, or its next piece. It decides nothing."""

    def check(self, piece: Table, seen: Seen) -> None:
        """Refuse a piece of a large table that would have led to another decision."""
        if self.times:
            self.times.check(piece, seen)
            if seen.sums is None and not piece.typed:
                seen.sums = np.zeros(len(self.values.grid))

    def same_roles(self, other: "Decision") -> bool:
        """Whether both take the ids and a long table's readings from the same columns."""
        if self.ids.columns != other.ids.columns:
            return False
        return not self.ids.columns or self.values.grid == other.values.grid

    def with_mark_of(self, piece: Table, notes: Notes) -> Self:
        """A first piece of whole numbers leaves the decimal mark to a later one."""
        return replace(self, values=self.values.with_mark_of(piece, notes))

    def describe(self, separator: str | None = None) -> ReadAs:
        spelling = [f"{name}s between cells" for name, mark in SEPARATORS.items() if mark == separator]
        if self.values.mark:
            spelling.append(f"a decimal {self.values.mark}")
        targets = self.values.target_columns
        readings = listed([self.names[column] for column in targets[:SHOWN]])
        if len(targets) > SHOWN:
            readings += f" and {len(targets) - SHOWN:,} more"
        return ReadAs(
            layout=self.layout,
            times=self.times.describe(self.names) if self.times else None,
            ids=self.ids.describe(self.names),
            readings=readings,
            spelling=", ".join(spelling) or None,
        )

    def __str__(self) -> str:
        return "\n".join(f"{label}: {text}" for label, text in self.describe().rows())
