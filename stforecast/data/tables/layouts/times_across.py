"""A column for each time. It is refused, since it would otherwise pass for a wide table."""

import re

from stforecast.data.tables.readings import Request
from stforecast.errors import InputError
from stforecast.io.spelling import kind_of, shown
from stforecast.io.table import Table


def read(table: Table, request: Request) -> None:
    if len(table.names) > 2 and all(map(_is_time, table.names[-2:])):
        raise InputError(
            f"{table.source}: its columns are times, such as {shown(table.names[-1])}. "
            "Give each time a row: transpose the table, or make it long (time, sensor, value)."
        )


def _is_time(name: str) -> bool:
    """An id such as 1-2-3 could be a date too."""
    return kind_of(name) in ("time", "clock") and bool(re.search(r"\d{4}|\d[:h]\d|m$", name))
