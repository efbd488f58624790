"""Each effect, against a model whose source is edited by hand."""

import math

import numpy as np
import pytest
import torch
from scipy import signal, stats
from torch import nn

from stforecast.diagnosis import probe
from stforecast.diagnosis.measure.change import relative_change
from stforecast.errors import InputError

from .planted import HEADS, SPELLINGS, STEPS, WIDTH, Around, Model, causal, edited_by_hand, mae, windows


def targets_for(model, x, noise=0.1):
    targets = model(x).detach() + noise * torch.randn_like(model(x))
    return targets.where(torch.rand_like(targets) > 0.2, math.nan)


@pytest.mark.slow
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_layers_and_heads_in_time_and_in_space(spelling):
    model, x = Model(spelling, causal()), windows()
    targets = targets_for(model, x)
    diagnosis = probe(model, x, targets=targets, jacobians=False)
    for layer in *diagnosis.layers, *diagnosis.spatial:

        def change(kind, heads, name=layer.name):
            return mae(edited_by_hand(model, name, kind, heads)(x), targets) / mae(model(x), targets) - 1

        assert layer.effect == pytest.approx(
            {kind: change(kind, range(HEADS)) for kind in ("uniform", "self")}, abs=1e-4
        )
        for kind, found in ("uniform", layer.head_effect), ("self", layer.head_self_effect):
            np.testing.assert_allclose(found, [change(kind, [head]) for head in range(HEADS)], atol=1e-4)
        assert layer.effect["uniform"] > 0.01
    assert [layer.name for layer in (*diagnosis.layers, *diagnosis.spatial)] == ["time", "space"]
    both = edited_by_hand(
        edited_by_hand(model, "time", "uniform", range(HEADS)), "space", "uniform", range(HEADS)
    )
    assert diagnosis.effect["uniform"] == pytest.approx(
        mae(both(x), targets) / mae(model(x), targets) - 1, abs=1e-4
    )


def test_a_wide_model_whose_runs_share_their_first_layers():
    layer = nn.TransformerEncoderLayer(128, 2, 128, dropout=0.0, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), torch.randn(3, 5, 128)
    targets = targets_for(model, x)
    before, layers = mae(model(x), targets), probe(model, x, targets=targets, jacobians=False).layers
    for found, block in zip(layers, model.layers, strict=True):
        queries = block.self_attn.in_proj_weight.data[64:128]
        saved = queries.clone()
        queries.zero_()
        assert found.head_effect[1] == pytest.approx(mae(model(x), targets) / before - 1, abs=1e-4)
        queries.copy_(saved)


def test_cross_attention_cannot_attend_to_itself():
    model = nn.Transformer(WIDTH, HEADS, 1, 1, 16, dropout=0.0, batch_first=True)
    inputs = torch.randn(3, STEPS, WIDTH), torch.randn(3, 4, WIDTH)
    targets = torch.randn(3, 4, WIDTH)
    before, cross = (
        mae(model(*inputs), targets),
        probe(model, inputs, targets=targets, jacobians=False).layers[-1],
    )
    model.decoder.layers[0].multihead_attn.in_proj_weight.data[:WIDTH] = 0
    assert cross.effect == {
        "uniform": pytest.approx(mae(model(*inputs), targets) / before - 1, abs=1e-5),
        "self": None,
    }
    assert cross.head_self_effect is None


def test_the_interval_is_over_windows_wherever_they_lie():
    attention, x = nn.MultiheadAttention(WIDTH, HEADS), torch.randn(STEPS, 5, WIDTH)
    model = Around(lambda m, x: m.attention(x, x, x)[0], attention=attention)
    targets = torch.randn_like(x)
    targets[:, 3] = math.nan
    (layer,) = probe(model, x, time_axis=0, targets=targets.numpy(), jacobians=False).layers
    before = (model(x) - targets).abs().sum((0, 2))[[0, 1, 2, 4]].detach().numpy()
    attention.in_proj_weight.data[:WIDTH] = 0
    after = (model(x) - targets).abs().sum((0, 2))[[0, 1, 2, 4]].detach().numpy()
    low, high = relative_change(after, before).interval
    np.testing.assert_allclose(layer.effect_interval["uniform"], [low, high], atol=1e-5)
    assert layer.median_effect["uniform"] == pytest.approx(np.median(after / before) - 1, abs=1e-5)
    ratio = after.sum() / before.sum()
    independent = stats.ttest_1samp((after - ratio * before) / before.mean() + ratio - 1, 0)
    assert low < independent.confidence_interval().low < independent.confidence_interval().high < high


