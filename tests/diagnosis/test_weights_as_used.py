"""Attention whose weights meet a graph or a mask after the softmax, against the product written out."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from stforecast.diagnosis import probe, regularize

from .planted import BATCH, SENSORS, STEPS, WIDTH, Around, windows

EYE = torch.eye(SENSORS)
GRAPH = EYE + 2 * EYE.roll(1, 1) + 0.5 * EYE.roll(2, 1)
SIGNED = GRAPH - 3 * EYE.roll(1, 1)


def rows_of_one(weights):
    return weights / weights.sum(-1, keepdim=True)


def _two_orders(weights, x):
    masked = (weights * GRAPH).flatten(0, 1)
    first = torch.bmm(torch.diag_embed(1 / masked.sum(2)), masked).view_as(weights)
    return (first * (1 - EYE)) @ x + (first @ first * (1 - EYE)) @ x


# How the weights meet the values, and the graph that this amounts to.
USES = {
    "scaled": (lambda w, x: (GRAPH.mul(w.flatten(0, 1) / 3) @ x.flatten(0, 1)).view_as(x), GRAPH),
    "renormalised": (lambda w, x: rows_of_one(w * GRAPH) @ x, GRAPH),
    "F.normalize": (lambda w, x: F.normalize(w * GRAPH, p=1, dim=-1) @ x, GRAPH),
    "no loops": (lambda w, x: rows_of_one(w * GRAPH * (1 - EYE)) @ x, GRAPH * (1 - EYE)),
    "filled": (lambda w, x: w.masked_fill(GRAPH == 0, 0) @ x, GRAPH.sign()),
    "Chebyshev": (lambda w, x: (EYE * w) @ x + (SIGNED * w) @ x.tanh(), EYE + SIGNED.abs()),
    "two orders": (_two_orders, GRAPH * (1 - EYE)),
}


def over_sensors(use, bias=0):
    return Around(lambda m, x: x + use((x @ x.mT / 20 + bias).softmax(-1), x))


@pytest.mark.parametrize("form", USES)
def test_the_map_and_its_uniform_twin_are_those_on_the_graph(form):
    (use, graph), x = USES[form], windows()
    (layer,) = probe(over_sensors(use), x, jacobians=False).spatial
    expected = rows_of_one((x @ x.mT / 20).softmax(-1) * graph).mean((0, 1))
    np.testing.assert_allclose(layer.attention, expected, atol=1e-5)
    np.testing.assert_allclose(layer.uniform_attention, rows_of_one(graph), atol=1e-5)
    assert layer.verdict == "diffuse" and layer.spare_mass.max() < 1e-5


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_no_graph_makes_a_sink_of_uniform_attention(seed):
    torch.manual_seed(seed)
    graph = 20 * EYE + EYE.roll(1, 1) + torch.rand(SENSORS, SENSORS).round()
    model = Around(lambda m, x: ((0 * x @ x.mT).softmax(-1) * graph) @ x)
    (layer,) = probe(model, windows(), jacobians=False).spatial
    assert layer.diagonal_mass > 0.7 and layer.verdict == "diffuse" and layer.distance_from_uniform < 1e-5


@pytest.mark.parametrize(("form", "verdict"), [("scaled", "diagonal-sink"), ("two orders", "diffuse")])
def test_a_sink_counts_only_where_the_graph_lets_it_through(form, verdict):
    (layer,) = probe(over_sensors(USES[form][0], 5 * EYE), windows(), jacobians=False).spatial
    assert layer.verdict == verdict


def test_a_spare_key_keeps_its_share_on_a_graph():
    x = windows()
    fixed = regularize(over_sensors(USES["scaled"][0]), x, "none", layers=["Around"], spare_key=0.5)
    assert probe(fixed, x, jacobians=False).spatial[0].spare_mass == pytest.approx([0.5], abs=0.03)


def test_a_graph_without_links_leaves_nothing_to_judge():
    (layer,) = probe(over_sensors(lambda w, x: (w * EYE) @ x), windows(), jacobians=False).spatial
    assert layer.verdict == "undetermined" and "nothing to choose" in layer.reason and not layer.cure_flags


@pytest.mark.parametrize("named", [False, True])
def test_what_no_factor_describes_gets_no_verdict_and_advice_that_can_be_followed(named):
    model = over_sensors(lambda w, x: (w * GRAPH).square() @ x)
    (layer,) = probe(model, windows(), layers=["Around"] if named else None).spatial
    assert layer.verdict == "undetermined" and "after the softmax" in layer.reason
    assert ("sensitivity" in layer.advice) == (layer.sensitivity is not None) == named


def _in_place(weights, x):
    weights = weights.clone()
    weights[:, :2] = 0
    return weights


PADDED = {
    "constant": lambda weights, x: weights * (torch.arange(STEPS) >= 2)[:, None],
    "from the inputs": lambda weights, x: weights * x.abs().sum(-1, keepdim=True).sign(),
    "in place": _in_place,
}


@pytest.mark.parametrize("form", PADDED)
def test_rows_that_are_zeroed_after_the_softmax_are_padding(form):
    bias = 6.0 * (torch.arange(STEPS) == 3)
    model = Around(lambda m, x: x + PADDED[form]((x @ x.mT / 50 + bias).softmax(-1), x) @ x)
    x = torch.randn(BATCH, STEPS, WIDTH)
    x[:, :2] = 0
    (layer,) = probe(model, x).layers
    assert (layer.verdict, layer.top_step, layer.sink_rate.tolist()) == ("position-sink", 3, [1])
    expected = (x @ x.mT / 50 + bias).softmax(-1)[:, 2:, 3].mean().item()
    assert (layer.top_step_mass, layer.uniform_top_step_mass) == pytest.approx((expected, 1 / STEPS))
    assert layer.uniform_entropy == pytest.approx(np.log(STEPS)) and layer.sensitivity is not None


def test_a_causal_mask_after_the_softmax_is_judged_as_one_before_it():
    past, x = torch.ones(STEPS, STEPS).tril(), torch.randn(BATCH, STEPS, WIDTH)
    after = Around(lambda m, x: x + rows_of_one((x @ x.mT / 8).softmax(-1).tril()) @ x)
    before = Around(lambda m, x: x + (x @ x.mT / 8 + past.log()).softmax(-1) @ x)
    found, expected = (probe(each, x, exact=True, targets=x).layers[0] for each in (after, before))
    assert (found.verdict, found.reason) == (expected.verdict, expected.reason)
    for name in "attention", "uniform_attention", "sensitivity", "uniform_sensitivity", "head_effect":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-4)
