import numpy as np
import pytest
import torch

from stforecast.diagnosis import probe, regularize

models = pytest.importorskip("tsl.nn.models")

STEPS = 5  # and as many sensors


def build(axis="time"):
    torch.manual_seed(0)
    model = models.TransformerModel(1, 1, 3, hidden_size=8, ff_size=8, n_heads=2, n_layers=2, axis=axis)
    return model.eval(), torch.randn(2, STEPS, STEPS, 1)


def test_sensitivity_equals_the_full_jacobian():
    model, x = build()
    layers = probe(model, x, exact=True).layers
    assert [layer.name for layer in layers] == [f"transformer_encoder.0.net.{i}" for i in range(2)]
    entry = model.pe(model.input_encoder(x)).detach()
    jacobian = torch.autograd.functional.jacobian(model.get_submodule(layers[0].name), entry)
    expected = (jacobian.square().sum((0, 2, 3, 4, 6, 7)) / (2 * STEPS)).sqrt()
    np.testing.assert_allclose(layers[0].sensitivity, expected, rtol=1e-3, atol=1e-6)
    causal = np.tri(STEPS) / np.arange(1, STEPS + 1)[:, None]
    np.testing.assert_allclose(layers[0].uniform_attention, causal, atol=1e-6)


def test_attention_over_sensors_is_skipped():
    diagnosis = probe(*build("both"), jacobians=False)
    assert ["temporal_att" in layer.name for layer in diagnosis.layers] == [True, True]
    assert ["spatial_att" in skipped.name for skipped in diagnosis.skipped] == [True, True]


def test_regularize_equals_a_penalty_in_the_attention_mask():
    model, x = build()
    output = regularize(model, x, "penalty", 1.5)(x)
    bias = torch.full((STEPS, STEPS), -torch.inf).triu(1) - 1.5 * torch.eye(STEPS)
    for layer in model.transformer_encoder[0].net:
        layer.att.causal = False
        layer.att.register_forward_pre_hook(
            lambda _, args, kwargs: (args, kwargs | {"attn_mask": bias}), with_kwargs=True
        )
    torch.testing.assert_close(output, model(x))
