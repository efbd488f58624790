"""Intervals as people write them: 30s, 5min, 1h or 1d."""

import re

import pandas as pd

from stforecast.errors import InputError
from stforecast.io.spelling import shown

UNITS = {"s|secs?|seconds?": 1, "t|m|mins?|minutes?": 60, "h|hrs?|hours?": 3600, "d|days?": 86_400}
UNITS["w|weeks?"] = 7 * 86_400


def parse_interval(flag: str, text: str | None) -> pd.Timedelta | None:
    """pandas' own spellings differ between its versions, and it takes a bare 5 for nanoseconds."""
    if text is None:
        return None
    for unit, seconds in UNITS.items():
        found = re.fullmatch(rf"(\d{{1,6}}(?:\.\d+)?)? ?(?:{unit})", text.strip(), re.IGNORECASE)
        if found and 0.001 <= (length := float(found[1] or 1) * seconds) <= 366 * 86_400:
            return pd.Timedelta(milliseconds=round(length * 1000))
    raise InputError(f"{flag}: {shown(text)} is not an interval. Give one like 30s, 5min, 1h or 1d.")


def spell_interval(interval: pd.Timedelta) -> str:
    seconds = interval.total_seconds()
    for unit, size in [("d", 86_400), ("h", 3600), ("min", 60)]:
        if seconds % size == 0:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:g}s"
