"""Local time: which zone a file is in, and the two hours a year when its clocks change."""

import datetime
import re
import zoneinfo

import numpy as np
import pandas as pd

from stforecast.errors import InputError

# Many zones share their rules. These are tried first, so that the one named is a familiar one.
FAMILIAR = (
    *("Europe/Paris", "Europe/London", "Europe/Helsinki", "Australia/Sydney", "Pacific/Auckland"),
    *("America/Los_Angeles", "America/Denver", "America/Chicago", "America/New_York"),
)
OFFSET = re.compile(r"UTC[+-]\d\d:\d\d")
NO_OFFSET = datetime.timedelta(0)


def parse_zone(name: str) -> datetime.tzinfo:
    """A name such as Europe/Paris, or a fixed offset such as UTC-08:00."""
    try:
        if OFFSET.fullmatch(name):
            return datetime.timezone(datetime.datetime.strptime(name, "UTC%z").utcoffset() or NO_OFFSET)
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"--timezone: unknown zone {name!r}. Give a name such as Europe/Paris.") from None


def in_zone(times: pd.DatetimeIndex, name: str | None) -> pd.DatetimeIndex:
    """Converted to the zone of --timezone, if that is given and they have one of their own."""
    return times.tz_convert(parse_zone(name)) if name and times.tz else times


def hours_by_abbreviation(name: str | None) -> dict[str, float]:
    """A zone's own names for its winter and summer time. CST is -6 in Chicago, and +8 in Shanghai."""
    if name is None:
        return {}
    seasons = pd.DatetimeIndex(["2024-01-15", "2024-07-15"], tz=parse_zone(name))
    return {str(time.tzname()).lower(): time.utcoffset() / pd.Timedelta(hours=1) for time in seasons}


def is_utc(times: pd.DatetimeIndex) -> bool:
    """Under any of its names. Any other offset is taken for the road's, but UTC says nothing of the place."""
    return times.tz is not None and times.tz.utcoffset(None) == NO_OFFSET


def zone_of_offsets(times: pd.DatetimeIndex, offsets: np.ndarray) -> str | None:
    """A zone that has these UTC offsets (in seconds) at these instants. Forecasts need its rules."""

    def fits(name: str) -> bool:
        wall = times.tz_convert(zoneinfo.ZoneInfo(name)).tz_localize(None)
        return bool((wall.asi8 - times.asi8 == offsets * 10**9).all())

    return next(filter(fits, FAMILIAR), None) or next(
        filter(fits, sorted(zoneinfo.available_timezones())), None
    )


def localise(wall: pd.DatetimeIndex, zone: datetime.tzinfo, tracks: np.ndarray) -> pd.DatetimeIndex | None:
    """Wall-clock times in `zone`, with NaT for those that spring skips.

    The hour that autumn repeats is told apart by the order of the rows within each track (a sensor).
    None if the rows have no order to tell it by.
    """
    summer = np.ones(len(wall), bool)
    times = wall.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
    twice = np.flatnonzero(times.asi8 != wall.tz_localize(zone, ambiguous=~summer, nonexistent="NaT").asi8)
    if not len(twice):
        return times

    moves = pd.Series(wall.asi8 // 1000).groupby(tracks).diff()
    forward, back = (moves > 0).sum(), (moves < 0).sum()
    if back > forward:
        twice = twice[::-1]
    rows = pd.DataFrame({"track": tracks[twice], "year": wall.year[twice], "time": wall.asi8[twice] // 1000})
    same = rows.groupby(["track", "time"])["time"]
    copies = same.transform("size")
    # A file in order turns back once a year for each track.
    if copies.max() > 1 and min(forward, back) > rows.groupby(["track", "year"]).ngroups + len(wall) // 20:
        return None
    rows["turned"] = rows.groupby(["track", "year"])["time"].diff() < 0
    turned = rows.groupby(["track", "year"])["turned"].cummax()
    summer[twice] = ~np.where(copies > 1, same.cumcount() >= copies / 2, turned)
    return wall.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
