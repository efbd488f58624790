"""Which columns of a table hold readings, and their numbers as one array."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stforecast.data.tables.flagged import blank_flagged
from stforecast.data.tables.numbers import read_numbers
from stforecast.data.tables.readings import Request, no_column
from stforecast.errors import InputError, warn
from stforecast.io.limits import check_memory
from stforecast.io.spelling import find_name, shown
from stforecast.io.table import Table


class Channels(NamedTuple):
    """The targets, and then the further inputs."""

    places: list[int | None]  # None for an input that a run reads, and this file lacks
    names: list[str]
    targets: int


def free_columns(table: Table, times: list[int], request: Request) -> list[int]:
    """Those that may hold ids or readings."""
    if request.run_freq is None:
        request.columns(table.source, table.names, "--known-columns")  # which refuses a misspelt name
    known = [find_name(table.names, name) for name in request.wanted(table.names, "--known-columns")]
    columns = range(len(table.names))
    taken = {*times, *known, *request.matching(table.names, columns, request.options.drop_columns)}
    return [i for i in columns if i not in taken]


def gather(table: Table, grid: Sequence[Sequence[int | None]], request: Request) -> np.ndarray:
    """float32 [row, sensor, channel] from the column of each sensor and channel.

    None gives NaN, as does a reading that a quality flag rules out.
    """
    columns = [column for channels in grid for column in channels]
    check_memory(4 * len(table.rows) * len(columns), f"{table.source}: its {len(table.rows):,} rows")
    present = [column for column in columns if column is not None]
    values = read_numbers(table, present, request.options.decimal, settled=request.settled)
    if len(present) < len(columns):
        padded = np.full((len(values), len(columns)), np.nan, np.float32)
        padded[:, [column is not None for column in columns]] = values
        values = padded
    values = values.reshape(len(values), len(grid), -1)
    blank_flagged(values, table, grid, request)
    return values


def named_targets(source: str, names: Sequence[str], request: Request, lapses: bool) -> list[int]:
    """Those of --value-column. If it `lapses`, a run's one target may go without its name."""
    targets, wanted = (
        request.columns(source, names, "--value-column"),
        request.wanted(names, "--value-column"),
    )
    if wanted and not targets and (len(wanted) > 1 or not lapses):
        absent = next(name for name in wanted if find_name(names, name) is None)
        raise no_column(source, "--value-column", absent, names)
    return targets


def with_inputs(source: str, names: Sequence[str], targets: list[int], request: Request) -> Channels:
    inputs = request.wanted(names, "--input-columns")
    if not request.columns(source, names, "--input-columns"):
        for name in (name for name in inputs if find_name(names, name) is None):
            warn(f"{source}: no column {shown(name)}; it counts as missing.")
    for name in request.wanted(names, "--known-columns"):
        if find_name(names, name) in targets:
            raise InputError(f"{source}: {shown(name)} is to be forecast. Leave it out of --known-columns.")
    places = [*targets, *(find_name(names, name) for name in inputs)]
    return Channels(places, [*(names[i] for i in targets), *inputs], len(targets))


def pick_channels(source: str, names: list[str], request: Request) -> Channels:
    """Among the channels that every sensor has. The first is the default."""
    if not (targets := named_targets(source, names, request, lapses=len(names) == 1)) and len(names) > 1:
        request.notes.append(f"Took channel {names[0]} of {len(names)}; --value-column chooses another.")
    return with_inputs(source, names, targets or [0], request)
