"""Models whose inputs are more than one series of readings."""

import numpy as np
import pytest
import torch
from torch import nn

from stforecast.diagnosis import probe
from stforecast.errors import InputError

from .planted import BATCH, SENSORS, STEPS, WIDTH, Around, full_norms, windows

DAYS, AHEAD = 2, 4
AXES = {"x": 1, "past": 2}


class Recall(nn.Module):
    """Each step ahead queries those steps on earlier days. Sensor 2 attends to the first of them alone."""

    def __init__(self):
        super().__init__()
        self.query, self.key = nn.Linear(WIDTH, WIDTH), nn.Linear(DAYS, WIDTH)
        self.bias = 20.0 * (torch.arange(SENSORS) == 2).view(-1, 1, 1, 1) * (torch.arange(AHEAD) == 0)

    def forward(self, x, past):
        query, key = (
            self.query(x[:, -AHEAD:].permute(2, 0, 1, 3)),
            self.key(past[..., 0].permute(3, 0, 2, 1)),
        )
        weights = (query @ key.mT / 8 + self.bias).softmax(-1)
        return (weights @ key)[..., :1].permute(1, 2, 0, 3)


@pytest.fixture
def inputs():
    return {"x": windows(), "past": torch.randn(BATCH, DAYS, AHEAD, SENSORS, 1)}


@pytest.mark.parametrize("aligned", [False, True])
def test_each_series_has_its_own_time_axis(inputs, aligned):
    model = Recall()
    if aligned:
        model._aligns_its_keys = True
    diagnosis = probe(model, inputs, AXES, exact=True)
    (layer,) = diagnosis.layers
    assert (layer.size, layer.unit) == ((AHEAD, AHEAD), "step")
    assert layer.sink_rate_by["sensor"] == {str(sensor): sensor == 2 for sensor in range(SENSORS)}
    assert aligned == (layer.diagonal_mass is not None)
    counted = full_norms(
        lambda first: model(torch.cat([first, inputs["x"][..., 1:]], -1), inputs["past"]),
        inputs["x"][..., :1],
        BATCH * SENSORS,
    )
    np.testing.assert_allclose(diagnosis.forecast.influence, counted, rtol=1e-4)


def test_gaps_that_spoil_the_gradients_hide_no_attention(inputs):
    class Scaled(Recall):
        def forward(self, x, past):
            spread = 1 + past.nan_to_num().abs().mean(2, keepdim=True)
            return super().forward(x, (past / spread).where(~past.isnan(), 0))

    inputs["past"][:, :, 0] = torch.nan
    (layer,) = probe(Scaled(), inputs, AXES, jacobians=False).layers
    assert layer.sink_rate == pytest.approx([1 / SENSORS])


def test_the_channels_that_are_forecast_may_be_named():
    model, x = Around(lambda _, x: x[:, -1:, :, [0, 4]].expand(-1, 3, -1, -1) + 0.5), windows()
    forecast = probe(model, x, forecast_channels=[0, 4], exact=True).forecast
    assert forecast.copy_distance == pytest.approx([0.5] * 3)
    np.testing.assert_allclose(forecast.influence, 2**0.5 * np.eye(STEPS)[[-1] * 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_axis": {"x": 1, "history": 2}}, r"time_axis names \['x', 'history'\], .* \['x', 'past'\]"),
        ({"time_axis": {"x": 1, "past": 5}}, r"time_axis\['past'\]=5 is not an axis"),
        ({"inputs": windows()}, "Pass inputs as a dict"),
        ({"forecast_channels": [WIDTH]}, "from 0 to 7"),
    ],
)
def test_names_and_channels_that_do_not_fit(inputs, options, message):
    with pytest.raises(InputError, match=message):
        probe(Recall(), **{"inputs": inputs, "time_axis": AXES} | options)
