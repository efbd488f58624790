"""What foreign models do, each in the fewest lines that show it."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from stforecast import InputError, InputWarning
from stforecast.diagnosis import probe, regularize

from .planted import (
    HEADS,
    SENSORS,
    STEPS,
    WIDTH,
    Around,
    Block,
    Model,
    attend,
    causal,
    encoder,
    full_norms,
    windows,
)


def names(model, inputs, **options):
    return [layer.name for layer in probe(model, inputs, jacobians=False, **options).layers]


def test_layers_come_in_call_order_even_without_residuals():
    blocks = {name: Block(residual=False) for name in "abcd"}
    model = Around(lambda m, x: m.a(m.b(m.c(m.d(x, 2)[0])[0], 2)[0])[0], **blocks)
    diagnosis = probe(model, windows(sensors=STEPS), jacobians=False)
    assert [layer.name for layer in diagnosis.layers] == ["c", "a"]
    assert [skipped.name for skipped in diagnosis.skipped] == ["d", "b"]
    assert all("axis 2" in skipped.reason for skipped in diagnosis.skipped)


def test_one_module_with_a_spatial_and_a_temporal_softmax():
    model = Around(lambda m, x: attend(attend(x).transpose(1, 2)).transpose(1, 2))
    x = windows(sensors=STEPS)
    diagnosis = probe(model, x, jacobians=False)
    steps = attend(x).transpose(1, 2)
    (layer,), (_,) = diagnosis.layers, diagnosis.skipped
    np.testing.assert_allclose(layer.attention, (steps @ steps.mT / 8).softmax(-1).mean((0, 1)), atol=1e-6)
    expected = (steps @ steps.mT / 8 - 3 * torch.eye(STEPS)).softmax(-1) @ steps
    torch.testing.assert_close(regularize(model, x, strength=3)(x), expected.transpose(1, 2))


def test_one_module_called_over_space_and_then_time():
    model, x = Around(lambda m, x: m.block(m.block(x, 2)[0], 1)[0], block=Block()), windows(sensors=STEPS)
    assert names(model, x) == ["block#2"]
    fixed, middle = regularize(model, x, strength=3), model.block(x, 2)[0]
    model.block.attention.bias = -3 * torch.eye(STEPS)
    for _ in range(2):
        torch.testing.assert_close(fixed(x), model.block(middle, 1)[0])


def test_weights_made_in_one_module_and_used_beside_another():
    """As in ASTGCN: time comes last, softmax is over the first T, and a graph masks the spatial weights."""

    def forward(m, x):
        graph = torch.eye(SENSORS) + torch.eye(SENSORS).roll(1, 0)
        return x.mT @ (m.space(x @ m.time(x)) * graph)

    time = Around(lambda m, x: (x.mT @ x / 4).softmax(1))
    model = Around(forward, time=time, space=Around(lambda m, x: (x @ x.mT).softmax(1)))
    x = torch.randn(3, SENSORS, STEPS)
    diagnosis = probe(model, x, time_axis=-1, exact=True)
    (layer,), (skipped,) = diagnosis.layers, diagnosis.skipped
    assert (layer.name, skipped.name) == ("time", "space")
    assert "axis 1" in skipped.reason
    np.testing.assert_allclose(layer.attention, time(x).mT.mean(0), atol=1e-6)
    np.testing.assert_allclose(layer.sensitivity, full_norms(lambda x: x @ time(x), x, 3, 2, 2), rtol=1e-4)


def _frozen(m, x):
    with torch.no_grad():
        return m.encoder(x)


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.encoder(x.detach()),
        lambda m, x: m.encoder(x.data),
        lambda m, x: m.encoder(torch.tensor(x, dtype=torch.float32)),
        lambda m, x: m.encoder(x.mul_(1)),
        lambda m, x: checkpoint(m.encoder, x, use_reentrant=False),
        lambda m, x: {"loss": None, "forecast": m.encoder(x), "kept": x.detach().numpy()},
        _frozen,
    ],
    ids=["detach", "data", "torch.tensor", "in place", "checkpoint", "dict", "no_grad"],
)
@pytest.mark.filterwarnings("ignore:To copy construct")
def test_what_stands_between_the_inputs_and_autograd(forward):
    model, x = Around(forward, encoder=encoder(1)), torch.randn(2, 4, WIDTH)
    diagnosis = probe(model, x, exact=True)
    expected = full_norms(model.encoder, x, 2)
    np.testing.assert_allclose(diagnosis.layers[0].sensitivity, expected, rtol=1e-4)
    np.testing.assert_allclose(diagnosis.forecast.influence, expected, rtol=1e-4)


def test_layers_that_the_model_does_not_register():
    """As in DSTAGNN, which builds a LayerNorm at each call."""
    listed = [nn.Linear(WIDTH, WIDTH)]
    model, x = Around(lambda m, x: nn.LayerNorm(WIDTH)(x + attend(listed[0](x)))), torch.randn(2, 4, WIDTH)
    (layer,) = probe(model, x, exact=True).layers
    np.testing.assert_allclose(layer.sensitivity, full_norms(model, x, 2), rtol=1e-4)
    assert listed[0].weight.requires_grad


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x, wider: (x, wider),
        lambda x, wider: (torch.rand(SENSORS, SENSORS), x),
        lambda x, wider: (torch.ones_like(x), x, wider),
    ],
    ids=["time features after", "graph before", "mask before"],
)
def test_the_readings_are_told_from_other_inputs(arrange):
    x = torch.randn(3, STEPS)
    inputs = arrange(x, torch.rand(3, STEPS, 2))
    place = [each is x for each in inputs].index(True)
    forecast = probe(Around(lambda m, *given: (given[place][:, -1:], given[0])), inputs).forecast
    assert forecast.influence.tolist() == [[0] * (STEPS - 1) + [1]]
    assert forecast.copy_distance.tolist() == [0]
    assert "first of its 2 outputs, [3, 1]" in forecast.note


def test_a_mask_after_the_softmax_gets_no_broken_cure():
    def forward(m, x):
        weights = (x @ x.mT / 8).softmax(-1).tril()
        return x + weights / weights.sum(-1, keepdim=True) @ x

    model, x = Around(forward), torch.randn(3, STEPS, WIDTH)
    with pytest.raises(InputError, match="not finite"):
        regularize(model, x, "mask")
    assert regularize(model, x, "penalty")(x).isfinite().all()


def test_a_decoder_whose_own_inputs_show_its_steps():
    """As in transformers' time series models: the past reaches each step through the scaling alone."""

    def forward(m, past, future):
        return attend(future - past.mean(1, keepdim=True) + F.pad(past[:, -1:], (0, 0, 0, 4)))

    (layer,) = probe(Around(forward), (torch.randn(3, STEPS, WIDTH), torch.randn(3, 5, WIDTH))).layers
    assert layer.attention.shape == (5, 5)


