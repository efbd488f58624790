import pytest
import torch

from stforecast.nn.calendar import DailyProfile

WINDOW, HORIZON, SENSORS, HOURS = 5, 3, 2, 24 * 21
CALENDAR = torch.stack([torch.arange(HOURS) % 24 / 24, torch.arange(HOURS) // 24 % 7], -1).float()


def profile_of(readings):
    profile = DailyProfile(SENSORS, 24, 24, weekly=True)
    profile.observe(readings[:100], CALENDAR[:100])
    profile.observe(readings[100:], CALENDAR[100:])
    return profile


@pytest.mark.parametrize("start", [3, 24 * 5 - 6, 24 * 7 - 6])  # the last two run into Saturday and Monday
def test_it_gives_the_usual_readings_of_the_window_and_its_horizon(start):
    readings = (CALENDAR[:, :1] * 24 + 30 * (CALENDAR[:, 1:] >= 5)) * torch.tensor([1, -1])
    usual = profile_of(readings)(CALENDAR[None, start : start + WINDOW], HORIZON)[0]
    for feature in 0, 2:
        torch.testing.assert_close(
            usual[..., feature], readings[start : start + WINDOW + HORIZON], atol=0.3, rtol=0
        )


def test_in_training_it_does_not_give_the_targets_away():
    torch.manual_seed(0)
    readings, rows = torch.randn(HOURS, SENSORS), slice(40, 40 + WINDOW + HORIZON)
    changed = readings.clone()
    changed[rows] += 5
    calendar = CALENDAR[None, 40 : 40 + WINDOW]
    hidden = [profile_of(each)(calendar, HORIZON, each[None, rows]) for each in (readings, changed)]
    shown = [profile_of(each)(calendar, HORIZON) for each in (readings, changed)]
    assert (hidden[0] - hidden[1]).abs().max() < 1e-3 < 0.2 < (shown[0] - shown[1])[..., 0].abs().min()
