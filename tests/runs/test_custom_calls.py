"""What a custom model is built and called with. The expected values are made with pandas."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from stforecast import InputError
from stforecast.config import resolve
from stforecast.data.batch import Batch
from stforecast.models.base import Stage, Task
from stforecast.models.custom.supports import SUPPORTS
from stforecast.models.custom.timestamps import Timestamps
from stforecast.models.factories import find_factory
from stforecast.models.user_model import UserModel
from stforecast.nn.randomness import seeded

MODELS = Path(__file__).with_name("library_models.py")
WINDOW, HORIZON, SENSORS = 7, 3, 5
ROADS = np.diag([1.0, 2, 3, 4], 1)
BASICTS_ARGS = {"steps_in": "$window", "steps_out": "$horizon", "adjs": "$doubletransition"}
# The horizon runs into a new day, week, month and year.
TIMES = pd.date_range(end="2024-01-01 00:05", periods=WINDOW + HORIZON, freq="5min")
READINGS = np.random.default_rng(0).normal(size=(WINDOW + HORIZON, SENSORS)).astype(np.float32)


def calendar_of(times):
    return np.stack([(times - times.normalize()) / pd.Timedelta("1D"), times.day_of_week], -1)


def batch_at(times):
    calendar = calendar_of(times[:WINDOW])[None]
    dates = times[:WINDOW].to_numpy("datetime64[D]").astype(float)[None]
    values = READINGS[None, ..., None]
    batch = Batch.of(values[:, :WINDOW], calendar, targets=values[:, WINDOW:], date=dates)
    return batch.map(lambda each: torch.tensor(each).float())


def built(name, adjacency=ROADS, **options):
    roads = None if adjacency is None else sparse.csr_array(adjacency)
    settings = resolve({"model": {"name": f"{MODELS}:{name}", **options}}).model
    with seeded(0, foreign=True):
        model = UserModel(
            Task(SENSORS, WINDOW, HORIZON, adjacency=roads), settings, find_factory(settings.name)
        )
        model.try_out(batch_at(TIMES))
    return model


def calls(name, **options):
    """One in training, and one outside it with a batch that has its targets all the same."""
    model = built(name, **options)
    model.stage = Stage(step=41, epoch=2)
    for training in True, False:
        assert model.train(training).forecast(batch_at(TIMES)).median.shape == (1, HORIZON, SENSORS, 1)
    return model.inner, *(SimpleNamespace(**call) for call in model.inner.calls[-2:])


def assert_is(tensor, expected):
    np.testing.assert_allclose(tensor[0], expected, atol=1e-6, strict=False)
    assert tensor[0].shape == np.shape(expected)


def for_each_sensor(features):
    return np.repeat(features[:, None], SENSORS, 1)


@pytest.mark.parametrize("channels", [2, 3])
def test_torch_mts(channels):
    _, training, outside = calls("TorchMts", channels=channels)
    data = np.dstack([READINGS, for_each_sensor(calendar_of(TIMES))])[..., :channels]
    for call in training, outside:
        assert_is(call.x, data[:WINDOW])
        assert_is(call.y_cov, data[WINDOW:, :, 1:])
    assert_is(training.targets, data[WINDOW:, :, :1])
    assert (training.step, outside.step, outside.targets) == (41, None, None)


def test_a_model_of_one_channel_still_gets_the_time_of_day_ahead():
    """As MegaCRN does from its own runner."""
    _, training, _ = calls("TorchMts", channels=1)
    assert_is(training.x, READINGS[:WINDOW, :, None])
    assert_is(training.y_cov, for_each_sensor(calendar_of(TIMES))[WINDOW:, :, :1])


def basicts_timestamps():
    return np.c_[calendar_of(TIMES) / [1, 7], (TIMES.day - 1) / 31, (TIMES.day_of_year - 1) / 366]


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_basicts_0_5(channels):
    _, training, outside = calls("BasicTs05", args=BASICTS_ARGS, channels=channels)
    data = np.dstack([READINGS, for_each_sensor(basicts_timestamps())])[..., :channels]
    assert_is(training.x, data[:WINDOW])
    assert_is(training.future, data[WINDOW:])
    data[..., 0] = 0
    assert_is(outside.future, data[WINDOW:])
    assert [(call.step, call.epoch, call.train) for call in (training, outside)] == [
        (41, 2, True),
        (None, None, False),
    ]


def test_basicts_1():
    model, training, outside = calls("BasicTs1")
    assert vars(model.config) == {"input_len": 7, "output_len": 3, "num_features": 5, "width": 2}
    assert_is(training.x, READINGS[:WINDOW])
    assert_is(torch.cat([outside.past, outside.ahead], 1), basicts_timestamps()[:, :2])
    assert_is(training.targets[..., 0], READINGS[WINDOW:])
    assert (training.step, training.epoch, training.train) == (41, 2, True)
    assert not outside.targets.any() and not outside.train


@pytest.mark.parametrize(("args", "label_len", "count"), [({}, 3, 5), ({"label_len": 0, "freq": "h"}, 0, 4)])
def test_time_series_library(args, label_len, count):
    model, training, _ = calls("TimeSeriesLibrary", args=args | {"width": 2})
    assert model.given == ("long_term_forecast", SENSORS, 512, 2)
    of_clock = [TIMES.minute / 59, TIMES.hour / 23]
    of_date = [TIMES.day_of_week / 6, (TIMES.day - 1) / 30, (TIMES.day_of_year - 1) / 365]
    marks = np.stack(of_clock + of_date, -1)[:, -count:] - 0.5
    assert_is(training.past, marks[:WINDOW])
    assert_is(training.ahead, marks[WINDOW - label_len :])
    assert_is(training.x_dec, np.r_[READINGS[WINDOW - label_len : WINDOW], np.zeros((HORIZON, SENSORS))])


def test_tsl():
    model, call, _ = calls("Tsl")
    assert model.given == (1, 1, 2, SENSORS)
    assert_is(call.x, READINGS[:WINDOW, :, None])
    angle = 2 * np.pi * calendar_of(TIMES)[:WINDOW, 0]
    assert_is(call.u, np.c_[np.sin(angle), np.cos(angle)])
    assert call.edges.tolist() == [[1, 2, 3, 4], [0, 1, 2, 3]] and call.weights.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(("name", "axes"), [("InputsWithChannels", 4), ("InputsWithoutChannels", 3)])
def test_forward_of_inputs_alone_gets_the_layout_that_it_takes(name, axes):
    assert built(name).module_inputs(batch_at(TIMES)).ndim == axes


def test_without_teacher_forcing_training_gives_no_targets_either():
    assert calls("TorchMts", teacher_forcing=False)[1].targets is None
    assert not calls("BasicTs1", teacher_forcing=False)[1].targets.any()


@given(st.integers(-40_000, 60_000), st.integers(0, 1439), st.sampled_from([30, 300, 420, 3600, 86_400]))
def test_the_horizons_times_are_those_that_its_rows_will_have(day, minute, seconds):
    start = pd.Timestamp(0) + pd.Timedelta(days=day, minutes=minute)
    times = pd.date_range(start, periods=WINDOW + HORIZON, freq=f"{seconds}s")
    found = Timestamps.of(batch_at(times), Task(SENSORS, WINDOW, HORIZON, steps_per_day=86_400 / seconds))
    assert found.time_of_day[0].tolist() == calendar_of(times)[:, 0].astype(np.float32).tolist()
    expected = {
        "second": times.second,
        "minute": times.minute,
        "hour": times.hour,
        "weekday": times.day_of_week,
    }
    expected |= {"day of the month": times.day - 1, "day of the year": times.day_of_year - 1}
    for name, values in expected.items():
        assert found.feature(name)[0].tolist() == values.tolist()


def test_supports_follow_their_formulas():
    roads = np.random.default_rng(0).random((5, 5))
    roads[2] = 0  # no road leaves it

    def degrees(matrix, power):
        return np.linalg.pinv(np.diag(matrix.sum(1) ** power))

    def normalised(matrix):
        return degrees(matrix, 0.5) @ matrix @ degrees(matrix, 0.5)

    expected = {
        "transition": (degrees(roads, 1) @ roads).T,
        "doubletransition": [(degrees(each, 1) @ each).T for each in (roads, roads.T)],
        "normlap": np.eye(5) - normalised(roads),
        "scalap": 2 * (np.eye(5) - normalised(np.maximum(roads, roads.T))) / 2 - np.eye(5),
        "symnadj": (degrees(roads + np.eye(5), 1) @ (roads + np.eye(5))).T,
    }
    for name, support in SUPPORTS.items():
        np.testing.assert_allclose(support(torch.tensor(roads).float()), expected[name], atol=1e-6)


def test_weights_that_were_left_empty_are_drawn_and_no_others():
    first, again, anew = (built("EmptyWeights", init=init).inner for init in ("own", "own", "xavier"))
    assert torch.equal(first.weight, again.weight) and torch.equal(first.bias, again.bias)
    assert first.weight.std() > 0.2 and first.weight.abs().max() < (6 / (WINDOW + HORIZON)) ** 0.5
    assert 0 < first.bias.min() < first.bias.max() < 1
    assert first.gain == 3 and anew.gain < 1
    assert torch.get_deterministic_debug_mode() == 0


def test_an_unread_argument_and_a_missing_graph_are_told():
    (doubt,) = built("TimeSeriesLibrary", args={"d_model": 8, "d_modle": 8, "width": 2}).doubts()
    assert "does not read 'd_modle' of" in doubt
    assert built("Tsl").doubts() == []
    for model in built("Tsl", None), built("BasicTs05", None, args=BASICTS_ARGS):
        assert "--graph" in model.doubts()[0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("TorchMts", {"args": {"widht": 2}}, "unexpected keyword argument 'widht'"),
        ("TorchMts", {"args": {"width": "$sensor"}}, "Choose from $sensors, $window"),
        ("TorchMts", {"args": {"width": torch.ones(1)}}, "functools.partial"),
        ("TorchMts", {"args": {"out_steps": 4}}, "here [1, 3, 5, 1], but it returned [1, 4, 5, 1]"),
        ("TorchMts", {"channels": 5}, "the data gives 4"),
        ("TorchMts", {"call": "plain"}, "'num_nodes'"),
        ("TorchMts", {"width": 8}, "write model.args.width"),
        ("TorchMts", {"num_layers": 8}, "write model.args.num_layers"),
        ("BasicTs05", {}, "KeyError: 'steps_in'"),
        ("BasicTs1", {"args": {"widht": 2}}, "'widht'"),
        ("TimeSeriesLibrary", {"args": {"label_len": 8}}, "from 0 to the window, 7"),
        ("TimeSeriesLibrary", {"args": {"embed": "fixed"}}, "must be timeF"),
        ("NeedsMore", {}, "needs `weather`"),
        (
            "InputsWithoutChannels",
            {"args": {"horizon": 2}},
            "With model.call=basicts-1: The model must return",
        ),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        built(name, **options)
