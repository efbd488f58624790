"""Cells to timestamps.

Left to guess, pandas and dateutil choose the order of day and month cell by cell, or from the first cell.
Only the whole column can tell, so pandas reads it strictly in each order, and the one that fits is kept.
"""

import datetime
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.options import ReadOptions
from stforecast.errors import InputError
from stforecast.io.place import Where
from stforecast.io.spelling import COMPACT_TIME, TIME, ZONE_HOURS, shown
from stforecast.io.table import lower_text, matches
from stforecast.notes import NoteKind, Notes
from stforecast.reading.time.languages import in_english
from stforecast.reading.time.zones import hours_by_abbreviation, zone_of_offsets

Refuse = Callable[[np.ndarray, str], None]

YEARS = (1900, 2200)
NOT_A_TIME = "is not a date and time. Correct it, or name another column with --time-column."
WRONG_YEAR = f"is outside the years {YEARS[0]} to {YEARS[1]}. Correct its year."
EPOCH_UNITS = {"seconds": 10**9, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}  # in ns
EPOCH_SECONDS = (1e8, 7e9)  # 1973 to 2191
SERIAL_ORIGIN = "1899-12-30"
SERIAL_DAYS = (20_000, 100_000)  # a spreadsheet's days since then: 1954 to 2173
# A date's three fields, without their punctuation. The first formats are the same in any order.
CLEAR_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y")
FORMATS = {
    "dmy": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%d %b %y"),
    "ymd": ("%y %m %d", "%y %b %d", "%d %m %Y"),
}


class Times(NamedTuple):
    instants: pd.DatetimeIndex  # in nanoseconds, NaT for an empty cell
    date_order: str | None = None  # of dates that were written in numbers alone, like 01/02/2024


def parse_times(
    cells: pa.Array, options: ReadOptions, where: Where, notes: Notes | None = None
) -> pd.DatetimeIndex:
    """`read_times`, where the order of the dates is of no further use."""
    return read_times(cells, options, where, notes or Notes()).instants


def read_times(cells: pa.Array, options: ReadOptions, where: Where, notes: Notes) -> Times:
    if pa.types.is_timestamp(cells.type):
        return Times(_typed_times(cells, where))
    coded = lower_text(cells).dictionary_encode()
    codes = coded.indices.fill_null(-1).to_numpy()
    if not len(text := coded.dictionary):
        return Times(pd.DatetimeIndex([pd.NaT] * len(cells), dtype="datetime64[ns]"))

    def refuse(wrong: np.ndarray, why: str) -> None:
        if wrong.any():
            row = int(np.argmax(codes == wrong.argmax()))
            raise InputError(f"{where(row)}: {shown(cells[row])} {why}")

    text = _spell_out(pc.replace_substring_regex(text, r"\s+", " "))
    numeric = matches(text, r"^\d+(?:[.,]\d+)?(?:e\+?\d+)?$")
    if numeric.mean() > 0.5:
        refuse(~numeric, NOT_A_TIME)
        times, order = _counted_times(text, refuse, notes), None
    else:
        times, order = _written_times(text, options, notes, refuse)
    return Times(times.take(codes, allow_fill=True, fill_value=pd.NaT), order)


def _typed_times(cells: pa.Array, where: Where) -> pd.DatetimeIndex:
    instants = cells.to_numpy(zero_copy_only=False)
    years = instants.astype("datetime64[Y]").astype(np.int64) + 1970
    if (wrong := ~np.isnat(instants) & ((years < YEARS[0]) | (years > YEARS[1]))).any():
        row = int(wrong.argmax())
        raise InputError(f"{where(row)}: {shown(instants[row])} {WRONG_YEAR}")
    times = pd.DatetimeIndex(instants.astype("datetime64[ns]"))
    try:
        return times.tz_localize("UTC").tz_convert(cells.type.tz) if cells.type.tz else times
    except (KeyError, ValueError, OSError):
        raise InputError(f"{where(0)}: unknown time zone {shown(cells.type.tz)}. Save it as UTC.") from None


