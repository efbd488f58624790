"""A sample of a table that is read in pieces: all the rows of some of its times, from wherever they stand.

A first piece can mislead. Sorted by sensor it may hold only one, and a direction may come only later.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from stforecast.errors import InputError, warnings_held
from stforecast.io.table import Table, as_text, flatten
from stforecast.notes import Notes
from stforecast.reading.tables.decision import Decision
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.reader import TableReader, decide
from stforecast.reading.tables.readings import UnclearColumns
from stforecast.reading.tables.sensor_columns import MOST_TRIED

FEWEST_TIMES = 8


class Survey:
    """Holds the decision for one file: that of its first piece, until the sample overrules it.

    The sample is the times with the lowest hashes, about as many rows as a piece has.
    """

    def __init__(self, given: Given) -> None:
        self.given = given
        self.decision: Decision | None = None
        self.notes = Notes()  # of the decision, and of the pieces that were read by it
        self.warnings: list[str] = []  # of the sample
        self.telling_ids: str | None = None  # likewise

        self.first: Table | None = None
        self.seen = 0  # pieces
        self.cells: list[pa.Array] = []
        self.rows, self.hashes = np.empty(0, int), np.empty(0, np.uint64)
        self.highest = np.uint64(2**64 - 1)

    def reader(self, first: Table) -> TableReader:
        """For a pass over the file."""
        if self.decision is None:
            self.decision = decide(first, self.given, self.notes)
            return TableReader(self.decision, self.given, self.notes)
        reader = TableReader(self.decision, self.given, self.notes)
        reader.check(self._sample())  # the pieces are then judged together with what it shows
        return reader

    def add(self, number: int, piece: Table) -> None:
        """A piece that is given again is passed over."""
        times = self.decision.times if self.decision else None
        if number < self.seen or times is None or len(piece.names) > len(times.columns) + MOST_TRIED:
            return
        self.seen = number + 1
        if self.first is None:  # a file of one piece needs no sample
            self.first = piece
            return
        for each in [piece] if self.cells else [self.first, piece]:
            self._take(each, times.columns, len(self.first.rows))

    def overrules(self) -> bool:
        """Whether the sample gives the columns other roles, so that the file must be read again."""
        if self.decision is None or not self.cells:
            return False
        notes = Notes()
        with warnings_held() as warnings:
            try:
                decision = decide(self._sample(), self.given, notes)
            except UnclearColumns:
                raise
            except InputError:  # a fault in a row is named by its piece
                return False
        self.warnings = warnings if decision.ids.columns else []
        self.telling_ids = decision.ids.telling
        if decision.same_roles(self.decision):
            return False
        self.decision, self.notes = decision, notes
        return True

    def _take(self, piece: Table, times: Sequence[int], most: int) -> None:
        hashes = np.zeros(len(piece.rows), np.uint64)
        for column in times:
            coded = piece.column(column).dictionary_encode("encode")
            texts = as_text(coded.dictionary).fill_null("").to_numpy(zero_copy_only=False)
            hashes = 31 * hashes + pd.util.hash_array(texts, categorize=False)[coded.indices.to_numpy()]
        new = np.flatnonzero(hashes <= self.highest)
        hashes, rows = np.append(self.hashes, hashes[new]), np.append(self.rows, piece.rows[new])
        if len(hashes) > most:
            ordered = np.sort(hashes)
            self.highest = max(ordered[most], pd.unique(ordered)[:FEWEST_TIMES][-1])
        cells = [piece.column(column).take(new) for column in range(len(piece.names))]
        if self.cells:
            cells = [flatten(pa.chunked_array(pair)) for pair in zip(self.cells, cells, strict=True)]
        kept = np.flatnonzero(hashes <= self.highest)
        self.hashes, self.rows, self.cells = hashes[kept], rows[kept], [each.take(kept) for each in cells]

    def _sample(self) -> Table:
        assert self.first is not None
        cells = self.cells

        def block(columns: Sequence[int]) -> np.ndarray:
            return np.stack([cells[i].cast(pa.float32(), safe=False) for i in columns], 1)

        return replace(
            self.first,
            rows=self.rows,
            column=cells.__getitem__,
            block=self.first.block and block,
            stacked=None,
            notes=Notes(),
        )
