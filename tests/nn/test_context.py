import pandas as pd
import pytest
import torch

from stforecast.data.batch import LEVELS, Batch
from stforecast.nn.calendar import Calendar
from stforecast.nn.history import levels
from stforecast.nn.profile import Usual
from stforecast.nn.quantiles import GAPS, OrderedOffsets, pinball

CHRISTMAS = (pd.Timestamp("2024-12-25") - pd.Timestamp(0)).days  # a Wednesday


def test_quantiles_never_cross_and_leave_the_median_alone():
    offsets = OrderedOffsets()(30 * torch.randn(500, GAPS, generator=torch.manual_seed(0)))
    assert (offsets.diff() >= -1e-5).all() and not offsets[:, LEVELS.index(0.5)].any()


def test_the_pinball_loss_by_hand():
    loss = pinball(torch.tensor([[8.0, 9, 13]]), torch.tensor([0.1, 0.5, 0.9]), torch.tensor([10.0]))
    assert loss[0].tolist() == pytest.approx([2 * 0.1 * 2, 1, 2 * 0.1 * 3])


def test_the_calendar_runs_past_midnight_into_a_holiday():
    calendar = Calendar(24, 24, {"other": [CHRISTMAS - 50], "christmas": [CHRISTMAS]})
    eve = torch.tensor([[[22 / 24, 23 / 24]], [[1, 1]], [[CHRISTMAS - 1] * 2]])
    times = calendar(Batch(None, eve[0], eve[1], date=eve[2]), 26)
    assert (times.time_of_day * 24).round().tolist() == [[22, 23, *range(24), 0, 1]]
    assert times.weekday.tolist() == [[1, 1, *[6] * 24, 3, 3]]
    assert times.holidays[0, [0, 2, -1]].tolist() == [[0, 0, 2], [0, 2, 0], [2, 0, 0]]
    unlike = calendar.unlike(times, [24, 3 * 24, 7 * 24])[0, [2, -1]]
    assert unlike.tolist() == [[True, False, True], [True, False, False]]


def test_the_level_follows_traffic_that_doubles_even_if_only_nights_are_seen():
    usual = 2 + torch.sin(torch.arange(24) / 24 * 2 * torch.pi)
    any_day, past = torch.stack([usual, usual**2], -1), usual.repeat(50, 1)
    trained, lately = levels(2 * past, any_day)
    assert (float(lately.mean), float(lately.spread / trained.spread)) == pytest.approx((4, 2), rel=0.02)
    past[:, :12] = torch.nan
    for seen in past, past * torch.nan:
        assert torch.cat(levels(seen, any_day)[1]) == pytest.approx(torch.cat(trained), rel=0.01)


def test_a_shift_moves_the_usual_means_together_by_a_share_of_the_spread():
    features = torch.tensor([5.0, 2, 7]).expand(200, 3, 50, 3) * torch.tensor([1.0, 2, 3])[:, None, None]
    torch.manual_seed(0)
    moved = (Usual(features, None).shifted(0.25).features - features) / features[..., 1:2]
    assert not moved[..., 1].any() and torch.allclose(moved[..., 0], moved[..., 2], atol=1e-5)
    assert torch.allclose(moved[:, 0], moved[:, 2], atol=1e-5)  # the same at every step
    assert (float(moved[..., 0].mean()), float(moved[..., 0].std())) == pytest.approx((0, 0.25), abs=0.01)
