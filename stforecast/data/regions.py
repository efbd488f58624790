"""A country or one of its subdivisions, and what the holidays package knows of it."""

import re
from calendar import FRIDAY, SUNDAY
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self

from stforecast.errors import InputError, warn
from stforecast.io.spelling import find_name, listed

if TYPE_CHECKING:
    from holidays import HolidayBase

CODE = re.compile(r"(?P<country>[A-Z]{2,3})(?:[-_ ](?P<subdivision>\w[\w ]*))?")
# What the package adds to a holiday's English name where its date is a guess, or its day off was moved.
ESTIMATED = re.compile(r" \(estimated\)")
MOVED = re.compile(
    r" \((?:observed(?:, estimated)?|substitute day|in lieu|additional holiday|substituted from [^)]*)\)"
    r"|^(?:Day off for|Alternative holiday for|Monday following) "
)
WEEK = timedelta(days=7)
MOST_LISTED = 60  # subdivisions in a message


@dataclass(frozen=True)
class Region:
    country: str
    subdivision: str | None = None

    @classmethod
    def named(cls, place: str) -> Self | None:
        """By an ISO 3166 code such as DE-NW. None if `place` is a file, or does not look like a code."""
        code = CODE.fullmatch(place.strip().upper())
        if code is None or Path(place).is_file():
            return None
        country = cls(code["country"])
        subdivisions = country.subdivisions()
        if code["subdivision"] is None:
            return country
        found = find_name(subdivisions, code["subdivision"])
        if found is None:
            name = country.country
            remedy = f"It has {listed(subdivisions, MOST_LISTED)}" if subdivisions else f"Give {name} alone"
            raise InputError(f"--holidays: {name} has no subdivision {code['subdivision']}. {remedy}.")
        return replace(country, subdivision=subdivisions[found])

    def subdivisions(self) -> list[str]:
        import holidays

        supported = holidays.list_supported_countries()
        if self.country not in supported:
            raise InputError(
                f"--holidays: {self.country} is no country's ISO 3166 code. Give one such as US or DE-NW."
            )
        return supported[self.country]

    def holidays(self, years: range) -> dict[date, str]:
        """One name for each day, and the same in every year, so that a model can learn the holiday."""
        calendar = self._calendar(years)
        return {day: _one_name(calendar.get_list(day)) for day in calendar}

    def tell_of_subdivisions(self, years: range) -> None:
        """A country's own list holds only the national holidays."""
        if self.subdivision:
            return
        national = self.holidays(years)
        codes, lacking = [], Counter[str]()
        for subdivision in self.subdivisions():
            own = replace(self, subdivision=subdivision).holidays(years)
            names = [name for day, name in sorted(own.items()) if day not in national]
            if names:
                codes.append(f"{self.country}-{subdivision}")
                lacking.update(names)
        if codes:
            examples = [name for name, _ in lacking.most_common(2)]
            warn(
                f"--holidays {self.country} lacks those of its subdivisions, such as {listed(examples)}. "
                f"If the roads lie in one, give its code: {listed(codes, MOST_LISTED)}."
            )

    def weekend(self, day: date) -> tuple[int, ...]:
        calendar = self._calendar(range(0))

        def in_week_from(first: date) -> tuple[int, ...]:
            days = (first + timedelta(days=ahead) for ahead in range(WEEK.days))
            resting = sorted(each.weekday() for each in days if calendar.is_weekend(each))
            # The package does not say which is the main day of rest.
            main = FRIDAY if SUNDAY not in resting and self.country != "IL" else resting[-1]
            return tuple(sorted(resting, key=lambda weekday: weekday == main))

        coming = in_week_from(day)
        if coming == in_week_from(day + WEEK):
            return coming
        # The rule is about to change, and the coming week may have days of both weekends.
        return in_week_from(day - WEEK)

    def _calendar(self, years: range) -> "HolidayBase":
        import holidays

        return holidays.country_holidays(
            self.country, self.subdivision, years, expand=False, language="en_US"
        )


def _one_name(names: list[str]) -> str:
    """Of a day's holidays, the first whose own day it is."""
    unmoved = [name for name in names if not MOVED.search(name)]
    return MOVED.sub("", ESTIMATED.sub("", (unmoved or names)[0]))