def test_a_decoder_that_goes_step_by_step_only_in_eval_is_regularized_in_training():
    def forward(m, x):
        if m.training:
            return m.decoder(x)
        return torch.stack([m.decoder(x[:, :n])[:, -1] for n in range(1, 5)], 1)

    model, x = Around(forward, decoder=Around(lambda m, x: attend(x))), torch.randn(3, 4, WIDTH)
    expected = (x @ x.mT / 8 - 2 * torch.eye(4)).softmax(-1) @ x
    torch.testing.assert_close(regularize(model, x)(x), expected)


def test_a_named_module_that_is_handed_its_heads_already_split():
    def forward(m, x):
        return m.inner(x.unflatten(-1, (HEADS, -1)).transpose(1, 2)).transpose(1, 2).flatten(2)

    model = Around(forward, inner=Around(lambda m, x: attend(x)))
    model = Around(lambda m, x: x + m.block(x.tanh()), block=model)
    (layer,) = probe(model, torch.randn(3, STEPS, WIDTH), layers=["block.inner"], jacobians=False).layers
    assert (layer.name, len(layer.head_attention)) == ("block.inner", HEADS)


def test_attention_after_a_recurrent_layer_and_a_strided_convolution():
    def forward(m, x):
        return m.encoder(m.convolution(m.gru(x)[0].mT).mT)

    gru, convolution = nn.GRU(3, WIDTH, batch_first=True), nn.Conv1d(WIDTH, WIDTH, 3, stride=2)
    model = Around(forward, gru=gru, convolution=convolution, encoder=encoder(1))
    (layer,) = probe(model, torch.randn(2, 13, 3)).layers
    assert layer.attention.shape == layer.sensitivity.shape == (6, 6)


