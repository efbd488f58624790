"""Numbers and durations as a person reads them, whatever the data's units and interval."""

import math
from collections.abc import Sequence
from pathlib import PurePath

from stforecast.errors import InputError

SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
UNDEFINED = "n/a"


def format_number(value: float | None) -> str:
    """Three decimals, or three significant digits where that is more: 3.044, 0.0512, 5.12e-08."""
    if value is None:
        return UNDEFINED
    return f"{value:#.3g}" if 0 < abs(value) < 0.1 else f"{value:.3f}"


def column_format(size: float | None) -> str:
    """A format that lines up figures about as large as `size`, and shows four digits of them."""
    decimals = 3 - math.floor(math.log10(abs(size))) if size else 3
    return ".3e" if decimals > 6 else f".{max(decimals, 0)}f"


def format_duration(seconds: float) -> str:
    """Minutes under two hours, then the largest unit that is exact: 90 min, 2.5 hours, 1 day, 12 weeks."""
    for unit, fraction in ("week", 1), ("day", 1), ("hour", 0.25):
        count = seconds / SECONDS[unit]
        if seconds >= 2 * SECONDS["hour"] and count % fraction == 0:
            return f"{count:g} {unit}{'' if count == 1 else 's'}"
    return f"{seconds / 60:g} min"


def split_units(unit: str | None, targets: int) -> tuple[str, ...] | None:
    """`--unit` as one for each target."""
    if unit is None:
        return None
    units = tuple(each.strip() for each in unit.split("+")) if targets > 1 else (unit.strip(),)
    if len(units) not in (1, targets):
        raise InputError(f"--unit {unit}: give one unit, or one for each of the {targets} targets.")
    return units * (targets // len(units))


def dataset_name(source: str) -> str:
    """`data/metr-la.csv.gz` is `metr-la`."""
    return PurePath(source).name.partition(".")[0] or source


def joined(words: Sequence[str]) -> str:
    """As in a sentence: a, b and c."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
