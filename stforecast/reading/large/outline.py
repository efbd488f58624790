"""The few rows of a large source that settle its times, and all its rows put in order by them.

An outline holds a row for each different time, and every row of some sensors. It goes through the same
code as a small file's rows, so the order of the dates, the zone and the step are settled once, for all.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from stforecast.io import limits
from stforecast.notes import Notes
from stforecast.progress import tracked
from stforecast.reading.large.spill import Spill, where_among
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.readings import Readings
from stforecast.reading.time.timing import date_rows

FEWEST_TRACKS = 8  # sensors whose rows show the step


@dataclass(frozen=True)
class Outline:
    spill: Spill
    readings: Readings  # its values only say whether a row has any reading
    times: pd.DatetimeIndex
    stamps: np.ndarray  # of each row, as `Spill` numbers them
    own: list[np.ndarray]  # for each piece: `[its row or the outline's, row]`

    @classmethod
    def of(cls, spill: Spill, given: Given, notes: Notes) -> Self:
        distinct = spill.count if spill.stamps is None else len(spill.stamps)
        outline = cls._with(spill, given, notes, twice := np.zeros(distinct, bool))
        if given.options.timezone and spill.long and not spill.head.counts_steps:
            # In the hour that autumn repeats, a row's time depends on the rows of its sensor around it.
            again = outline.times.tz_localize(None).tz_localize(outline.times.tz, ambiguous="NaT")
            twice[outline.stamps[again.isna()]] = True
        return cls._with(spill, given, notes, twice) if twice.any() else outline

    @classmethod
    def _with(cls, spill: Spill, given: Given, notes: Notes, twice: np.ndarray) -> Self:
        """With every row whose stamp comes `twice`."""
        sampled, seen, counts = _sampled(spill), np.zeros(2 * len(twice), bool), np.zeros(len(twice), int)
        kept, tracks = [], []
        for file, piece in spill.pieces():
            keys = piece.keys.read()
            stamps, track = keys["stamp"].copy(), spill.tracks(file, keys)
            chosen = sampled[track] | twice[stamps]
            kinds = 2 * stamps + keys["filled"]  # a row without a time is refused only if it has readings
            new = np.flatnonzero(~seen[kinds])
            chosen[new[np.unique(kinds[new], return_index=True)[1]]] = seen[kinds[new]] = True
            counts += np.bincount(stamps, minlength=len(twice)) * (piece.values.shape[1] if spill.long else 1)
            kept.append(keys[chosen])
            tracks.append(track[chosen])

        keys, wheres = np.concatenate(kept), (piece.where for _, piece in spill.pieces())
        undated = replace(
            spill.head,
            values=np.where(keys["filled"], np.float32(1), np.float32("nan"))[:, None, None],
            stamps=None if spill.stamps is None else spill.stamps.take(keys["stamp"].copy()),
            codes=np.concatenate(tracks) if spill.long else None,
            where=where_among([(where, some["row"], 1) for where, some in zip(wheres, kept, strict=True)]),
        )
        readings, times = date_rows(undated, given, notes)
        dated = np.ones(len(keys), bool)
        if len(times) < len(keys):
            dated = pc.is_in(undated.stamps, readings.stamps).to_numpy(zero_copy_only=False)
        places = np.split(np.where(dated, dated.cumsum() - 1, -1), np.cumsum([*map(len, kept)])[:-1])

        stamps = keys["stamp"][dated]
        distinct, first = np.unique(stamps, return_index=True)
        stands_for = np.zeros(len(stamps), int)
        stands_for[first] = counts[distinct]
        codes = readings.codes
        if codes is not None:  # the other sensors have rows here and there, which say nothing of the step
            codes = np.where(sampled[codes], codes, -1 - np.arange(len(codes)))
        own = [np.stack([some["row"], at]) for some, at in zip(kept, places, strict=True)]
        return cls(spill, replace(readings, codes=codes, stands_for=stands_for), times, stamps, own)


class Stretches:
    """The source's rows by stretch of time. `of_row` gives that of each outline row, or `count` for none."""

    def __init__(self, outline: Outline, of_row: np.ndarray, count: int) -> None:
        self.outline, self.count = outline, count
        self.of_row = np.append(of_row, count).astype(np.min_scalar_type(count))  # -1 is a row without a time
        self.pieces = outline.spill.pieces()
        self.bounds = np.zeros((len(self.pieces), count + 1), int)

    def sort(self) -> Iterator[Readings]:
        """Puts each piece in order, and gives it on the way. Its stamps become rows of the outline."""
        outline, spill = self.outline, self.outline.spill
        standing = np.full(spill.count if spill.stamps is None else len(spill.stamps), -1)
        standing[outline.stamps] = np.arange(len(outline.stamps))
        for at, (file, piece) in enumerate(tracked(self.pieces, "putting the rows in order")):
            yield spill.load([(file, piece, slice(None))])[0]
            keys, (rows, places) = piece.keys.read(), outline.own[at]
            keys["stamp"] = standing[keys["stamp"]]
            keys["stamp"][rows] = places
            stretches = self.of_row[keys["stamp"]]
            if (stretches[1:] < stretches[:-1]).any():
                order = np.argsort(stretches, kind="stable")  # repeated rows keep their order
                piece.values.replace(piece.values.read()[order])
                keys, stretches = keys[order], stretches[order]
            piece.keys.replace(keys)
            self.bounds[at] = stretches.searchsorted(np.arange(self.count + 1))

    def __getitem__(self, stretch: int) -> tuple[Readings, np.ndarray]:
        """After `sort`: its rows, and the outline's row that has each one's time."""
        first, stop = self.bounds[:, stretch], self.bounds[:, stretch + 1]
        some = np.flatnonzero(first < stop).tolist() or [0]
        return self.outline.spill.load([(*self.pieces[at], slice(first[at], stop[at])) for at in some])


def _sampled(spill: Spill) -> np.ndarray:
    """`[track]`: those of which the outline holds every row."""
    sampled = np.zeros(len(spill.head.sensors), bool)
    if spill.head.codes is not None:
        tracks = np.arange(len(sampled))
    else:
        tracks = np.unique([file.columns[0] if spill.long else 0 for file in spill.files])
    every = min(spill.count // limits.PIECE_ROWS, len(tracks) // FEWEST_TRACKS)
    sampled[tracks[:: max(every, 1)]] = True
    return sampled
