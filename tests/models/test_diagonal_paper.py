import math

import pytest
import torch
from torch.nn.functional import layer_norm

from stforecast.config import resolve
from stforecast.data.batch import Batch
from stforecast.models.base import Task
from stforecast.models.diagonal_paper import DiagonalPaper

BATCH, WINDOW, SENSORS, HORIZON, WIDTH = 2, 7, 5, 3, 6


def build(task, **options):
    torch.manual_seed(0)
    return DiagonalPaper(task, resolve({"model": {"name": "diagonal-paper", **options}}).model)


def test_it_has_as_many_parameters_as_the_authors_model():
    assert sum(each.numel() for each in build(Task(207, 12, 12)).parameters()) == 621_158


def by_hand(model, readings, time_of_day, sensor, residual):
    """The forecast of one sensor from its own `[time, 1]` readings, with every hop written out."""
    angles = [
        [step * WIDTH / WINDOW / 10_000 ** (2 * pair / WIDTH) for pair in range(3)] for step in range(WINDOW)
    ]
    position = [[wave(angle) for angle in row for wave in (math.sin, math.cos)] for row in angles]
    x = model.embed(readings) + torch.tensor(position)
    for temporal, spatial in zip(model.temporal, model.spatial, strict=True):
        branch = temporal.attention(x[None])[0] + temporal.time(time_of_day)
        x = layer_norm(residual * x + branch, [WIDTH])
        forward, backward = (
            (one @ other.T).relu().softmax(1)[sensor, sensor]
            for one, other in ((spatial.source, spatial.target), (spatial.target, spatial.source))
        )
        hops = torch.cat([x, forward * x, forward * forward * x, backward * x, backward * backward * x], 1)
        x = layer_norm(x + spatial.combine(hops) + spatial.time(time_of_day), [WIDTH])
    return model.across_steps(model.each_step(torch.cat([x, time_of_day], 1))[:, 0])


@pytest.mark.parametrize("residual", [True, False])
def test_each_sensor_gets_the_forecast_of_the_formula(residual):
    model = build(Task(SENSORS, WINDOW, HORIZON), width=WIDTH, heads=2, blocks=2, residual=residual).eval()
    readings, times = torch.randn(BATCH, WINDOW, SENSORS, 1), torch.rand(BATCH, WINDOW)
    forecast = model(Batch(readings, times, times)).median
    for sensor in range(SENSORS):
        expected = by_hand(model, readings[1, :, sensor], times[1, :, None], sensor, residual)
        torch.testing.assert_close(forecast[1, :, sensor, 0], expected, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_it_trains_and_the_probe_finds_each_block(train_quickly):
    sizes = {"model.width": WIDTH, "model.heads": 2, "model.blocks": 2}
    run = train_quickly(model="diagonal-paper", diagonal="mask", config=sizes, probe=True)
    layers = run.loaded.folder.probe.layers
    assert [(each.name, each.diagonal_mass) for each in layers] == [
        ("temporal.0", 0),
        ("temporal.1", 0),
    ]
    assert not run.loaded.folder.probe.spatial
