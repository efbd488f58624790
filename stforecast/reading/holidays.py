"""Public holidays, of a country or from a file."""

from collections import defaultdict
from datetime import date
from pathlib import Path

import pandas as pd

from stforecast.data.options import ReadOptions
from stforecast.data.regions import Region
from stforecast.data.series import DAY
from stforecast.data.week import WEEKEND
from stforecast.errors import InputError
from stforecast.io.file import FileOptions
from stforecast.io.spelling import TRUTH
from stforecast.io.table import Table
from stforecast.notes import Notes
from stforecast.reading.known import HOLIDAY
from stforecast.reading.tables.contents import open_content
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.periods import durations
from stforecast.reading.tables.time_columns import find_times
from stforecast.reading.time.dates import read_times
from stforecast.reading.time.zones import in_zone

Holidays = dict[str, tuple[date, ...]]  # by name
YEARS_BEFORE, YEARS_AFTER = 5, 30  # the readings. A run keeps the dates, and so outlives the package's rules
YES = ("1", "1.0", "x", *(word for word, true in TRUTH.items() if true))
NO = ("0", "0.0", "none", "", *(word for word, true in TRUTH.items() if not true))
CALENDAR_FROM, LONGEST_BREAK = 3, 100  # rows; days
MOST_NAMES = 100  # more are descriptions of single events, of which nothing can be learned


def find_holidays(place: str, first: date, last: date, options: ReadOptions) -> Holidays:
    """`place` is an ISO 3166 code such as DE-NW, or a file. `first` and `last` span the readings."""
    path, region = Path(place).expanduser(), Region.named(place)
    if region:
        dates = region.holidays(range(first.year - YEARS_BEFORE, last.year + YEARS_AFTER))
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


def tell_of_subdivisions(place: str, first: date, last: date) -> None:
    """A note, if `place` is a country whose subdivisions have more holidays in these years."""
    region = Region.named(place)
    if region:
        region.tell_of_subdivisions(range(first.year, last.year + 1))


def weekend_of(place: str, day: date) -> tuple[int, ...]:
    """The days of rest in force on `day`, as `data.week` lists them. `place` is as for `find_holidays`."""
    region = Region.named(place)
    return region.weekend(day) if region else WEEKEND


def _of_file(path: Path, options: ReadOptions) -> dict[date, str]:
    found = {
        day.date(): name or "holiday"
        for start, length, name in _listed(path, options).dropna().itertuples(index=False)
        for day in pd.date_range(start.normalize(), start + length - pd.Timedelta(seconds=1))
    }
    if not found or len(found) > max(0.6 * (max(found) - min(found)).days, LONGEST_BREAK):
        raise InputError(
            f"{path}: it makes {'most days' if found else 'no day'} a holiday. List the holidays alone, or "
            "add a column `holiday` of 1 and 0."
        )
    return found


def _listed(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The `start`, `lasting` and `name` of each row that is a holiday.

    The file has a column of dates and, optionally, one of last days, one of names, and one of yes or no.
    """
    given, notes = Given(ReadOptions(date_order=options.date_order, timezone=options.timezone)), Notes()
    with open_content(path, FileOptions()) as table:
        times = find_times(table, given, notes) if isinstance(table, Table) else None
        if times is None or not isinstance(table, Table):
            raise InputError(f"{path}: it holds no dates. Write one holiday on each line, as 2024-12-25.")
        stamps = times.stamps(table)
        others = [column for column in range(len(table.names)) if column not in times.columns]
        dates, order = read_times(stamps, given.options, table.row_names(), notes)
        starts = in_zone(dates, options.timezone).tz_localize(None)
        rows = pd.DataFrame({"start": starts, "lasting": starts.normalize() + DAY - starts})
        periods = durations(
            table, stamps, given.with_options(date_order=order or options.date_order).options, notes
        )
        if periods is not None:
            rows["lasting"] = pd.Series(periods.lasting).fillna(rows["lasting"])
        cells = {
            i: table.text(i).to_pandas().fillna("") for i in others if table.kind(i) in ("text", "number")
        }
        flags = [i for i, each in cells.items() if each.isin([*YES, *NO]).all()]
        words = [i for i in cells if i not in flags and table.kind(i) == "text"]
        about = [i for i in cells if HOLIDAY.search(table.plain_names[i])]
    named = next((i for i in (*about, *words) if i in words), None)
    rows["name"] = "" if named is None else cells[named].where(~cells[named].isin(NO), "")
    # Only a calendar of all days needs to say which are holidays. A list's columns say other things.
    calendar = len(rows) > CALENDAR_FROM and rows["start"].diff().median() <= DAY
    if flags := [i for i in flags if i in about] or (flags if calendar and named not in about else []):
        if len(flags) > 1:
            raise InputError(f"{path}: several columns say yes or no. Keep one, named holiday.")
        rows = rows[cells[flags[0]].isin(YES)]
    elif calendar and (rows["name"] == "").mean() > 0.5 and named is not None:
        rows = rows[rows["name"] != ""]
    return rows
