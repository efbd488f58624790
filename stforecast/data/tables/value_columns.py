"""Which columns of a table hold readings, and their numbers as one array."""

from collections.abc import Sequence

import numpy as np

from stforecast.data.tables import headings
from stforecast.data.tables.numbers import read_numbers
from stforecast.data.tables.readings import Request, no_column
from stforecast.io.limits import check_memory
from stforecast.io.spelling import find_name, listed
from stforecast.io.table import Table, matches


def without_helpers(table: Table, free: list[int], request: Request) -> list[int]:
    """Without the row numbers, totals and calendar fields that a spreadsheet gathers."""

    def counts_rows(i: int) -> bool:
        whole = matches(cells := table.text(i), r"^\d+(?:\.0)?$")
        return bool(whole.all()) and (len(cells.unique()) == len(cells) or not table.names[i])

    counters = [i for i in table.named(headings.COUNTER, headings.TIME) if table.names[i] or i < 2]
    counters = [i for i in counters if i in free and counts_rows(i)]
    helpers = set(counters + table.named(headings.CALENDAR, headings.TOTAL)).intersection(free)
    kept = [i for i in free if i not in helpers]
    if not any(table.kind(i) in ("number", "empty") for i in kept):  # a lone "total" is the reading
        return [i for i in free if i not in counters or table.names[i]]
    if names := [table.names[i] for i in sorted(helpers) if table.names[i]]:
        request.notes.append(f"Left out {listed(names)}: not readings.")
    return kept


def input_columns(table: Table, request: Request) -> list[int | None]:
    found = [request.columns(table, "--input-columns", name) for name in request.options.input_columns]
    return [columns[0] if columns else None for columns in found]


def gather(table: Table, grid: Sequence[Sequence[int | None]], request: Request) -> np.ndarray:
    """float32 [row, sensor, channel] from the column of each sensor and channel; None gives NaN."""
    columns = [column for channels in grid for column in channels]
    check_memory(4 * len(table.rows) * len(columns), f"{table.source}: its {len(table.rows):,} rows")
    present = [column for column in columns if column is not None]
    values = read_numbers(table, present, request.options.decimal)
    if len(present) < len(columns):
        padded = np.full((len(values), len(columns)), np.nan, np.float32)
        padded[:, [column is not None for column in columns]] = values
        values = padded
    return values.reshape(len(values), len(grid), -1)


def pick_channels(source: str, names: list[str], request: Request) -> tuple[list[int | None], list[str]]:
    """The places and names of the target and the further inputs among `names`."""
    wanted, inputs = request.options.value_column, request.options.input_columns

    def find(flag: str, name: str) -> int | None:
        if (found := find_name(names, name)) is not None:
            return found
        if flag == "--value-column" and len(names) > 1:
            raise no_column(source, flag, name, names)
        request.absent(source, flag, name, names)
        return None

    if wanted is None and len(names) > 1:
        request.notes.append(f"Took channel {names[0]} of {len(names)}; --value-column chooses another.")
    target = (wanted and find("--value-column", wanted)) or 0
    return [target, *(find("--input-columns", name) for name in inputs)], [names[target], *inputs]
