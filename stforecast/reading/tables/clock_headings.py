"""Headings that are times of day: 8:00, 8:00-9:00 AM, hour_08 or V32."""

import re
import shlex
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from stforecast.errors import InputError
from stforecast.io.spelling import listed
from stforecast.io.table import Table
from stforecast.reading.tables import headings
from stforecast.reading.tables.given import Given, matching
from stforecast.reading.tables.time_of_day import DAY, HOUR, MINUTE, SLOTS_A_DAY
from stforecast.reading.tables.value_columns import free_columns

_CLOCK = r"(\d\d?)(?:[:h_.]?(\d\d)(?::\d\d)?|h)?[ _]?(?:([ap])\.?m\.?|uhr)?"
SPAN = re.compile(rf"[x_]?{_CLOCK}(?: ?(?:[-\u2013_]|to) ?{_CLOCK})?")
MARKED = re.compile(r"\d[:h]|[\d _][ap]\.?m|uhr")  # as no sensor's number is
NUMBERED = re.compile(r"(.*?) ?(\d{1,4}) ?(\D*)")
HOURLY = re.compile(rf"(?:.*[ \d])?(?:h|hrs|hours|std|{headings.HOUR.pattern})(?: .*)?")
SLOT_LETTERS = re.compile(rf"[vtqx]?|vol|volume|time|{headings.SLOT.pattern}")
FEWEST_HOURS = 8


class Clocks(NamedTuple):
    columns: list[int]
    seconds: np.ndarray  # since midnight, of each column's start
    certain: bool  # else the headings could number sensors just as well


def clock_columns(table: Table, given: Given) -> Clocks | None:
    if not table.headed or table.channels or len(table.names) > DAY // MINUTE + 64:
        return None
    free = free_columns(table, [], given)
    if given.options.keep_columns:
        free = matching(table.names, free, given.options.keep_columns)
    groups: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for i in free:
        if found := NUMBERED.fullmatch(table.plain_names[i]):
            groups[found[1], found[3]][i] = int(found[2])
    runs = [
        run
        for around, numbers in groups.items()
        if (run := _numbered(table, " ".join(around).strip(), numbers))
    ]
    if len(runs) > 1:
        firsts = [table.names[run.columns[0]] for run in runs]
        pattern = re.sub(r"\d+(?=\D*$)", "*", firsts[0])
        raise InputError(
            f"{table.source}: it has several sets of times of day, which start at {listed(firsts)}. "
            f"Choose one, as in --keep-columns {shlex.quote(pattern)}."
        )
    return _written(table, free) or next(iter(runs), None)


def _written(table: Table, free: list[int]) -> Clocks | None:
    """An interval is dated by its start. Times that run to 24:00 are those of the ends."""
    spans = {
        i: found for i in free if len(name := table.names[i]) < 24 and (found := SPAN.fullmatch(name.lower()))
    }
    marked = {i: found for i, found in spans.items() if MARKED.search(found[0])}
    spans = marked or {i: found for i, found in spans.items() if found[2] or found[4]}  # 0830, or 8-9
    seconds = np.array([_start(*found.groups()) for found in spans.values()])
    lettered = all(found[0].endswith("h") for found in spans.values())  # and so may 8H and 9H
    if len(spans) < (FEWEST_HOURS if lettered else 2) or seconds.max() > DAY:
        return None
    step = np.diff(np.sort(seconds)).min()
    if not marked and (len(spans) < 24 or len(spans) * step != DAY):
        return None
    certain = bool(marked) or any(found[4] or found[0].startswith("0") for found in spans.values())
    return Clocks(list(spans), seconds - step * (seconds.max() == DAY and seconds.min() > 0), certain)


def _start(hour: str, minute: str | None, half: str | None, *end: str | None) -> int:
    seconds = (int(hour) % 12 + 12 * (half == "p") if half else int(hour)) * HOUR + int(minute or 0) * MINUTE
    if not half and end and end[0] and end[2]:  # in 11:00-12:00PM, only the end is after noon
        last = _start(end[0], end[1], end[2])
        return (last - (last - seconds) % (DAY // 2)) % DAY
    return seconds


def _numbered(table: Table, word: str, numbers: dict[int, int]) -> Clocks | None:
    """A whole day's steps, counted from 0 or from 1, or some of its hours."""
    counted = np.array(list(numbers.values()))
    least = 24 if word == "h" else FEWEST_HOURS if len(word) < 4 else 2  # HR 1 and HR 2 may be sensors
    hourly = HOURLY.fullmatch(word) and len(counted) >= least
    if len(counted) < 2 or len(set(counted)) != len(counted) or np.ptp(counted) != len(counted) - 1:
        return None
    if hourly and counted.max() <= 24 and len(counted) <= 24:
        return Clocks(list(numbers), (counted - (counted.max() == 24)) * HOUR, True)
    if counted.min() > 1 or len(counted) not in (24, *SLOTS_A_DAY) or not SLOT_LETTERS.fullmatch(word):
        return None
    certain = len(word) > 1 or table.plain_names[next(iter(numbers))] == "v00"
    return Clocks(list(numbers), (counted - counted.min()) * (DAY // len(counted)), certain)
