"""Sinks that a mean map hides: each sequence is judged by itself."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from stforecast.diagnosis import probe
from stforecast.errors import InputError

from .planted import BATCH, HEADS, SENSORS, STEPS, WIDTH, Around, Model, causal, windows

EYE = torch.eye(STEPS)


def planted(bias, spelling="torch.softmax", x=None, **options):
    """The temporal layer of a model whose scores are `bias`, [window, sensor, head, query, key]."""
    model = Model(spelling, bias, steps=bias.shape[-1])
    model.time.attention.torch.in_proj_weight.data[:WIDTH] = 0
    x = windows(bias.shape[-1]) if x is None else x
    return probe(model, x, jacobians=False, **options).layers[0]


def on_keys(keys, steps=STEPS):
    """All queries of a map favour its key. A key of -1 leaves the map uniform."""
    return 9.0 * (torch.arange(steps) == keys[..., None, None]).expand(*keys.shape, steps, steps)


def test_a_sink_that_moves_between_sequences_is_a_sink():
    layer = planted(on_keys(torch.arange(BATCH * SENSORS).view(BATCH, SENSORS, 1) % STEPS))
    assert layer.top_step_mass < 0.25  # the mean map shows nothing
    assert (layer.verdict, layer.head_verdicts) == ("position-sink", ("position-sink",) * HEADS)
    assert layer.sink_rate.tolist() == [1, 1]
    assert "One step of each map" in layer.reason and "spare_key=True" in layer.advice


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from(["torch.softmax", "fused", "heads last"]))
def test_the_rate_is_the_share_of_each_heads_sequences(seed, spelling):
    torch.manual_seed(seed)
    kind = torch.randint(3, (BATCH, SENSORS, HEADS))  # none, position, diagonal
    bias = (
        on_keys(torch.randint(STEPS, kind.shape).where(kind == 1, -1))
        + 9 * EYE * (kind == 2)[..., None, None]
    )
    np.testing.assert_allclose(planted(bias, spelling).sink_rate, (kind > 0).float().mean((0, 1)), atol=1e-6)


@pytest.mark.parametrize(("sunk", "verdict"), [(2, "diffuse"), (5, "undetermined"), (8, "position-sink")])
def test_a_sink_in_some_of_the_sequences(sunk, verdict):
    place = torch.arange(BATCH * SENSORS).view(BATCH, SENSORS, 1)
    layer = planted(on_keys((place % STEPS).where(place < sunk, -1)))
    assert layer.verdict == verdict
    assert verdict == "position-sink" or f"in {sunk / 15:.0%} of the sequences" in layer.notes[0]


def test_queries_that_each_pick_a_key_of_their_own_are_no_sink():
    layer = planted(9.0 * torch.eye(12)[torch.randint(12, (BATCH, SENSORS, HEADS, 12))])
    assert layer.verdict == "mixing" and layer.sink_rate.max() < 0.1


@pytest.mark.parametrize(("spelling", "low"), [("fused", -math.inf), ("torch.softmax", -3e38)])
@pytest.mark.parametrize("sunk", [True, False])
def test_left_padding_moves_the_first_step(spelling, low, sunk):
    pads = torch.tensor([0, 2, 3]).view(BATCH, 1, 1)
    allowed = (causal() == 0) & (torch.arange(STEPS) >= pads[..., None, None])
    layer = planted((on_keys(pads) * sunk).where(allowed, low), spelling)
    assert layer.sink_rate.tolist() == [sunk] * HEADS
    assert layer.verdict == ("position-sink" if sunk else "diffuse")
    assert ("The first step that is no padding takes 100%" in layer.reason) == sunk


@pytest.mark.parametrize(("steps", "by_chance"), [(7, 1), (16, 0)])
def test_the_published_rate_beside_what_uniform_attention_gives(steps, by_chance):
    bias = (
        causal(steps)
        + on_keys(torch.zeros(BATCH, SENSORS, HEADS), steps) * torch.rand(BATCH, SENSORS, HEADS, 1, 1) / 6
    )
    received = bias.softmax(-1)[..., 0].mean(-1)
    layer = planted(bias)
    np.testing.assert_allclose(layer.first_key_rate, (received > 0.3).float().mean((0, 1)), atol=1e-6)
    assert layer.uniform_first_key_rate.tolist() == [by_chance] * HEADS
    assert layer.sink_rate.max() < layer.first_key_rate.min()


@pytest.mark.parametrize("queries", [1, 3, STEPS])
def test_a_sink_on_an_empty_value_does_nothing(queries):
    size = torch.ones(HEADS, STEPS, 1)
    size[0, 2] = 0.001

    def values(x):
        return x.unflatten(-1, (HEADS, -1)).transpose(1, 2) * size

    def forward(m, x):
        scores = 4.0 * (torch.arange(STEPS) == 2) + 0 * (values(x)[:, :, :queries] @ values(x).mT)
        return (scores.softmax(-1) @ values(x)).transpose(1, 2).flatten(2)

    x = torch.randn(5, STEPS, WIDTH)
    (layer,) = probe(Around(forward), x, jacobians=False).layers
    norms = values(x).norm(dim=-1).sum(0)
    np.testing.assert_allclose(layer.sink_value, norms[:, 2] / ((norms.sum(1) - norms[:, 2]) / 6), rtol=1e-3)
    assert (layer.sink_rate.tolist(), layer.weighted_sink_rate.tolist()) == ([1, 1], [0, 1])
    assert "In 1 of the heads the sink's value is nearly empty" in layer.notes[0]


class Folded(nn.Module):
    """Sinks where the last reading is high. Its sequences are folded in either order, after sensors mix."""

    def __init__(self, order):
        super().__init__()
        self.order = order

    def forward(self, x):
        high = (x[:, -1, :, 0] > 5).permute(self.order).flatten()
        steps = (x + 0.3 * x.roll(1, 2)).transpose(1, 2).permute(*self.order, 2, 3).flatten(0, 1)
        return (0 * steps @ steps.mT + on_keys(high.long() - 1)).softmax(-1) @ steps


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_sensors_and_conditions_that_bring_a_sink(order):
    x, rain = windows(sensors=12, batch=12), np.arange(12) % 4 == 0
    x[:, -1, 4, 0] = x[rain, -1, :, 0] = 9
    conditions = {
        "rain": rain,
        "sensor": [[f"s{n}" for n in range(12)]],
        "even": np.arange(144).reshape(12, 12) % 2,
    }
    (layer,) = probe(Folded(order), x, conditions=conditions, jacobians=False).layers
    assert layer.sink_rate_by["rain"] == pytest.approx({"False": 1 / 12, "True": 1})
    assert layer.sink_rate_by["sensor"] == pytest.approx({f"s{n}": 1 if n == 4 else 0.25 for n in range(12)})
    assert [note for note in layer.notes if note.startswith("The sink rate")] == [
        "The sink rate is high for sensor: s4 (100%), against 25% elsewhere.",
        "The sink rate is high for rain: True (100%), against 8% elsewhere.",
    ]


def test_sensors_that_sink_together_are_not_each_evidence_for_a_condition():
    rng, named = np.random.default_rng(0), 0
    for _ in range(20):
        x = windows(sensors=40, batch=12)
        x[rng.random(12) < 0.3, -1, :, 0] = 9
        conditions = {"weekday": np.arange(12) % 4}
        (layer,) = probe(Folded((0, 1)), x, conditions=conditions, jacobians=False).layers
        named += any("is high for weekday" in note for note in layer.notes)
    assert named <= 1


def test_missing_readings_are_a_condition_unasked():
    def forward(m, x):
        gaps, x = x.isnan().any(-1).any(-1), x.nan_to_num()
        return (0 * x @ x.mT + on_keys(gaps.long() - 1)).softmax(-1) @ x

    x = torch.randn(6, STEPS, WIDTH)
    x[[1, 4], 3] = math.nan
    (layer,) = probe(Around(forward), x, jacobians=False).layers
    assert layer.sink_rate_by == {"missing readings": {"none": 0, "some": 1}}


def test_labels_of_another_shape_are_refused():
    with pytest.raises(InputError, match=r"conditions\['rain'\] has the shape \[4\].* 3 windows"):
        probe(Model(), windows(), conditions={"rain": [0, 1, 0, 1]})


@pytest.mark.parametrize("form", ["axis of one", "no axis", "fused"])
@pytest.mark.parametrize("moving", [False, True])
def test_a_single_query_has_a_sink_only_if_it_keeps_its_place(form, moving):
    bias = 9.0 * EYE[torch.arange(STEPS) if moving else [-1] * STEPS][:, None]  # [window, 1, key]

    def attend(m, query, memory):
        if form == "fused":
            return query + nn.functional.scaled_dot_product_attention(query / 9, memory, memory, bias)
        scores = query @ memory.mT / 25 + bias
        return (
            query
            + (scores.softmax(-1) if form == "axis of one" else scores[:, 0].softmax(-1)[:, None]) @ memory
        )

    model = Around(lambda m, x: m.decoder(torch.ones_like(x[:, :1]), x.tanh()), decoder=Around(attend))
    x = torch.randn(STEPS, STEPS, WIDTH)
    (layer,) = probe(model, x, exact=True).layers
    assert (layer.name, layer.size, layer.diagonal_mass) == ("decoder", (1, STEPS), None)
    assert layer.verdict == ("mixing" if moving else "position-sink")
    jacobian = torch.autograd.functional.jacobian(
        lambda v: model.decoder(torch.ones(STEPS, 1, WIDTH), v), x.tanh()
    )
    np.testing.assert_allclose(
        layer.sensitivity[0], (jacobian.square().sum((0, 1, 2, 3, 5)) / STEPS).sqrt(), rtol=1e-3
    )
