import numpy as np
import pytest

from stforecast.models.pretrained.almanac import BLOCK, DAYS, SPAN
from stforecast.training.pretraining.augmentation import Dice, DrawnExamples

GROUPS = 400
EVERY_OTHER = np.arange(0, GROUPS, 2)


def steady(level=50):
    shapes = (1 + DAYS, SPAN), (BLOCK,), (), ()
    values = level, level, 2, level
    return DrawnExamples(
        *(np.full((GROUPS, 2, *each), value, np.float32) for each, value in zip(shapes, values, strict=True))
    )


@pytest.mark.parametrize("change", ["warp", "add"])
def test_the_past_and_the_targets_change_alike(change):
    examples, random = steady(), np.random.default_rng(0)
    others = [DrawnExamples(*(each[::2] for each in vars(steady(30)).values()))] if change == "add" else []
    getattr(examples, change)(random, EVERY_OTHER, *others)
    np.testing.assert_allclose(examples.history[:, :, 3, :BLOCK], examples.targets, rtol=1e-6)
    assert (examples.targets[::2] != 50).all() and (examples.targets[1::2] == 50).all()


def test_the_typical_error_grows_by_the_noise_that_is_added():
    examples = steady()
    examples.add_noise(np.random.default_rng(0), EVERY_OTHER, never_negative=True)
    np.testing.assert_allclose(np.sqrt(4 + examples.history.var((2, 3))), examples.unit, rtol=0.05)
    assert examples.unit[::2].mean() > 2.1


def test_whole_earlier_days_are_lost_and_never_today():
    examples = steady()
    examples.lose_days(Dice(np.random.default_rng(0), GROUPS), chance=0.5)
    lost = np.isnan(examples.history).mean((1, 3))
    assert set(np.unique(lost)) == {0, 1} and not lost[:, 0].any()
    assert lost[:, 1:].mean() == pytest.approx(0.5 * 0.4, abs=0.04)