def test_a_decoders_cross_attention_has_no_diagonal():
    model = nn.Transformer(WIDTH, HEADS, 1, 1, 16, batch_first=True)
    inputs = {"src": torch.randn(3, STEPS, WIDTH), "tgt": torch.randn(3, STEPS, WIDTH), "tgt_mask": causal()}
    masses = [layer.uniform_diagonal_mass for layer in probe(model, inputs, jacobians=False).layers]
    assert masses == [pytest.approx(1 / STEPS), pytest.approx(causal().softmax(-1).diag().mean()), None]
    with pytest.warns(InputWarning, match=r"no diagonal in decoder\.layers\.0\.multihead_attn"):
        regularize(model, inputs)


@pytest.mark.parametrize("options", [{"is_causal": True}, {"attn_mask": causal() == 0}])
def test_masks_of_the_fused_kernel(options):
    model = Around(lambda m, x: F.scaled_dot_product_attention(x, x, x, scale=0.1, **options))
    x = torch.randn(3, STEPS, WIDTH)
    (layer,) = probe(model, x, jacobians=False).layers
    np.testing.assert_allclose(layer.attention, (x @ x.mT / 10 + causal()).softmax(-1).mean(0), atol=1e-6)
    np.testing.assert_allclose(layer.uniform_attention, causal().softmax(-1), atol=1e-6)


def test_heads_in_a_single_module_that_goes_on_to_mix_sensors():
    def split(x):
        return (x @ projection).unflatten(-1, (HEADS, -1)).movedim(1, 3)  # [batch, sensor, head, time, :]

    def forward(m, x):
        y = attend(split(x)).movedim(3, 1).flatten(3)
        return y + y.roll(1, 2)

    x, projection = windows(), torch.randn(WIDTH, WIDTH) / 3
    (layer,) = probe(Around(forward), x, jacobians=False).layers
    expected = (split(x) @ split(x).mT / 8).softmax(-1).mean((0, 1))
    np.testing.assert_allclose(layer.head_attention, expected, atol=1e-6)


def test_heads_that_share_keys_and_values_in_the_fused_kernel():
    def forward(m, x):
        q = x.unflatten(-1, (4, -1)).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(q, q[:, :2], q[:, 2:], enable_gqa=True)
        return mixed.transpose(1, 2).flatten(2)

    model, x = Around(forward), torch.randn(2, 5, WIDTH)
    (layer,) = probe(model, x, exact=True).layers
    np.testing.assert_allclose(layer.sensitivity, full_norms(model, x, 2), rtol=1e-4)


@pytest.mark.parametrize(("picks", "keys"), [(STEPS, STEPS), (3, STEPS), (3, 5)])
def test_queries_picked_for_each_sequence_get_no_verdict(picks, keys):
    def forward(m, x, memory):
        picked = x.norm(dim=-1).topk(picks).indices[..., None].expand(-1, -1, WIDTH)
        return torch.zeros_like(x).scatter(1, picked, (x.gather(1, picked) @ memory.mT).softmax(-1) @ memory)

    model, x = Around(forward), torch.randn(3, STEPS, WIDTH)
    x = (x, x if keys == STEPS else torch.randn(3, keys, WIDTH))
    (layer,) = probe(model, x, jacobians=False).layers
    assert layer.verdict == "undetermined"
    with pytest.raises(InputError, match="no diagonal"):
        regularize(model, x)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("picks", [3, STEPS])
def test_queries_are_picked_even_when_the_ranking_comes_out_in_order(picks, batch):
    def forward(m, x):
        picked = (x.norm(dim=-1) - 100 * torch.arange(STEPS)).topk(picks).indices
        rows = torch.arange(batch)[:, None], picked
        mixed = x.mean(1, keepdim=True).expand_as(x).clone()
        mixed[rows] = (x[rows] @ x.mT).softmax(-1) @ x
        return mixed

    (layer,) = probe(Around(forward), torch.randn(batch, STEPS, WIDTH), jacobians=False).layers
    assert layer.verdict == "undetermined" and "picks its queries" in layer.reason
    assert layer.sensitivity is None and "sensitivity" not in layer.advice


