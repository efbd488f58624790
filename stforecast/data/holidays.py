"""Public holidays, of a country or from a file."""

import re
from collections import defaultdict
from datetime import date
from pathlib import Path

from stforecast.data.options import ReadOptions
from stforecast.data.tables.contents import open_content
from stforecast.data.tables.readings import Request
from stforecast.data.tables.time_columns import row_times
from stforecast.data.time.dates import parse_times
from stforecast.errors import InputError
from stforecast.io.file import FileOptions
from stforecast.io.spelling import listed
from stforecast.io.table import Table

Holidays = dict[str, tuple[date, ...]]  # by name
YEARS_BEFORE, YEARS_AFTER = 5, 30  # the readings. A run keeps the dates, and so outlives the package's rules
MOST_NAMES = 100  # more are descriptions of single events, of which nothing can be learned


def find_holidays(place: str, first: date, last: date, options: ReadOptions) -> Holidays:
    """`place` is an ISO 3166 code such as DE-NW, or a file. `first` and `last` span the readings."""
    path, code = (
        Path(place).expanduser(),
        re.fullmatch(r"([A-Z]{2,3})(?:[-_ ](\w{1,3}))?", place.strip().upper()),
    )
    if code and not path.is_file():
        dates = _of_country(code[1], code[2], range(first.year - YEARS_BEFORE, last.year + YEARS_AFTER))
    elif path.exists():
        dates = _of_file(path, options)
    else:
        raise InputError(f"--holidays {place}: no such file, and no code such as US, US-MN or DE-NW.")
    by_name = defaultdict(list)
    for day, name in sorted(dates.items()):
        by_name[name].append(day)
    if len(by_name) > MOST_NAMES:
        return {"holiday": tuple(sorted(dates))}
    return {name: tuple(days) for name, days in by_name.items()}


def _of_country(country: str, subdivision: str | None, years: range) -> dict[date, str]:
    import holidays

    supported = holidays.list_supported_countries()
    if country not in supported:
        raise InputError(
            f"--holidays: {country} is no country's ISO 3166 code. Give one such as US or DE-NW."
        )
    if subdivision and subdivision not in supported[country]:
        known = f"It has {listed(supported[country], 60)}" if supported[country] else f"Give {country} alone"
        raise InputError(f"--holidays: {country} has no subdivision {subdivision}. {known}.")
    return dict(holidays.country_holidays(country, subdivision, years, language="en_US"))


def _of_file(path: Path, options: ReadOptions) -> dict[date, str]:
    """A column of dates and, optionally, one of names."""
    request = Request(ReadOptions(date_order=options.date_order))
    with open_content(path, FileOptions()) as table:
        stamps, others = row_times(table, request) if isinstance(table, Table) else (None, [])
        if stamps is None or not isinstance(table, Table):
            raise InputError(f"{path}: it holds no dates. Write one holiday on each line, as 2024-12-25.")
        times = parse_times(stamps, request, table.row_names())
        names = ["holiday"] * len(times)
        if named := [column for column in others if table.kind(column) == "text"]:
            codes, texts = table.labels(named[0])
            names = [texts[code].casefold() or "holiday" for code in codes]
    return {
        time.date(): name for time, name, blank in zip(times, names, times.isna(), strict=True) if not blank
    }
