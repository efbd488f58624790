"""A country's holidays and weekend, against the calendar and the holidays package."""

import re
import warnings
from datetime import date, timedelta

import holidays
import pytest

from stforecast.data.options import ReadOptions
from stforecast.data.regions import Region
from stforecast.errors import InputWarning
from stforecast.reading.holidays import find_holidays, tell_of_subdivisions, weekend_of

YEAR = date(2024, 1, 1), date(2024, 12, 31)


def find(place):
    return find_holidays(place, *YEAR, ReadOptions())


@pytest.mark.parametrize(
    ("country", "named", "unnamed"),
    [("GB", "Easter Monday.*'GB-ENG', 'GB-NIR', 'GB-SCT', 'GB-WLS'", "GB-GB"), ("FR", "FR-57", "FR-Zone")],
)
def test_a_note_names_the_subdivisions_that_have_more(country, named, unnamed):
    with pytest.warns(InputWarning, match=named) as caught:
        tell_of_subdivisions(country, *YEAR)
    assert unnamed not in str(caught[0].message)


@pytest.mark.parametrize(
    ("place", "day"),
    [("GB-ENG", date(2024, 4, 1)), ("de-augsburg", date(2024, 8, 8)), ("DK", date(2024, 4, 1))],
)
def test_a_whole_list_needs_no_note(place, day):
    with warnings.catch_warnings(action="error"):
        tell_of_subdivisions(place, *YEAR)
    assert any(day in days for days in find(place).values())


def test_a_holiday_has_one_name_in_every_year():
    found = find("AE")
    assert {day.year for day in found["Eid al-Fitr"]} == set(range(2019, 2054))
    days = sorted(day for each in found.values() for day in each)
    assert days == sorted(holidays.country_holidays("AE", years=range(2019, 2054)))
    assert {date(2021, 7, 4), date(2021, 7, 5)} <= set(find("US-MN")["Independence Day"])


@pytest.mark.filterwarnings("ignore")  # the package's, about years that it does not cover
def test_no_countrys_names_carry_a_mark():
    marked = re.compile(r";|estimated|observed|substitut|in lieu|Alternative holiday|\d/\d")
    for country in holidays.list_supported_countries(include_aliases=False):
        names = Region(country).holidays(range(2022, 2030)).values()
        assert not [name for name in names if marked.search(name)], country


@pytest.mark.parametrize(
    ("place", "weekend"),
    [
        ("DE-NW", (5, 6)),
        ("il", (4, 5)),
        ("IR", (4,)),
        ("BN", (4, 6)),
        ("MY-03", (5, 4)),
        ("EG", (5, 4)),
        ("days.csv", (5, 6)),
    ],
)
def test_the_weekend(place, weekend):
    assert weekend_of(place, date(2024, 3, 13)) == weekend


@pytest.mark.parametrize(
    ("place", "change", "before", "after"),
    [("AE", date(2022, 1, 1), (5, 4), (5, 6)), ("SA", date(2013, 6, 28), (3, 4), (5, 4))],
)
def test_a_weekend_that_changed(place, change, before, after):
    found = [weekend_of(place, change + timedelta(days)) for days in range(-20, 20)]
    assert found == [before] * 20 + [after] * 20
