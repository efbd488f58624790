import numpy as np
import pytest
import torch

from stforecast.nn.profile import DailyProfile
from stforecast.nn.scale import FAR, SensorScale, containing

MEANS = torch.tensor([0.2, 4, 90, 3600])
NETWORK_MEAN, NETWORK_STD = 900, 1700
ZERO = -NETWORK_MEAN / NETWORK_STD


def scaled_counts(rows=500):
    """`[time, sensor, 1]`, in the network's units."""
    counts = torch.poisson(MEANS.expand(rows, -1), generator=torch.manual_seed(0))
    return (counts[..., None] - NETWORK_MEAN) / NETWORK_STD


def test_stretches_with_gaps_add_up_to_numpys_mean_and_spread():
    readings = scaled_counts()
    readings[::3, 1] = readings[:200, 2] = torch.nan
    scale = SensorScale(4, [ZERO], ())
    scale.fit([readings[:7], readings[7:150]])
    scale.fit([readings[150:]])  # as an update does
    exact = readings.double().numpy()
    np.testing.assert_allclose(scale.level.mean, np.nanmean(exact, 0), atol=1e-6)
    np.testing.assert_allclose(scale.level.spread, np.nanstd(exact, 0), rtol=1e-3)


def test_a_constant_sensor_takes_the_least_spread_and_a_blank_one_the_networks():
    readings = scaled_counts()
    readings[:, 2], readings[:, 3] = ZERO, torch.nan
    scale = SensorScale(4, [ZERO], ())
    scale.fit([readings])
    assert scale.level.spread[2] == scale.level.spread[0] < 1e-3
    assert (scale.level.mean[3], scale.level.spread[3]) == (0, 1)


@pytest.mark.parametrize("busy", [0.1, 2])
def test_an_untrained_sensor_is_measured_against_the_others_at_any_hour(busy):
    readings = scaled_counts()
    readings[:, 2] = torch.nan
    scale = SensorScale(4, [ZERO], [2])
    scale.fit([readings])
    window = ((busy * MEANS - NETWORK_MEAN) / NETWORK_STD).repeat(1, 7, 1)[..., None]
    window[:, :2, 2] = window[:, 4:, 3] = torch.nan
    mean = NETWORK_MEAN + NETWORK_STD * scale(window).mean.ravel()
    assert mean.tolist() == pytest.approx(MEANS.tolist(), rel=0.15)


def test_a_level_contains_any_window_and_leaves_an_ordinary_one_alone():
    torch.manual_seed(0)
    values = torch.randn(300, 7) * torch.logspace(-2, 3, 300)[:, None] + 100 * torch.randn(300, 1) ** 5
    values[torch.rand(300, 7) < 0.3] = values[0] = torch.nan
    level = containing(values)
    assert level.mean.isfinite().all() and level.relative(values).nan_to_num().abs().max() <= FAR + 1e-3
    ordinary = values.nan_to_num().abs().amax(1) <= FAR
    assert ordinary.sum() > 20 and not level.mean[ordinary].any() and (level.spread[ordinary] == 1).all()


def test_a_converted_profile_is_that_of_the_converted_readings():
    torch.manual_seed(0)
    readings, hours = torch.randn(24 * 14, 2), torch.arange(24 * 14)
    shift, factor = torch.tensor([3.0, -1]), torch.tensor([0.5, 2])
    converted, direct = DailyProfile(2, 24, weekly=True), DailyProfile(2, 24, weekly=True)
    converted.observe(readings, hours % 24 / 24, hours // 24 % 7)
    converted.convert(shift, factor)
    direct.observe(shift + factor * readings, hours % 24 / 24, hours // 24 % 7)
    torch.testing.assert_close(converted.state_dict(), direct.state_dict(), atol=1e-3, rtol=1e-4)
