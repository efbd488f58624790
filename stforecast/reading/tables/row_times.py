"""How a table gives each row its time, once that is decided."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.errors import InputError
from stforecast.io.spelling import shown
from stforecast.io.table import Table, lower_text, matches
from stforecast.reading.tables.readings import Readings
from stforecast.reading.tables.seen import Seen
from stforecast.reading.tables.time_of_day import NumberedClock

MIDNIGHT = r"[t ]+(?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?am)$"
STEP_NUMBER = r"^\d{1,8}$"


@dataclass(frozen=True, kw_only=True)
class RowTimes(ABC):
    columns: tuple[int, ...]

    @abstractmethod
    def stamps(self, table: Table) -> pa.Array:
        """Each row's time as one cell. They are parsed later, together with those of the whole source."""

    def check(self, piece: Table, seen: Seen) -> None:  # noqa: B027 - most leave nothing to contradict
        """As `Decision.check`."""

    def spelled(self, readings: Readings) -> Readings:
        """With what is known of how their stamps are written."""
        return readings

    def describe(self, names: Sequence[str]) -> str:
        return " + ".join(shown(names[i]) if names[i] else f"column {i + 1}" for i in self.columns)


@dataclass(frozen=True, kw_only=True)
class TimeColumns(RowTimes):
    """A date, in one column or three, and any columns for the time of day."""

    date: tuple[int, ...]
    year_first: bool = False  # the date's three columns are named, and stand here as year, month and day
    clock: tuple[int, ...] = ()  # one column, or the hours and the minutes
    numbered: NumberedClock | None = None  # where that one column holds plain numbers
    half: int | None = None  # says AM or PM
    in_utc: bool = False  # by a heading
    date_order: str | None = None  # where the format fixes it

    def stamps(self, table: Table) -> pa.Array:
        if len(self.columns) == 1:
            return table.column(self.columns[0])
        # A long table has each time in many rows, and each is put together once.
        codes = np.zeros(len(table.rows), np.int64)
        for column in self.columns:
            own, labels = table.labels(column)
            codes = pd.factorize(codes * len(labels) + own)[0]
        firsts = np.flatnonzero(~pd.Index(codes).duplicated())
        return self._joined(table.take(firsts)).take(codes)

    def _joined(self, table: Table) -> pa.Array:
        parts = [self._dates(table)]
        if self.numbered:
            parts.append(self.numbered.clocks(table))
        elif self.clock:
            parts.append(joined([pc.utf8_lpad(whole_text(table, i), 2, "0") for i in self.clock], ":"))
        if self.half is not None:
            parts.append(table.text(self.half))
        return joined(parts, " ")

    def _dates(self, table: Table) -> pa.Array:
        if len(self.date) == 1 and not self.clock:
            return lower_text(table.column(self.date[0]))
        fields = [whole_text(table, column) for column in self.date]
        if self.year_first:
            fields[0] = pc.replace_substring_regex(pc.utf8_lpad(fields[0], 2, "0"), r"^(\d\d)$", r"20\1")
        return pc.replace_substring_regex(joined(fields, "-"), MIDNIGHT, "")

    def check(self, piece: Table, seen: Seen) -> None:
        if self.numbered:
            self.numbered.check(piece, seen)

    def spelled(self, readings: Readings) -> Readings:
        unit = self.numbered.unit if self.numbered else None
        return replace(readings, in_utc=self.in_utc, date_order=self.date_order, time_unit=unit)


@dataclass(frozen=True, kw_only=True)
class StepColumn(RowTimes):
    """A column that counts from --start."""

    def stamps(self, table: Table) -> pa.Array:
        cells = whole_text(table, self.columns[0])
        whole = matches(cells, STEP_NUMBER)
        if not whole.all():
            place = table.where(int(whole.argmin()), self.columns[0])
            raise InputError(f"{place}: it is no step's number. Correct it.")
        return cells.cast(pa.int64())

    def spelled(self, readings: Readings) -> Readings:
        return replace(readings, counts_steps=True)

    def describe(self, names: Sequence[str]) -> str:
        return f"{super().describe(names)}, counted from --start"


def whole_text(table: Table, column: int) -> pa.Array:
    """A spreadsheet or a column of floats writes 8 as 8.0."""
    return pc.replace_substring_regex(table.text(column), r"^(\d+)[.,]0+$", r"\1")


def joined(parts: list[pa.Array], mark: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar(mark, pa.large_string()))
