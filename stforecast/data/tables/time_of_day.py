"""A time of day that is written as one number: 8, 830, 510 or 30600."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.data.tables import headings
from stforecast.data.tables.readings import Request
from stforecast.data.time.timing import expected_interval
from stforecast.errors import InputError
from stforecast.io.spelling import shown
from stforecast.io.table import Table, matches

MINUTE, HOUR, DAY = 60, 3600, 86_400  # seconds
SLOTS_A_DAY = (48, 96, 144, 288)


def spell_clocks(seconds: np.ndarray) -> pa.Array:
    return pa.array([f"{s // HOUR:02}:{s // MINUTE % 60:02}:{s % 60:02}" for s in seconds], pa.large_string())


def numbered_clock(table: Table, column: int, request: Request) -> pa.Array:
    """The column as 08:30:00, in the one unit that fits all its numbers."""
    coded = pc.replace_substring_regex(table.text(column), r"[.,]0+$", "").dictionary_encode()
    if (wrong := ~matches(coded.dictionary, r"^\d{1,6}$")).any():
        row = pc.index(coded.indices, int(wrong.argmax())).as_py()
        raise InputError(
            f"{table.where(row, column)}: {shown(table.column(column)[row])} is no time of day, or has a "
            "fraction that may be of an hour or of a day. Write the time of day as 08:30."
        )
    if not len(numbers := coded.dictionary.cast(pa.int64()).to_numpy()):
        return table.text(column)
    earlier: dict[int, int] = request.once(f"seconds in column {column}", dict)  # of a file's earlier pieces
    own, numbers = len(numbers), np.array([*numbers, *earlier.keys() - numbers.tolist()])
    runs = f"{table.source}: column {shown(table.names[column])} runs from {numbers.min()} to {numbers.max()}"
    freq = (interval := expected_interval(request)) and int(interval.total_seconds())
    units = _units(numbers, freq, request.options.time_unit)
    if given := request.options.time_unit:
        if given not in units:
            raise InputError(f"{runs}, which is no time of day in {given}. Check --time-unit.")
        units = {given: units[given]}
    for fits in _evidence(table.plain_names[column], coded.dictionary, freq):
        units = {unit: seconds for unit, seconds in units.items() if fits(unit, seconds)} or units
    if len({seconds.tobytes() for seconds in units.values()}) != 1:
        flags = " or ".join(f"--time-unit {unit}" for unit in units)
        remedy = f"Give {flags}." if units else "Write the time of day as 08:30."
        raise InputError(f"{runs}, which does not show its unit. {remedy}")
    request.time_unit, seconds = next(iter(units.items()))
    for number, second in zip(numbers.tolist(), seconds.tolist(), strict=True):
        if earlier.setdefault(number, second) != second:
            raise InputError(
                f"{runs}, and its first rows suggested another unit. Give --time-unit {request.time_unit}."
            )
    if request.time_unit not in ("hours", "hhmm") and not given:
        request.notes.append(
            f"Read {shown(table.names[column])} as {request.time_unit} since midnight (--time-unit)."
        )
    return spell_clocks(seconds[:own]).take(coded.indices)


def _units(numbers: np.ndarray, freq: int | None, given: str | None) -> dict[str, np.ndarray]:
    """Seconds since midnight, by each unit in which the numbers stay within a day."""
    units = {"hours": numbers * HOUR}
    if (numbers % 100 < 60).all():
        units["hhmm"] = numbers // 100 * HOUR + numbers % 100 * MINUTE
        if (numbers // 100 % 100 < 60).all() and (numbers.max() > 2400 or given == "hhmmss"):
            units["hhmmss"] = numbers // 10_000 * HOUR + numbers // 100 % 100 * MINUTE + numbers % 100
    units |= {"minutes": numbers * MINUTE, "seconds": numbers}
    if slot := freq or next((DAY // n for n in SLOTS_A_DAY if n - 1 <= numbers.max() <= n), None):
        units["steps"] = numbers * slot
    return {unit: seconds for unit, seconds in units.items() if seconds.max() <= DAY}


def _step(seconds: np.ndarray) -> int:
    return int(np.gcd.reduce(seconds - seconds.min()) or seconds[0] or DAY)


def _evidence(name: str, cells: pa.Array, freq: int | None) -> list[Callable[[str, np.ndarray], object]]:
    """What speaks for a unit, the weightiest first."""
    hourly, timely = headings.HOUR.fullmatch(name), not headings.SLOT.fullmatch(name)
    padded = matches(cells, r"^0\d{3}").any()
    return [
        lambda unit, _: (hourly and unit in ("hours", "hhmm")) or re.search(rf"\b{unit[:3]}", name),
        lambda unit, _: padded and unit.startswith("hhmm"),
        lambda _, seconds: len(seconds) > 1 and _step(seconds) == freq,
        lambda _, seconds: freq and _step(seconds) % freq == 0,
        lambda unit, _: unit == "hours" and timely and (freq or HOUR) >= HOUR,
        lambda _, seconds: _step(seconds) % MINUTE == 0 and DAY % _step(seconds) == 0,
        lambda _, seconds: len(seconds) > 0.9 * np.ptp(seconds) / _step(seconds),  # few steps are skipped
        lambda _, seconds: np.ptp(seconds) > DAY / 2 and (timely or _step(seconds) <= HOUR),
    ]