def test_a_router_before_the_attention_picks_no_queries():
    def forward(m, x):
        order = x[..., :1].argsort(1).expand_as(x)
        return attend(torch.zeros_like(x).scatter(1, order, 3 * x.gather(1, order)))

    (layer,) = probe(Around(forward), torch.randn(3, STEPS, WIDTH), jacobians=False).layers
    assert layer.verdict == "diagonal-sink"


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda m, x: attend(x), "mixes axis 2"),
        (lambda m, x: attend(x.mean(1)[:, :, None]), "single key"),
        (lambda m, x: x[:, 0, 0, :2].softmax(1)[0, 0] * x.mean(1), "gating"),
        (lambda m, x: x + x.softmax(-1) @ torch.randn(WIDTH, 1), "do not depend on the readings"),
        (lambda m, x: attend(x.flatten(1, 2)), "time and axis 2"),
        (lambda m, x: x.softmax(-1), "multiply nothing"),
        (lambda m, x: torch.randn(SENSORS, SENSORS).softmax(-1) @ x, "axis 2"),
    ],
)
def test_softmaxes_that_are_not_temporal_attention(forward, reason):
    diagnosis = probe(Around(forward), windows(), jacobians=False)
    assert not diagnosis.layers
    assert reason in diagnosis.skipped[0].reason
    assert reason in diagnosis.note


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        (["layers.1"], ["layers.1"]),
        (["layers"], ["layers.0", "layers.1"]),
        (["*.self_attn"], ["layers.0.self_attn", "layers.1.self_attn"]),
    ],
)
def test_layers_chooses_the_blocks(layers, expected):
    assert names(encoder(), torch.randn(3, STEPS, WIDTH), layers=layers) == expected


def test_layers_may_name_the_softmax_module():
    assert names(Model("nn.Softmax"), windows(), layers=["time.attention.softmax"]) == ["time.attention"]


def test_a_layer_that_the_real_run_does_not_reach_is_skipped():
    def forward(m, x):
        mixed = m.first(x)
        return (m.unused if torch.equal(mixed, x) else m.used)(mixed)

    modules = {name: Around(lambda m, x: attend(x)) for name in ("first", "used", "unused")}
    diagnosis = probe(Around(forward, **modules), torch.randn(3, STEPS, WIDTH), jacobians=False)
    assert [layer.name for layer in diagnosis.layers] == ["first"]
    assert "whether it runs" in diagnosis.skipped[0].reason


def test_layers_overrides_what_was_found():
    diagnosis = probe(Model(), windows(), layers=["space"])
    (layer,) = diagnosis.layers
    assert layer.name == "space" and diagnosis.spatial == diagnosis.all_layers == [layer]
    assert "Attention over sensors" in str(diagnosis) and "Temporal attention" not in str(diagnosis)
    assert layer.sensitivity.shape == (SENSORS, SENSORS)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_precisions(dtype):
    model, x = Model(), windows()
    (expected,) = probe(model, x).layers
    (layer,) = probe(model.to(dtype), x.to(dtype)).layers
    np.testing.assert_allclose(layer.sensitivity, expected.sensitivity, rtol=0.1)


def test_patchtst():
    transformers = pytest.importorskip("transformers")
    sizes = {"d_model": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": 1, "ffn_dim": 16}
    config = transformers.PatchTSTConfig(
        num_input_channels=5, context_length=20, patch_length=4, patch_stride=4, prediction_length=3, **sizes
    )
    model = transformers.PatchTSTForPrediction(config).eval()
    inputs, seen = {"past_values": torch.randn(2, 20, 5)}, []
    block = model.model.encoder.layers[0]
    with block.register_forward_pre_hook(lambda _, a, k: seen.append([*a, *k.values()][0]), with_kwargs=True):
        model(**inputs)
    diagnosis = probe(model, inputs, exact=True)
    (layer,) = diagnosis.layers
    assert layer.name == "model.encoder.layers.0"
    assert diagnosis.forecast.influence.shape == (3, 20)
    expected = full_norms(lambda x: block(x)[0], seen[0].detach(), 10, 2, 2)
    np.testing.assert_allclose(layer.sensitivity, expected, rtol=1e-3)
    assert probe(regularize(model, inputs, "mask"), inputs, jacobians=False).layers[0].diagonal_mass == 0