def _spell_out(text: pa.Array) -> pa.Array:
    """20240131T0805 as 2024-01-31 08:05. Most cells must agree, since an epoch can look the same."""
    if matches(text, r"^[2-9]\d{4} \d").all():  # a spreadsheet's day, and a time of day
        days = np.datetime64(SERIAL_ORIGIN) + _number(pc.utf8_slice_codeunits(text, 0, 5)).astype(int)
        clocks = pc.utf8_slice_codeunits(text, 6).cast(pa.string())
        return pc.binary_join_element_wise(pa.array(days).cast(pa.string()), clocks, " ")
    if matches(text, r"^\d{6}(?: |$)").mean() > 0.9:  # 240131, in any order
        return pc.replace_substring_regex(text, r"^(\d\d)(\d\d)(\d\d)\b", r"\1-\2-\3")
    clock = r"[t _]?([0-2]\d):?([0-5]\d)"
    if matches(text, rf"{COMPACT_TIME}(?:$|[t _]|(?:[01]\d|2[0-4])(?:[0-5]\d){{0,2}}$)").mean() < 0.9:
        return text
    text = pc.replace_substring_regex(text, rf"{COMPACT_TIME}{clock}:?([0-5]\d)", r"\1-\2-\3 \4:\5:\6")
    text = pc.replace_substring_regex(text, rf"{COMPACT_TIME}{clock}", r"\1-\2-\3 \4:\5")
    return pc.utf8_rtrim_whitespace(pc.replace_substring_regex(text, COMPACT_TIME + "[t _]?", r"\1-\2-\3 "))


def _counted_times(text: pa.Array, refuse: Refuse, notes: Notes) -> pd.DatetimeIndex:
    counts = _number(text)
    typical = np.median(counts)
    if SERIAL_DAYS[0] < typical < SERIAL_DAYS[1]:
        refuse((counts < SERIAL_DAYS[0]) | (counts > SERIAL_DAYS[1]), NOT_A_TIME)
        notes.add(NoteKind.TIME_SPELLING, "Read the times as spreadsheet serial numbers.")
        return pd.to_datetime(counts, unit="D", origin=SERIAL_ORIGIN).round("s").as_unit("ns")
    unit = min(EPOCH_UNITS, key=lambda unit: abs(np.log1p(typical) + np.log(EPOCH_UNITS[unit] / 1e18)))
    seconds = counts * (EPOCH_UNITS[unit] / 1e9)
    refuse((seconds < EPOCH_SECONDS[0]) | (seconds > EPOCH_SECONDS[1]), NOT_A_TIME)
    notes.add(NoteKind.TIME_SPELLING, f"Read the times as {unit} since 1970.")
    return pd.to_datetime(np.round(seconds * 1e3).astype(np.int64), unit="ms", utc=True).as_unit("ns")


def _number(text: pa.Array) -> np.ndarray:
    """0 for a field that is absent."""
    return pc.utf8_lpad(pc.replace_substring(text, ",", "."), 1, "0").cast(pa.float64()).to_numpy()


def _written_times(text: pa.Array, options: ReadOptions, notes: Notes, refuse: Refuse) -> Times:
    if (parts := pc.extract_regex(text, TIME)).null_count:
        parts = pc.extract_regex(in_english(text), TIME)
    refuse(parts.is_null().to_numpy(zero_copy_only=False), NOT_A_TIME)
    days, order = _days(parts, options.date_order, notes, refuse)

    hour, minute, seconds = (_number(parts.field(name)) for name in ("hour", "minute", "seconds"))
    twelve, afternoon = matches(parts.field("half"), "."), matches(parts.field("half"), "p")
    refuse((minute > 59) | (seconds >= 60) | (twelve & (hour > 12)), NOT_A_TIME)
    seconds = np.where(twelve, hour % 12 + 12 * afternoon, hour) * 3600 + minute * 60 + seconds
    refuse(seconds > 86_400, NOT_A_TIME)
    if (seconds == 86_400).any():
        notes.add(
            NoteKind.TIME_SPELLING,
            "Took 24:00 for the next midnight, so a reading may be dated by its interval's end.",
        )
    wall = days * 86_400 * 10**9 + np.round(seconds * 1e6).astype(np.int64) * 1000
    return Times(_zoned(wall, parts, options, notes, refuse), order)


