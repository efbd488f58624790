"""Keys that are not plain steps: registers, other series, earlier days and summaries. And pooling."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd.function import once_differentiable

from stforecast.diagnosis import probe, regularize
from stforecast.errors import InputError
from stforecast.nn.soft_mask import SoftMask

from .planted import BATCH, SENSORS, STEPS, WIDTH, Around, attend, mae, windows


class NoSecondDerivative(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx, gradient):
        return gradient


def with_tokens(sink, order, embed=torch.clone):
    """Four patches of five readings, keys 0 to 3, and two learned tokens, in this order."""
    tokens = torch.randn(2, 5)

    def forward(m, x):
        keys = torch.cat([embed(x).unflatten(1, (4, 5)), tokens.expand(len(x), 2, 5)], 1)[:, order]
        return (keys @ keys.mT / 20 + 9 * torch.eye(6)[sink]).softmax(-1) @ keys

    return Around(forward)


@pytest.mark.parametrize("embed", [torch.clone, NoSecondDerivative.apply])
@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [4, 5, 0, 1, 2, 3], [0, 1, 4, 2, 3, 5]])
def test_a_token_that_holds_no_readings_is_told_wherever_it_lies(order, embed):
    register = order.index(4)
    (layer,) = probe(with_tokens(register, order, embed), torch.randn(3, 20), jacobians=False).layers
    assert layer.added_keys == (register, order.index(5))
    assert layer.reason.startswith(f"Key {register}, a token that holds no readings, takes")
    assert "freshest" not in layer.advice and "may already serve as a spare key" in layer.advice


def test_the_freshest_patch_is_the_last_that_holds_readings():
    (layer,) = probe(with_tokens(3, [0, 1, 2, 3, 4, 5]), torch.randn(3, 20), jacobians=False).layers
    assert "A sink on patch 3, the last, may be sound" in layer.advice


@pytest.mark.parametrize("shape", [(SENSORS, STEPS), (SENSORS, STEPS, 1)])
def test_attention_across_the_series_of_a_batch_is_spatial(shape):
    embed = torch.randn(WIDTH)

    def forward(m, x):
        return m.series(m.time(x.reshape(SENSORS, STEPS, 1) * embed).transpose(0, 1))

    model = Around(forward, time=Around(lambda m, x: attend(x)), series=Around(lambda m, x: attend(x)))
    x = torch.randn(shape)
    diagnosis = probe(model, x, jacobians=False)
    (time,), (series,) = diagnosis.layers, diagnosis.spatial
    across = attend(x.reshape(SENSORS, STEPS, 1) * embed).transpose(0, 1)
    assert (time.name, series.name) == ("time", "series")
    np.testing.assert_allclose(series.attention, (across @ across.mT / 8).softmax(-1).mean(0), atol=1e-6)


def _step_by_step(scores, x):
    shares = scores.softmax(0)
    return sum(shares[step] * x[:, step] for step in range(STEPS))


POOLINGS = {
    "step by step": _step_by_step,
    "broadcast": lambda scores, x: (scores.softmax(0)[:, None, None] * x).sum(1),
    "einsum": lambda scores, x: torch.einsum("t,btnc->bnc", scores.softmax(0), x),
    "by the inputs": lambda scores, x: ((scores[:, None, None] + 1e-5 * x[..., :1]).softmax(1) * x).sum(1),
}


@pytest.mark.parametrize("form", POOLINGS)
@pytest.mark.parametrize(("first", "verdict"), [(7.3, "position-sink"), (0.0, "diffuse")])
def test_a_softmax_that_pools_over_time_is_temporal_attention(form, first, verdict):
    scores, x = first * torch.eye(STEPS)[0], windows()
    model, targets = Around(lambda m, x: POOLINGS[form](scores, x.tanh())), x[:, 0]
    (layer,) = probe(model, x, targets=targets, exact=True).layers
    assert (layer.verdict, layer.size, layer.unit) == (verdict, (1, STEPS), "step")
    np.testing.assert_allclose(layer.attention[0], scores.softmax(0), atol=1e-4)
    expected = mae(x.tanh().mean(1), targets) / mae(model(x), targets) - 1
    assert layer.effect["uniform"] == pytest.approx(expected, abs=1e-4)


def test_pooling_after_a_recurrent_layer_is_found_and_takes_a_spare_key():
    def forward(m, x):
        states = m.gru(x)[0]
        return (m.score(states).softmax(1) * states).sum(1)

    model = Around(forward, gru=nn.GRU(3, WIDTH, batch_first=True), score=nn.Linear(WIDTH, 1))
    x = torch.randn(BATCH, STEPS, 3)
    (layer,) = probe(regularize(model, x, "none", spare_key=0.5), x, jacobians=False).layers
    assert layer.size == (1, STEPS) and layer.spare_mass == pytest.approx([0.5], abs=0.05)


class Days(nn.Module):
    """Pools a history of `[batch, day, step, sensor]` over its days. A day that it lacks scores 30 less."""

    def __init__(self, bias):
        super().__init__()
        self.bias, self.mask = bias, SoftMask()

    def forward(self, x, past):
        days = past.permute(0, 3, 1, 2)  # [batch, sensor, day, step]
        known = ~days.isnan().any(-1)[:, :, None]
        scores = x[:, -1, :, :1, None] + self.bias - 30 * ~known
        return self.mask(scores, known).softmax(-1) @ days.nan_to_num()


@pytest.mark.parametrize("days", [4, SENSORS, STEPS])
def test_attention_over_earlier_days_is_temporal(days):
    inputs = {"x": windows(), "past": torch.randn(BATCH, days, STEPS, SENSORS)}
    diagnosis = probe(Days(9 * torch.eye(days)[2]), inputs, {"x": 1, "past": (2, 1)}, jacobians=False)
    (layer,) = diagnosis.layers
    assert layer.reason.startswith("Day 2 takes 100%") and not diagnosis.spatial
    assert len(layer.sink_rate_by["sensor"]) == SENSORS


def test_days_that_a_soft_mask_hides_are_no_choice():
    inputs = {"x": windows(), "past": torch.randn(BATCH, 24, 3, SENSORS)}
    inputs["past"][:, 2:] = torch.nan
    (layer,) = probe(Days(0), inputs, {"x": 1, "past": (2, 1)}, jacobians=False).layers
    assert layer.verdict == "diffuse" and layer.uniform_attention[0, :3].tolist() == [0.5, 0.5, 0]
    with pytest.raises(InputError, match="names one axis twice"):
        probe(Days(0), inputs, {"x": 1, "past": (2, 2)})


@pytest.mark.parametrize("axis", [1, 2], ids=["time", "sensors"])
def test_the_keys_after_a_bottleneck_are_summaries(axis):
    routers = torch.randn(3, WIDTH)

    def forward(m, x):
        x = x.transpose(axis, 2)
        summaries = (routers @ x.mT / 8).softmax(-1) @ x
        return x + (x @ summaries.mT / 8 + 9 * torch.eye(3)[2]).softmax(-1) @ summaries

    there, back = probe(Around(forward), windows(batch=2), jacobians=False).all_layers
    assert there.key_word == there.unit == back.unit
    assert back.reason.startswith("Summary 2 takes") and "freshest" not in back.advice
    assert axis == 1 or "sensor" not in back.sink_rate_by


def test_pooled_nodes_after_the_steps_are_not_called_steps():
    def forward(m, x):
        nodes = torch.cat([x, x[:, :4].mean(1, keepdim=True), x[:, 4:].mean(1, keepdim=True)], 1)
        return (nodes @ nodes.mT / 20 + 9 * torch.eye(STEPS + 2)[-1]).softmax(-1) @ nodes

    (layer,) = probe(Around(forward), torch.randn(BATCH, STEPS, WIDTH), jacobians=False).layers
    assert layer.reason.startswith(f"Key {STEPS + 1} takes") and "freshest" not in layer.advice


def test_attention_over_constant_values_can_be_named():
    calendar, x = torch.randn(4, WIDTH), torch.randn(BATCH, STEPS, WIDTH)
    model = Around(lambda m, x: x + (x @ calendar.T).softmax(-1) @ calendar)
    (layer,) = probe(model, x, layers=["Around"]).layers
    np.testing.assert_allclose(layer.attention, (x @ calendar.T).softmax(-1).mean(0), atol=1e-6)


def test_a_head_with_no_values_in_the_first_sequence_still_counts():
    def forward(m, x):
        heads = torch.cat(x.relu().chunk(4, -1))  # [head * batch, step, width]
        return torch.cat(attend(heads).chunk(4), -1)

    x = torch.randn(BATCH, STEPS, WIDTH)
    x[0, :, :2] = -1
    (layer,) = probe(Around(forward), x, jacobians=False).layers
    heads = torch.stack(x.relu().chunk(4, -1))
    np.testing.assert_allclose(layer.head_attention, (heads @ heads.mT / 8).softmax(-1).mean(1), atol=1e-6)