@pytest.mark.slow
def test_the_interval_covers_a_known_change():
    random, covered = np.random.default_rng(0), []
    for _ in range(500):
        baseline = random.gamma(4, size=16)
        low, high = relative_change(baseline * random.normal(1.05, 0.1, 16), baseline).interval
        covered.append(low < 0.05 < high)
    assert 0.94 < np.mean(covered) < 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_change_that_few_windows_give_has_a_skewed_interval_and_a_small_median(sign):
    baseline = np.ones(104)
    edited = baseline + 0.002
    edited[[5, 30, 51, 70, 99]] += sign * np.array([0.2, 0.1, 0.9, 0.1, 0.3])
    change = relative_change(edited, baseline)
    assert change.median == pytest.approx(0.002) and change.overall == pytest.approx(0.002 + sign * 1.6 / 104)
    below, above = np.abs(np.subtract(change.interval, change.overall))
    assert (above / below) ** sign > 1.5
    assert relative_change(edited, baseline) == change


def test_no_interval_goes_below_an_error_of_zero():
    assert relative_change(np.array([0.1, 3.0]), np.ones(2)).interval[0] == -1


@pytest.mark.slow
@pytest.mark.parametrize(("count", "memory"), [(8, 3), (32, 2), (32, 16), (128, 12)])
def test_windows_that_follow_each_other_closely_claim_no_effect_that_is_not_there(count, memory):
    kept, random, claims = math.exp(-1 / memory), np.random.default_rng(0), []
    for _ in range(400):
        spells = signal.lfilter([math.sqrt(1 - kept**2)], [1, -kept], random.normal(size=100 + count))[100:]
        baseline = random.gamma(40, size=count)
        low, high = relative_change(baseline * (1 + 0.1 * spells), baseline).interval
        claims.append(not low < 0 < high)
    assert np.mean(claims) < 0.1  # a t-test over the windows has 31 to 75%


@pytest.mark.parametrize(
    ("bias", "reliance", "advice"),
    [
        (8 * torch.eye(STEPS), "relied-on", "do not remove it"),
        (8 * torch.eye(STEPS), "harmful", "so cure it"),
        (8 * torch.eye(STEPS), "idle", "goes unused"),
        (8 * torch.eye(STEPS), None, "Pass targets"),
        (8 * torch.eye(STEPS).roll(1, 1), "relied-on", "Keep it"),
        (8 * torch.eye(STEPS).roll(1, 1), "idle", "Try a plain mean"),
    ],
)
def test_the_advice_follows_from_the_verdict_and_the_effect(bias, reliance, advice):
    model, x = Model(bias=bias), windows(batch=16)
    truth = edited_by_hand(model, "time", "uniform", range(HEADS)) if reliance == "harmful" else model
    targets = reliance and targets_for(truth, x, noise=10 if reliance == "idle" else 0.05)
    diagnosis = probe(model, x, targets=targets, jacobians=False)
    (layer,) = diagnosis.layers
    assert layer.reliance == reliance and advice in layer.advice
    assert (layer.effect is None) == (layer.head_effect is None) == (reliance is None)
    assert ("not what retraining" in " ".join(str(diagnosis).split())) == (reliance is not None)


def test_one_window_gives_no_interval_and_no_error_gives_no_effect():
    model, x = Model(), windows(batch=1)
    saved = probe(model, x, targets=targets_for(model, x)[..., 0], jacobians=False).to_dict()["layers"][0]
    assert saved["effect"]["uniform"] and saved["effect_interval"]["uniform"] == [None, None]
    assert saved["reliance"] == "unclear"
    (layer,) = probe(model, x, targets=model(x), jacobians=False).layers
    assert layer.effect is None and "is zero" in layer.notes[-1]


def test_the_targets_pick_their_output():
    inner, x = Model(), windows()
    targets = targets_for(inner, x)
    model = Around(lambda m, x: {"states": x, "forecast": m.inner(x)}, inner=inner)
    effects = [probe(each, x, targets=targets, jacobians=False).layers[0].effect for each in (model, inner)]
    assert effects[0] == effects[1]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (torch.zeros(3, 5, 3, 1), r"shape \[3, 5, 3, 1\], but the model returns \[3, 3, 5, 1\]"),
        (torch.zeros(3, 1, 5, 1), "Give them the output's shape"),
        (torch.full((3, 3, 5, 1), math.nan), "none at all"),
        (torch.full((3, 3, 5, 1), math.inf), "infinite"),
        ({"y": 1}, "is a dict"),
    ],
)
def test_targets_that_do_not_fit(targets, message):
    with pytest.raises(InputError, match=message):
        probe(Model(), windows(), targets=targets)
