"""Spellings, names, blocks, inputs and outputs that a first look gets wrong."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from stforecast.diagnosis import probe, progress, regularize
from stforecast.errors import InputError

from .planted import (
    STEPS,
    WIDTH,
    Around,
    Attention,
    Block,
    Model,
    attend,
    causal,
    encoder,
    full_norms,
    windows,
)

PAST = torch.ones(STEPS, STEPS).tril()


def _shifted(scores, x):
    shares = torch.exp(scores - scores.max(-1, keepdim=True).values)
    return shares / (shares.sum(dim=-1, keepdim=True) + 1e-9) @ x


def _masked(scores, x):
    shares = PAST * scores.nan_to_num(neginf=0).exp()
    return torch.div(shares, torch.sum(shares, 2).unsqueeze(2).expand_as(shares)) @ x


def _divided_last(scores, x):
    shares = scores.exp()
    return torch.einsum("bqk,bkd->bqd", shares, x) / shares.sum(-1)[..., None].clamp_min(1e-9)


WRITTEN_OUT = {
    "shifted": _shifted,
    "masked": _masked,
    "divided last": _divided_last,
    "logsumexp": lambda scores, x: (scores - scores.logsumexp(-1, keepdim=True)).exp() @ x,
    "log_softmax": lambda scores, x: F.log_softmax(scores, dim=-1).exp() @ x,
}


@pytest.mark.slow
@pytest.mark.parametrize("form", WRITTEN_OUT)
def test_exp_over_a_sum_is_measured_and_cured_as_a_softmax_is(form):
    model = Around(lambda m, x: x + WRITTEN_OUT[form](x @ x.mT / 8 + causal(), x))
    plain, x = (
        Around(lambda m, x: x + (x @ x.mT / 8 + causal()).softmax(-1) @ x),
        torch.randn(2, STEPS, WIDTH),
    )
    found, expected = (probe(each, x, exact=True, targets=x).layers[0] for each in (model, plain))
    for name in "attention", "uniform_attention", "sensitivity", "head_effect":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-4)
    np.testing.assert_allclose(found.paths["weight"], expected.paths["weight"], atol=1e-4)
    fixed = regularize(model, x, "mask")
    torch.testing.assert_close(fixed(x), regularize(plain, x, "mask")(x))
    assert probe(fixed, x, jacobians=False).layers[0].diagonal_mass == pytest.approx(1 / STEPS)


def test_one_added_to_the_sum_is_a_spare_key_and_another_divisor_is_no_softmax():
    def model(divisor):
        return Around(lambda m, x: (shares := (x @ x.mT * 0).exp()) / divisor(shares) @ x)

    x = torch.randn(STEPS, STEPS, WIDTH)
    (layer,) = probe(model(lambda shares: 1 + shares.sum(-1, keepdim=True)), x, jacobians=False).layers
    assert layer.spare_mass == pytest.approx([1 / (STEPS + 1)])
    assert not probe(model(lambda shares: shares.sum(-1)), x, jacobians=False).layers


def test_names_do_not_depend_on_the_axis_or_the_choice():
    def forward(m, x):
        return attend(attend(attend(x).transpose(1, 2)).transpose(1, 2))

    model, x = nn.Sequential(Around(forward)), windows()
    for time_axis, temporal, spatial in (1, ["0#2"], ["0", "0#3"]), (2, ["0", "0#3"], ["0#2"]):
        diagnosis = probe(model, x, time_axis, jacobians=False)
        assert [layer.name for layer in diagnosis.layers] == temporal
        assert (
            [each.name for each in diagnosis.spatial] == [each.name for each in diagnosis.skipped] == spatial
        )
    assert [layer.name for layer in probe(model, x, 2, ["0#3"], jacobians=False).layers] == ["0#3"]


def test_the_result_names_its_block_and_the_user_can_choose_the_one_around_it():
    def both(m, x):
        x = x + m.time(x.transpose(1, 2)).transpose(1, 2)
        return x + m.space(x)

    block = Around(both, time=Attention("fused", None), space=Attention("fused", None))
    model, x = Around(lambda m, x: m.block(x.tanh()), block=block), windows(4, 3, 2)
    (layer,) = probe(model, x).layers
    assert (layer.block, layer.has_residual) == ("block.time", False)
    assert "no residual" in layer.notes[-1] and "layers=['block']" in layer.notes[-1]
    diagnosis = probe(model, x, layers=["block"], exact=True)
    (chosen,) = diagnosis.layers
    assert (chosen.name, chosen.block, chosen.has_residual) == ("block", "block", True)
    np.testing.assert_allclose(chosen.sensitivity, full_norms(block, x.tanh(), 6), rtol=1e-4)
    np.testing.assert_allclose(chosen.head_attention, layer.head_attention)
    assert [each.name for each in diagnosis.spatial] == ["block.space"]


def test_an_output_that_is_no_forecast_gets_no_guess():
    weight, x = torch.randn(9, 4, STEPS), torch.randn(3, STEPS)
    model = Around(lambda m, x: torch.einsum("qht,bt->bqh", weight, x))
    unaided = probe(model, x).forecast
    assert unaided.influence is None and "[3, 9, 4]" in unaided.note and "horizon_axis" in unaided.note
    influence = probe(model, x, exact=True, horizon_axis=-1).forecast.influence
    np.testing.assert_allclose(
        influence / influence.sum(), weight.norm(dim=0) / weight.norm(dim=0).sum(), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("forward", "steps"),
    [
        (lambda m, x: x[:, -3:, :, 0].mT, 3),
        (lambda m, x: x[:, -3:, :, :1].repeat(1, 1, 1, 13), 3),
        (lambda m, x: x[:, -1, :, 0], 1),
        (lambda m, x: x.mean(2).repeat(1, 1, 2), None),
    ],
    ids=["steps last", "quantiles last", "one step", "an encoding"],
)
def test_the_horizon_is_found_where_the_output_lines_up(forward, steps):
    influence = probe(Around(forward), windows(batch=4)).forecast.influence
    assert (None if influence is None else len(influence)) == steps


@pytest.mark.parametrize("mask_type", [torch.long, torch.float32])
def test_tokens_are_followed_from_their_embeddings(mask_type):
    def forward(m, mask, ids):
        return m.encoder(m.table(ids), src_key_padding_mask=mask == 0)

    model = Around(forward, table=nn.Embedding(50, WIDTH), encoder=encoder(1))
    ids, mask = torch.randint(50, (2, 5)), torch.ones(2, 5, dtype=mask_type)
    (layer,) = probe(model, (mask, ids), exact=True).layers
    assert layer.unit == "token"
    np.testing.assert_allclose(
        layer.sensitivity, full_norms(model.encoder, model.table(ids).detach(), 2), rtol=1e-4
    )
    assert (
        probe(regularize(model, (mask, ids), "mask"), (mask, ids), jacobians=False).layers[0].diagonal_mass
        == 0
    )
    with pytest.raises(InputError, match=r"did not look its inputs up.*embeddings"):
        probe(Around(lambda m, ids: attend(F.one_hot(ids, 50).float())), ids)


@pytest.mark.parametrize(
    ("key", "name"), [(1, "Patch 1 takes"), (4, "Key 4, a token that holds no readings, takes")]
)
def test_patches_are_called_patches(key, name):
    def forward(m, x):
        patches = F.pad(x.unflatten(1, (4, 5)), (0, 0, 0, 1), value=1)
        return (patches @ patches.mT / 9 + 9 * torch.eye(5)[key]).softmax(-1) @ patches

    diagnosis = probe(Around(forward), torch.randn(3, 20), jacobians=False)
    assert diagnosis.layers[0].reason.startswith(name) and "top patch" in str(diagnosis)
    assert diagnosis.figure().axes[0].get_xlabel() == "key patch"


@pytest.mark.slow
def test_a_costly_model_gets_a_rougher_estimate_with_true_error_bars_or_else_a_note():
    covered = []
    for _ in range(5):
        block, x = Block(), windows(6, 8, 4)
        exact = full_norms(lambda x, block=block: block(x)[0].sum((0, 2)), x, 32, out_axis=0)
        (usual,), (rough,) = probe(block, x).layers, probe(block, x, effort=2e-6).layers
        assert rough.standard_error.mean() > 1.5 * usual.standard_error.mean()
        covered.append(np.abs(rough.sensitivity - exact) < 2 * rough.standard_error)
    assert 0.8 < np.mean(covered) < 0.99
    diagnosis = probe(encoder(1), torch.randn(2, STEPS, WIDTH), effort=1e-9)
    assert diagnosis.layers[0].sensitivity is None and "greater effort" in diagnosis.layers[0].notes[-1]
    assert diagnosis.forecast.influence is None and "greater effort" in diagnosis.forecast.note


def test_only_a_long_probe_shows_its_progress(capsys, monkeypatch):
    model, x = Model(), windows()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1000)
    probe(model, x, targets=model(x) + 1)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    probe(model, x, jacobians=False, progress=False)
    assert capsys.readouterr() == ("", "")
    probe(model, x, targets=model(x) + 1)
    out, shown = capsys.readouterr()
    for stage in (
        "1 of 4: finding attention",
        "2 of 4: measuring layers",
        "3 of 4: effects",
        "4 of 4: the whole",
    ):
        assert any(stage in line and "100%" in line and "00:00 left" in line for line in shown.split("\r"))
    assert not out
