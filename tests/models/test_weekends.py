"""Where the weekend falls on other days, the default model treats those as it does Saturday and Sunday."""

import pytest
import torch

from stforecast.config import resolve
from stforecast.data.batch import Batch
from stforecast.data.week import day_roles
from stforecast.models.base import Task
from stforecast.models.tts import TimeThenSpace
from stforecast.nn.calendar import Calendar

WINDOW, HORIZON, SENSORS, DAYS = 7, 5, 3, 21
MONDAY = 4  # in days since 1970


def at_hours(hours, readings, days_earlier):
    date = (MONDAY + 7 + hours // 24 - days_earlier).float()
    return Batch(readings, hours % 24 / 24, (date - MONDAY) % 7, date=date)


def forecasts(weekend, days_earlier):
    """Of the same readings, with the calendar moved."""
    holidays = {"feast": [MONDAY + 9 - days_earlier]}
    task = Task(
        SENSORS, WINDOW, HORIZON, 1, None, 24, 24, True, lags=(24, 48), holidays=holidays, weekend=weekend
    )
    torch.manual_seed(0)
    model = TimeThenSpace.build(task, resolve().model).eval()
    readings = torch.randn(24 * DAYS, SENSORS, 1)
    model.observe([at_hours(torch.arange(24 * DAYS)[None], readings[None], days_earlier)])
    hours = torch.arange(0, 24 * 7, 5)[:, None] + torch.arange(WINDOW)
    history = torch.randn(len(hours), 2, WINDOW + HORIZON, SENSORS, 1)
    return model(at_hours(hours, readings[hours], days_earlier)._replace(history=history)).quantiles


def test_a_week_that_is_a_day_earlier_with_its_weekend_gives_the_same_forecasts():
    usual = forecasts((5, 6), days_earlier=0)
    torch.testing.assert_close(forecasts((4, 5), days_earlier=1), usual)
    assert (forecasts((5, 6), days_earlier=1) - usual).abs().max() > 0.01


@pytest.mark.parametrize(
    ("weekend", "roles"),
    [((5, 6), "0000012"), ((5, 4), "0000210"), ((4,), "0000200"), ((4, 6), "0000102")],
)
def test_a_holiday_counts_as_the_main_day_of_rest(weekend, roles):
    assert "".join(map(str, day_roles(weekend))) == roles
    tuesday = at_hours(torch.tensor([[24]]), None, days_earlier=0)
    calendar = Calendar(24, 24, {"feast": [int(tuesday.date)]}, weekend)
    times = calendar(tuesday, 0)
    assert (times.weekday.item(), times.true_weekday.item()) == (roles.index("2"), 1)
    unlike = calendar.unlike(times, [24 * back for back in range(8, 1, -1)])  # from Monday to Sunday
    assert unlike.ravel().tolist() == [role != "2" for role in roles]
