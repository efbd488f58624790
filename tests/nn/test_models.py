import numpy as np
import pytest
import torch
from scipy import sparse

from stforecast.config import ModelConfig, TrainConfig
from stforecast.nn import TimeThenSpace, lanes
from stforecast.nn.calendar import DailyProfile
from stforecast.nn.forecaster import Forecaster
from stforecast.nn.graph_wavenet import GraphWaveNet
from stforecast.nn.stid import STID
from stforecast.training.optimizers import Updater
from stforecast.training.step import Step

BATCH, WINDOW, SENSORS, HORIZON, SLOTS = 2, 7, 5, 3, 24
# 0 -> 1 -> 2 -> 3, and 4 stands alone
CHAIN = sparse.csr_array((np.ones(3, np.float32), ([0, 1, 2], [1, 2, 3])), (SENSORS, SENSORS))


def calendar_of(hours):
    return torch.stack([hours % 24 / 24, hours // 24 % 7], -1).float()


def tts(**options):
    profile = DailyProfile(SENSORS, SLOTS, SLOTS, weekly=True)
    profile.observe(torch.randn(400, SENSORS), calendar_of(torch.arange(400)))
    return TimeThenSpace(
        SENSORS, WINDOW, HORIZON, 4, CHAIN, ModelConfig(**options), weekly=True, profile=profile
    )


MODELS = {
    "sdpa": tts,
    "clock": lambda: tts(attention="clock", diagonal="penalty", space="gcn"),
    "clock-causal": lambda: tts(attention="clock-causal", diagonal="mask", residual=False, blocks=2),
    "stid": lambda: STID(SENSORS, WINDOW, HORIZON, 4, SLOTS),
    "graph-wavenet": lambda: GraphWaveNet(SENSORS, WINDOW, HORIZON, 4, CHAIN),
}


def wrap(model):
    return Forecaster(model, HORIZON, 4, [50.0], [10.0], zeros_missing=True, non_negative=True)


@pytest.fixture(params=MODELS)
def forecaster(request):
    torch.manual_seed(0)
    return wrap(MODELS[request.param]())


def batch(size=BATCH):
    torch.manual_seed(1)
    hours = 61 * torch.arange(size)[:, None] + torch.arange(WINDOW)
    readings, targets = (
        50 + 10 * torch.randn(size, WINDOW, SENSORS, 1),
        50 + 10 * torch.randn(size, HORIZON, SENSORS),
    )
    return readings, calendar_of(hours), targets


def test_a_window_gets_the_same_forecast_alone_and_anywhere_in_a_batch(forecaster):
    readings, calendar, _ = batch(11)
    together = forecaster.eval()(readings, calendar)
    assert together.shape == (11, HORIZON, SENSORS)
    for place in range(11):
        alone = forecaster(readings[place, None], calendar[place, None])
        torch.testing.assert_close(alone[0], together[place], atol=1e-4, rtol=0)


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_one_step_moves_every_parameter(forecaster, optimizer):
    before = {name: value.clone() for name, value in forecaster.named_parameters()}
    updater = Updater(forecaster, TrainConfig(optimizer=optimizer, weight_decay=0), steps=10)
    Step(forecaster, bf16=False, lanes=True, compile=False)(*batch(11))[0].backward()
    assert updater.update()
    assert [name for name, value in forecaster.named_parameters() if torch.equal(value, before[name])] == []


def test_a_blank_sensor_and_a_constant_one_get_finite_forecasts(forecaster):
    readings, calendar, _ = batch()
    readings[:, :, 0], readings[:, :, 1] = torch.nan, 65
    assert forecaster.eval()(readings, calendar).isfinite().all()


def test_a_missing_reading_may_be_nan_or_zero(forecaster):
    readings, calendar, _ = batch()
    readings[:, -2:, 0] = torch.nan
    assert torch.equal(forecaster.eval()(readings, calendar), forecaster(readings.nan_to_num(), calendar))


def responding(model, sensor):
    """The sensors whose forecast moves when the readings of `sensor` do."""
    forecaster, (readings, calendar, _) = wrap(model).eval(), batch()
    changed = readings.clone()
    changed[:, :, sensor] -= 30
    return (
        (forecaster(changed, calendar) != forecaster(readings, calendar))
        .any((0, 1))
        .nonzero()
        .ravel()
        .tolist()
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"graph_layers": 1}, [0, 1, 2]),
        ({"graph_layers": 2}, [0, 1, 2, 3]),
        ({"graph_layers": 1, "space": "gcn"}, [1, 2]),
        ({"graph_layers": 0}, [1]),
    ],
)
def test_sensors_mix_along_edges_and_not_without_them(options, expected):
    assert responding(tts(learned_graph=0, **options), 1) == expected
    assert responding(tts(learned_graph=0, **options), 4) == [4]


def test_the_learned_graph_reaches_unconnected_sensors():
    assert responding(tts(), 4) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("window", [1, 13, 14, 29])
def test_graph_wavenet_reads_the_whole_window(window):
    torch.manual_seed(0)
    x = torch.randn(BATCH, window, SENSORS, 4, requires_grad=True)
    GraphWaveNet(SENSORS, window, HORIZON, 4, CHAIN).eval()(x).sum().backward()
    assert x.grad.abs().sum((0, 2, 3)).all()


@pytest.mark.parametrize("attention", ["sdpa", "clock", "clock-causal"])
@pytest.mark.parametrize("diagonal", ["none", "mask", "dropout", "penalty"])
@pytest.mark.parametrize("residual", [True, False])
def test_lanes_equal_the_plain_path(attention, diagonal, residual):
    torch.manual_seed(0)
    model = tts(attention=attention, diagonal=diagonal, residual=residual, blocks=2).double()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    steps = torch.randn(11, WINDOW, model.embed.in_features, dtype=torch.double)
    results = []
    for over_time in lanes.over_time, TimeThenSpace.over_time:
        torch.manual_seed(1)
        out = over_time(model, steps)
        results.append(
            (out, torch.autograd.grad(out.sin().sum(), model.parameters(), materialize_grads=True))
        )
    torch.testing.assert_close(*results)


def loss_and_gradient(**paths):
    torch.manual_seed(0)
    forecaster = wrap(tts(dropout=0))
    step = Step(forecaster, **{"bf16": False, "lanes": False, "compile": False} | paths)
    error, _ = step(*batch(11))
    return (
        step,
        error,
        torch.cat([part.ravel() for part in torch.autograd.grad(error, forecaster.parameters())]),
    )


def test_a_step_in_pieces_equals_the_whole(monkeypatch):
    _, whole_error, whole_gradient = loss_and_gradient()
    monkeypatch.setattr("stforecast.training.step.PIECES_FROM", 0)
    monkeypatch.setattr("stforecast.training.step.PIECE", 1)
    monkeypatch.setattr("stforecast.training.step.VECTOR", 4)
    _, error, gradient = loss_and_gradient(lanes=True)
    torch.testing.assert_close(error, whole_error)
    assert (gradient - whole_gradient).norm() < 1e-4 * whole_gradient.norm()


@pytest.mark.parametrize(("paths", "tolerance"), [({"compile": True}, 1e-4), ({"bf16": True}, 0.1)])
def test_fast_steps_equal_the_plain_one(paths, tolerance):
    _, plain_error, plain_gradient = loss_and_gradient()
    _, error, gradient = loss_and_gradient(lanes=True, **paths)
    assert abs(error - plain_error) < tolerance / 10 * plain_error
    assert (gradient - plain_gradient).norm() < tolerance * plain_gradient.norm()
