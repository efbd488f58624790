import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from stforecast.data.neighbours import RELATIONS, find_neighbours, road_neighbours
from stforecast.models.pretrained.almanac import BLOCK, RECENT, Almanac, rows_back


def number(day):
    return (pd.Timestamp(day) - pd.Timestamp("1970-01-01")).days


def outlook_at(time, minutes=60, lead=0, **calendar):
    time = pd.Timestamp(time)
    fields = (time - time.normalize()) / pd.Timedelta("1D"), time.day_of_week, number(time)
    almanac = Almanac(1440 / minutes, **calendar)
    return almanac(*(torch.tensor([float(each)]) for each in fields), torch.tensor([lead]))


def days_read(time, minutes=60, lead=0, **calendar):
    """The dates of the block's middle step on each earlier day, the likest first."""
    outlook = outlook_at(time, minutes, lead, **calendar)
    order = outlook.likeness[0, :, -BLOCK // 2].argsort(descending=True)
    offsets = outlook.offsets[0, 1:, -BLOCK // 2][order].numpy()
    return (pd.Timestamp(time) + pd.to_timedelta(offsets * minutes, "min")).normalize()


@given(st.sampled_from([1, 5, 7, 15, 60]), st.integers(0, 10**6), st.integers(0, 3))
def test_earlier_days_are_read_at_the_same_times_of_day_and_within_the_stated_reach(minutes, step, block):
    time = pd.Timestamp("2023-01-01") + pd.Timedelta(minutes=step * minutes)
    offsets = outlook_at(time, minutes, BLOCK * block).offsets[0].numpy()
    assert offsets[0, -RECENT:].tolist() == list(range(1 - RECENT, 1))
    days_back = (BLOCK * block + np.arange(1, BLOCK + 1) - offsets[1:, -BLOCK:]) * minutes / 1440
    assert np.abs(days_back - days_back.round()).max() <= minutes / 1440 / 2
    assert days_back[-7:, 0].round().tolist() == [7, 6, 5, 4, 3, 2, 1]
    assert -offsets.min() < rows_back(1440 / minutes)


def test_a_sunday_is_forecast_from_sundays_though_it_is_saturday_now():
    assert set(days_read("2024-06-15 20:00", lead=12)[:17].day_name()) == {"Sunday"}


def test_a_holiday_is_forecast_from_holidays_and_sundays():
    holidays = [number("2024-05-01"), number("2024-05-09")]
    likest = days_read("2024-05-09 05:00", holidays=holidays)[:5]
    assert likest[0] == pd.Timestamp("2024-05-01") and set(likest[1:].day_name()) == {"Sunday"}
    assert days_read("2024-05-09 05:00")[0] == pd.Timestamp("2024-05-02")


@pytest.mark.parametrize("days", [("2023-10-09", "2024-10-14"), ("2022-07-04", "2023-07-04")])
def test_the_likest_day_to_a_holiday_is_the_same_one_last_year(days):
    last_month = pd.Timestamp(days[1]) - pd.Timedelta(days=30)
    holidays = [number(day) for day in (*days, last_month)]
    assert days_read(f"{days[1]} 05:00", holidays=holidays)[0] == pd.Timestamp(days[0])


def test_the_days_between_christmas_and_new_year_are_forecast_from_last_years():
    holidays = [number(f"{year}-12-25") for year in (2023, 2024)]
    assert pd.Timestamp("2023-12-28") in days_read("2024-12-30 05:00", holidays=holidays)


@pytest.mark.parametrize("weekend", [(4, 5), (5, 4)])
def test_another_weekend_is_the_same_week_on_other_days(weekend):
    like = {weekend[1]: 6, weekend[0]: 5, 6: 0, 0: 1, 3: 4}
    for weekday, western in like.items():
        theirs = outlook_at(f"2024-06-{10 + weekday} 05:00", weekend=weekend)
        assert torch.equal(theirs.clock, outlook_at(f"2024-06-{10 + western} 05:00").clock)


def test_the_first_step_after_midnight_belongs_to_the_new_day():
    before, after = (outlook_at(f"2024-06-14 23:{minute}", 1).clock[0, 9:18] for minute in (58, 59))
    assert (before.argmax(), after.argmax()) == (4, 5)


def neighbours_of(readings, roads=None):
    time_of_day = (np.arange(len(readings)) % 96 / 96).astype(np.float32)
    on_road = road_neighbours(roads, readings.shape[1])
    found = find_neighbours(readings.astype(np.float32), time_of_day, time_of_day < 0, 96, on_road)
    best = np.take_along_axis(found.sensors, found.weights.argmax(-1)[..., None], -1)[..., 0]
    return dict(zip(RELATIONS, best.T, strict=True))


@pytest.mark.parametrize("pairs", [5, 600])  # beyond 512 sensors, not all are compared
def test_neighbours_share_their_surprises_and_not_just_their_daily_pattern(pairs):
    random = np.random.default_rng(0)
    daily = 30 * np.sin(np.arange(480) * np.pi / 48)[:, None]
    readings = (
        100 + daily + np.tile(random.normal(size=(480, pairs)), 2) + random.normal(0, 0.2, (480, 2 * pairs))
    )
    assert (neighbours_of(readings)["alike"] == np.roll(np.arange(2 * pairs), pairs)).mean() > 0.8


def test_a_sensor_whose_surprises_come_first_leads_and_roads_have_a_direction():
    readings = np.random.default_rng(0).normal(50, 1, (480, 4))
    readings[1:, 2] = readings[:-1, 0]
    found = neighbours_of(readings, sparse.csr_array(np.eye(4, k=1)))
    assert (found["leading"][2], found["downstream"][1], found["upstream"][1]) == (0, 2, 0)
