"""Kinds of day, and how much a day of one kind says about a day of another."""

import holidays
import numpy as np
import pandas as pd
from numpy.typing import NDArray

MINUTES_A_DAY = 1440
# Kinds 0 to 6 are Monday to Sunday.
MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6
HOLIDAY = 7
YEAR_END = 8  # a weekday from 24 to 31 December, where Christmas is a holiday
KINDS = 9


def kinds_of_days(days: pd.DatetimeIndex, place: str | None) -> NDArray[np.int64]:
    """`place` is an ISO 3166 code such as DE-NW. Without one, no day is a holiday."""
    kinds = days.day_of_week.to_numpy().astype(np.int64)
    if place is None:
        return kinds
    country, _, subdivision = place.partition("-")
    public = holidays.country_holidays(country, subdivision or None, range(days[0].year, days[-1].year + 1))
    if f"{days[0].year}-12-25" in public:
        kinds[(days.month == 12) & (days.day >= 24) & (kinds < SATURDAY)] = YEAR_END
    kinds[days.isin(pd.to_datetime(list(public)))] = HOLIDAY
    return kinds


def _likeness() -> NDArray[np.float32]:
    table = np.full((KINDS, KINDS), 0.01, np.float32)
    table[:SATURDAY, :SATURDAY] = 0.5
    table[FRIDAY, :FRIDAY] = table[:FRIDAY, FRIDAY] = 0.3
    table[SATURDAY:, SATURDAY:] = 0.15
    table[HOLIDAY, SUNDAY] = 0.6
    table[YEAR_END, :SATURDAY] = 0.1
    table[YEAR_END, SATURDAY] = 0.3
    np.fill_diagonal(table, 1)
    table[HOLIDAY, HOLIDAY] = table[YEAR_END, YEAR_END] = 2  # they are rare, so the last one is old
    return table


LIKENESS = _likeness()  # [the kind to forecast, the earlier day's kind]
