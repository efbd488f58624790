"""A sample of a table that is read in pieces: all the rows of some of its times, from wherever they stand.

A first piece can mislead. Sorted by sensor it may hold only one, and a direction may come only later.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from stforecast.data.tables.flagged import TALLY
from stforecast.data.tables.layouts import from_table
from stforecast.data.tables.readings import Request
from stforecast.data.tables.sensor_columns import MOST_TRIED
from stforecast.errors import InputError, warn, warnings_held
from stforecast.io.table import Table, as_text, flatten

FEWEST_TIMES = 8
ROLES = "ids", "targets"  # the questions of `Request.once` that the sample answers better


class Survey:
    """It keeps the times with the lowest hashes, about as many rows as a piece has."""

    def __init__(self) -> None:
        self.first: Table | None = None
        self.seen = 0  # pieces
        self.cells: list[pa.Array] = []
        self.rows, self.hashes = np.empty(0, int), np.empty(0, np.uint64)
        self.highest = np.uint64(2**64 - 1)

    def add(self, number: int, piece: Table, request: Request) -> None:
        """After the first piece was read. One that is given again is passed over."""
        times = (request.settled or {}).get("time columns")
        if number < self.seen or not times or len(piece.names) > len(times) + MOST_TRIED:
            return
        self.seen = number + 1
        if self.first is None:  # a file of one piece needs no sample
            self.first = piece
            return
        for each in [piece] if self.cells else [self.first, piece]:
            self._take(each, times, len(self.first.rows))

    def _take(self, piece: Table, times: list[int], most: int) -> None:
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

    def lead(self, request: Request) -> None:
        """Reads the sample as if it were the first piece, for its answers alone."""
        assert self.first is not None
        cells = self.cells

        def block(columns: Sequence[int]) -> np.ndarray:
            return np.stack([cells[i].cast(pa.float32(), safe=False) for i in columns], 1)

        sample = replace(
            self.first,
            rows=self.rows,
            column=cells.__getitem__,
            block=self.first.block and block,
            stacked=None,
            notes=[],
        )
        with suppress(InputError):  # the pieces will give it again, and name the first row that has it
            from_table(sample, request)
        if request.settled:
            request.settled.pop(TALLY, None)  # its rows will be counted when their pieces come

    def disagrees(self, request: Request) -> bool:
        """With the answers by which the pieces have been read."""
        if not self.cells or request.settled is None:
            return False
        answers: dict[str, object] = {}
        with warnings_held() as warnings:
            self.lead(trial := replace(request, settled=answers, notes=[]))
        if any(answers[role] != request.settled.get(role) for role in ROLES if role in answers):
            return True
        request.telling_ids = trial.telling_ids
        for message in warnings if answers.get("ids") else ():
            warn(message)
        return False
