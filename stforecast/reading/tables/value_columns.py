"""Which columns of a table hold readings, and their numbers as one array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from stforecast.errors import InputError, warn
from stforecast.io.limits import check_memory
from stforecast.io.spelling import find_name, shown
from stforecast.io.table import Table
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables.flag_columns import Flag
from stforecast.reading.tables.flagged import blank_flagged, heeded_flags
from stforecast.reading.tables.given import Given, matching, no_column
from stforecast.reading.tables.numbers import decimal_mark, parse_numbers
from stforecast.reading.tables.seen import Seen


class Channels(NamedTuple):
    """The targets, and then the further inputs."""

    places: list[int | None]  # None for an input that a run reads, and this file lacks
    names: list[str]
    targets: int


@dataclass(frozen=True)
class ValueColumns:
    grid: tuple[tuple[int | None, ...], ...]  # [sensor or time, channel]: the column, or None if it is absent
    channels: tuple[str, ...]
    targets: int  # the first so many channels are forecast
    flags: tuple[Flag, ...]  # of quality
    mark: str | None  # the decimal one; None while no cell has had any
    given_mark: str | None  # by --decimal, for cells that leave it open

    @property
    def target_columns(self) -> list[int]:
        return [column for channels in self.grid for column in channels[: self.targets] if column is not None]

    def read(self, table: Table, seen: Seen) -> np.ndarray:
        """float32 [row, sensor or time, channel]. NaN for an absent column, and for a flagged reading."""
        columns = [column for channels in self.grid for column in channels]
        check_memory(4 * len(table.rows) * len(columns), f"{table.source}: its {len(table.rows):,} rows")
        present = [column for column in columns if column is not None]
        values = parse_numbers(table, present, self.mark or self.given_mark or "point")
        if len(present) < len(columns):
            padded = np.full((len(values), len(columns)), np.nan, np.float32)
            padded[:, [column is not None for column in columns]] = values
            values = padded
        values = values.reshape(len(values), len(self.grid), -1)
        if self.flags:
            blank_flagged(values, table, self.grid, self.flags, seen.flags)
        return values

    def with_mark_of(self, table: Table, notes: Notes) -> Self:
        if self.mark:
            return self
        present = [column for channels in self.grid for column in channels if column is not None]
        return replace(self, mark=decimal_mark(table, present, self.given_mark, notes))


def find_values(
    table: Table,
    grid: Sequence[Sequence[int | None]],
    given: Given,
    notes: Notes,
    channels: Sequence[str] = ("value",),
    targets: int = 1,
) -> ValueColumns:
    """These columns, with their quality flags and their decimal mark."""
    flags = heeded_flags(table, grid, given)
    values = ValueColumns(
        tuple(map(tuple, grid)), tuple(channels), targets, flags, None, given.options.decimal
    )
    return values.with_mark_of(table, notes)


def free_columns(table: Table, taken: Sequence[int], given: Given) -> list[int]:
    """Those that may hold ids or readings: not `taken`, not known inputs and not dropped."""
    given.columns(table.source, table.names, "known_columns")  # which refuses a misspelt name
    known = [find_name(table.names, name) for name in given.wanted(table.names, "known_columns")]
    columns = range(len(table.names))
    others = {*taken, *known, *matching(table.names, columns, given.options.drop_columns)}
    return [column for column in columns if column not in others]


def named_targets(source: str, names: Sequence[str], given: Given, lapses: bool) -> list[int]:
    """Those of --value-column. If it `lapses`, a run's one target may go without its name."""
    targets = given.columns(source, names, "value_column")
    wanted = given.wanted(names, "value_column")
    if wanted and not targets and (len(wanted) > 1 or not lapses):
        absent = next(name for name in wanted if find_name(names, name) is None)
        raise no_column(source, "--value-column", absent, names)
    return targets


def with_inputs(source: str, names: Sequence[str], targets: list[int], given: Given) -> Channels:
    inputs = given.wanted(names, "input_columns")
    if not given.columns(source, names, "input_columns"):
        for name in inputs:
            if find_name(names, name) is None:
                warn(f"{source}: no column {shown(name)}; it counts as missing.")
    for name in given.wanted(names, "known_columns"):
        if find_name(names, name) in targets:
            raise InputError(f"{source}: {shown(name)} is to be forecast. Leave it out of --known-columns.")
    places = [*targets, *(find_name(names, name) for name in inputs)]
    return Channels(places, [*(names[i] for i in targets), *inputs], len(targets))


def pick_channels(source: str, names: list[str], given: Given, notes: Notes) -> Channels:
    """Among the channels that every sensor has. The first is the default."""
    targets = named_targets(source, names, given, lapses=len(names) == 1)
    if not targets and len(names) > 1:
        text = f"Took channel {names[0]} of {len(names)}; --value-column chooses another."
        notes.add(NoteKind.VALUE_COLUMN, text, names[:1])
    return with_inputs(source, names, targets or [0], given)
