import pytest
import torch

from stforecast.nn.profile import DailyProfile

WINDOW, HORIZON, SENSORS, HOURS = 5, 3, 2, 24 * 21
CALENDAR = torch.stack([torch.arange(HOURS) % 24 / 24, torch.arange(HOURS) // 24 % 7], -1).float()


def profile_of(readings):
    profile = DailyProfile(SENSORS, 24, weekly=True)
    profile.observe(readings[:100], *CALENDAR[:100].T)
    profile.observe(readings[100:], *CALENDAR[100:].T)
    profile.total()
    return profile


@pytest.mark.parametrize("start", [3, 24 * 5 - 6, 24 * 7 - 6])  # the last two run into Saturday and Monday
def test_it_gives_the_usual_readings_of_the_window_and_its_horizon(start):
    readings = (CALENDAR[:, :1] * 24 + 30 * (CALENDAR[:, 1:] >= 5)) * torch.tensor([1, -1])
    usual = profile_of(readings)(*CALENDAR.T[:, None, start : start + WINDOW + HORIZON], None).features[0]
    for feature in 0, 2:
        torch.testing.assert_close(
            usual[..., feature], readings[start : start + WINDOW + HORIZON], atol=0.3, rtol=0
        )


@pytest.mark.parametrize(("start", "horizon"), [(40, HORIZON), (40, 50), (24 * 4, 60), (3, 24 * 8)])
def test_in_training_it_does_not_give_the_targets_away(start, horizon):
    """Also where the window and its horizon meet one time of day twice, or run into a weekend."""
    torch.manual_seed(0)
    readings, rows = torch.randn(HOURS, SENSORS), slice(start, start + WINDOW + horizon)
    changed, without = readings.clone(), readings.clone()
    changed[rows] += 5
    without[rows] = torch.nan
    times = CALENDAR.T[:, None, rows]
    hidden = profile_of(changed)(*times, changed[None, rows]).features
    shown, never_seen = (profile_of(each)(*times, None).features for each in (changed, without))
    assert (hidden - never_seen).abs().max() < 0.01 < 0.2 < (shown - never_seen)[..., 0].abs().min()