def _zoned(
    wall: np.ndarray, parts: pa.StructArray, options: ReadOptions, notes: Notes, refuse: Refuse
) -> pd.DatetimeIndex:
    """`wall` holds the times as written, in nanoseconds, without their offsets."""
    zones = pc.binary_join_element_wise(*(parts.field(f).cast(pa.string()) for f in ("zone", "offset")), "|")
    coded = zones.dictionary_encode()
    spellings = coded.dictionary.to_pylist()
    if len(spellings) > 4 and all(zone.startswith("|-") for zone in spellings):
        notes.add(
            NoteKind.TIME_SPELLING, "Read times like 08:00-08:15 as intervals, each dated by its start."
        )
        spellings = ["|"]
    if spellings == ["|"]:
        return pd.DatetimeIndex(wall.view("datetime64[ns]"))
    zone_hours = ZONE_HOURS | hours_by_abbreviation(options.timezone)
    if any(zone.startswith("cst") for zone in spellings) and zone_hours["cst"] == ZONE_HOURS["cst"]:
        notes.add(
            NoteKind.ZONE, "Took CST for US Central time; --timezone Asia/Shanghai takes it for China's."
        )
    bare = matches(zones, r"^\|$")
    if bare.mean() < 0.5:
        refuse(bare, "has no UTC offset, and other rows have one. Give it one.")
    else:
        refuse(~bare, "has a UTC offset, and other rows have none. Give all rows one, or none.")
    offsets = np.array([_offset_seconds(zone, zone_hours) for zone in spellings])[coded.indices.to_numpy()]
    refuse(np.abs(offsets) > 14 * 3600, "has an impossible UTC offset. Correct it.")
    times = pd.DatetimeIndex((wall - offsets * 10**9).view("datetime64[ns]"), tz="UTC")
    if options.timezone:
        return times
    if (offsets == offsets[0]).all():
        return times.tz_convert(datetime.timezone(datetime.timedelta(seconds=int(offsets[0]))))
    if (zone := zone_of_offsets(times, offsets)) is None:
        refuse(offsets != offsets[0], "changes the UTC offset as no time zone does. Give --timezone.")
    notes.add(NoteKind.ZONE, f"The UTC offsets follow the rules of {zone}; --timezone names another zone.")
    return times.tz_convert(zone)


def _offset_seconds(spelling: str, zone_hours: Mapping[str, float]) -> int:
    zone, offset = spelling.split("|")
    digits = "".join(filter(str.isdigit, offset)) or "0"
    hours, minutes = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
    sign = -1 if offset.startswith("-") else 1
    return round(zone_hours.get(zone, 0) * 3600) + sign * (int(hours) * 3600 + int(minutes) * 60)


def _days(
    parts: pa.StructArray, given: str | None, notes: Notes, refuse: Refuse
) -> tuple[np.ndarray, str | None]:
    """Days since 1970, in the one order of fields that the column allows, and that order if it matters."""
    fields = [parts.field(name).cast(pa.string()) for name in ("first", "second", "third")]
    coded = pc.binary_join_element_wise(*fields, " ").dictionary_encode()
    codes = coded.indices.to_numpy()
    dates = pd.Series(coded.dictionary.to_pylist()).str.replace(r"([a-z]{3})[a-z]+", r"\1", regex=True)
    years = dates.str.extract(r"(\d{3,})", expand=False).astype(float).to_numpy()
    refuse(((years < YEARS[0]) | (years > YEARS[1]))[codes], WRONG_YEAR)

    orders = [given] if given else ["dmy"]
    if not given and not matches(parts.field("mark"), r"\.").all():  # nobody writes month.day.year
        orders.append("mdy")
    if not given and not dates.str.contains(r"\d{3}$| [a-z]").any():
        orders.append("ymd")
    days = {order: _read_dates(dates, CLEAR_FORMATS + FORMATS[order])[codes] for order in orders}
    fewest_wrong = min(map(np.isnat, days.values()), key=np.count_nonzero)
    refuse(
        fewest_wrong, "is no date in the order that the other rows use. Correct it, or check --date-order."
    )

    spans = {order: np.ptp(days[order]) + 1 for order in orders if not np.isnat(days[order]).any()}
    order, *others = sorted(spans, key=spans.__getitem__)
    if rivals := [other for other in others if (days[other] != days[order]).any()]:
        # Readings come on days that follow each other; with the fields swapped they lie months apart.
        if spans[rivals[0]] < 5 * spans[order]:
            flags = " or ".join(f"--date-order {each}" for each in [order, *rivals])
            refuse(days[rivals[0]] != days[order], f"does not show which field is the day. Give {flags}.")
        notes.add(
            NoteKind.DATE_ORDER, f"Read the dates as {order}, which puts the days together (--date-order)."
        )
    in_numbers = dates.str.fullmatch(r"\d\d? \d+ \d+").any()
    return days[order].astype(np.int64), order if in_numbers else None


def _read_dates(dates: pd.Series, formats: tuple[str, ...]) -> np.ndarray:
    """NaT for a date that fits none of the formats."""
    days = np.full(len(dates), "NaT", "datetime64[D]")
    for each in formats:
        if (left := np.isnat(days)).any():
            days[left] = pd.to_datetime(dates[left], format=each, errors="coerce").to_numpy("datetime64[D]")
    return days
