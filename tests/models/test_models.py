from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse

from stforecast import InputWarning
from stforecast.config import resolve
from stforecast.data.batch import Batch
from stforecast.data.bounds import Bounds
from stforecast.models import MODELS
from stforecast.models.base import Task
from stforecast.models.forecaster import Forecaster
from stforecast.models.lookup import find_model
from stforecast.nn import TimeThenSpace, attention
from stforecast.nn.randomness import seeded
from stforecast.runs.store.stored_models import FixedWidth
from stforecast.training.compiling import CompiledInTraining

BATCH, WINDOW, SENSORS, HORIZON, SLOTS = 2, 7, 5, 3, 24
# 0 -> 1 -> 2 -> 3, and 4 stands alone
CHAIN = sparse.csr_array((np.ones(3, np.float32), ([0, 1, 2], [1, 2, 3])), (SENSORS, SENSORS))
VARIANTS = [
    *({"name": name} for name in MODELS),
    {"attention": "clock", "diagonal": "penalty", "space": "gcn"},
    {"attention": "clock-causal", "diagonal": "mask", "residual": False, "blocks": 2},
    {"space": "chebyshev"},
    {"space": "gat"},
]


def windows(size=BATCH, window=WINDOW, channels=1):
    torch.manual_seed(1)
    hours = 61 * torch.arange(size)[:, None] + torch.arange(window)
    readings = 50 + 10 * torch.randn(size, window, SENSORS, channels)
    targets = 50 + 10 * torch.randn(size, HORIZON, SENSORS, 1)
    return Batch(readings, hours % 24 / 24, (hours // 24 % 7).float(), targets)


def build(window=WINDOW, horizon=HORIZON, channels=1, adjacency=CHAIN, **options):
    config = resolve({"model": options}).model
    task = Task(SENSORS, window, horizon, channels, adjacency, SLOTS, SLOTS, daily=True, weekly=True)
    torch.manual_seed(0)
    model = find_model(config.name).build(task, config)
    model.load_pretrained()
    forecaster = Forecaster(model, [50.0] * channels, [10.0] * channels, Bounds(low=0)).eval()
    model.observe([forecaster.scale(windows(1, 400, channels))])
    return forecaster


@pytest.fixture(params=VARIANTS, ids=lambda options: "-".join(map(str, options.values())))
def forecaster(request):
    return build(**request.param)


def test_a_window_gets_the_same_forecast_alone_and_anywhere_in_a_batch(forecaster):
    batch = windows(11)
    together = forecaster(batch).median
    assert together.shape == (11, HORIZON, SENSORS, 1)
    for place in range(11):
        alone = forecaster(batch.map(lambda each: each[place, None])).median  # noqa: B023
        torch.testing.assert_close(alone[0], together[place], atol=1e-4, rtol=0)


def test_outside_training_the_targets_play_no_part(forecaster):
    batch = windows()
    assert torch.equal(forecaster(batch).median, forecaster(batch._replace(targets=None)).median)


def test_the_tensor_form_gives_the_same_forecast(forecaster):
    batch = windows()
    batch.readings[:, -2:, 0] = torch.nan
    scaled = forecaster.model(forecaster.tensor_form(batch))
    torch.testing.assert_close(50 + 10 * scaled, forecaster(batch).median)


def test_every_parameter_has_a_gradient(forecaster):
    forecaster.train()(windows(11)).quantiles.sin().sum().backward()
    idle = {name for name, value in forecaster.named_parameters() if not value.grad.any()}
    # These training rows lack no hour, and the windows have no earlier days.
    assert all(name.startswith(("model.caution.embedding", "model.network.earlier_days")) for name in idle)


def test_a_blank_sensor_and_a_constant_one_get_finite_forecasts(forecaster):
    batch = windows()
    batch.readings[:, :, 0], batch.readings[:, :, 1] = torch.nan, 65
    assert forecaster(batch).median.isfinite().all()


@pytest.mark.parametrize("name", sorted({*MODELS} - {"pretrained"}))  # which begins by ignoring them
def test_a_further_inputs_zero_is_not_a_missing_one(name):
    forecaster, batch = build(name=name, channels=2), windows(channels=2)

    def forecast(target, further):
        batch.readings[:, -2:, 0] = torch.tensor([target, further])
        return forecaster(batch).median

    assert not torch.equal(forecast(60, 0), forecast(60, torch.nan))


def test_no_forecast_or_bound_is_negative():
    forecaster, batch = build(), windows()
    forecaster.odds = FixedWidth(torch.tensor([[0.1], [0.2], [50]]))
    forecast = forecaster(batch)
    assert (forecast.upper - forecast.median)[0, :, 0, 0].tolist() == pytest.approx([1, 2, 500], abs=1e-3)
    assert (forecast.lower[:, 2] == 0).all() and (forecast.lower[:, :2] > 0).all()
    assert forecaster(batch._replace(readings=batch.readings - 900)).median.min() == 0


@pytest.mark.parametrize("horizon", [3, 16, 64])
def test_a_matrixs_role_makes_it_hidden_and_not_its_shape(horizon):
    model = build(horizon=horizon, channels=20, width=4).model
    hidden = {name for name, each in model.named_parameters() if each in set(model.hidden_matrices())}
    assert {"temporal.0.attention.query.weight", "head.0.weight"} <= hidden
    assert not {"embed.weight", "head.2.weight"} & hidden


def responding(sensor, **options):
    """The sensors whose forecast moves when the readings of `sensor` do."""
    forecaster, batch, changed = build(**options), windows(), windows()
    changed.readings[:, :, sensor] -= 30
    moved = forecaster(changed).median != forecaster(batch).median
    return moved.any((0, 1, 3)).nonzero().ravel().tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"graph_layers": 1}, [0, 1, 2]),
        ({"graph_layers": 2}, [0, 1, 2, 3]),
        ({"graph_layers": 1, "space": "gcn"}, [1, 2]),
        ({"graph_layers": 1, "space": "gat"}, [0, 1, 2]),
        ({"graph_layers": 1, "space": "chebyshev"}, [0, 1, 2, 3]),
        ({"graph_layers": 0}, [1]),
    ],
)
def test_sensors_mix_along_edges_and_not_without_them(options, expected):
    assert responding(1, learned_graph=0, **options) == expected
    assert responding(4, learned_graph=0, **options) == [4]


def test_the_learned_graph_reaches_unconnected_sensors():
    assert responding(4) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("window", [1, 13, 14, 29])
def test_graph_wavenet_reads_the_whole_window(window):
    x = torch.rand(BATCH, window, SENSORS, 4, requires_grad=True)
    build(window, name="graph-wavenet").model(x).sum().backward()
    assert x.grad[..., 0].abs().sum((0, 2)).all()


def test_graph_wavenet_mixes_as_its_authors_do():
    """They contract the sensors with the first axis of each row-normalised matrix."""
    roads = np.random.default_rng(0).random((SENSORS, SENSORS), np.float32)
    x = torch.randn(SENSORS, 3)
    mixings = build(name="graph-wavenet", adjacency=sparse.csr_array(roads)).model.fixed
    for mixing, matrix in zip(mixings, (roads, roads.T), strict=True):
        transition = torch.tensor(matrix / matrix.sum(1, keepdims=True))
        torch.testing.assert_close(mixing(x), torch.einsum("vc,vw->wc", x, transition))


def test_stid_reads_the_weekday_of_every_step():
    forecaster, batch, changed = build(name="stid"), windows(), windows()
    changed.weekday[:, 0] = 6
    assert not torch.equal(forecaster(batch).median, forecaster(changed).median)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 6])
def test_the_public_model_takes_as_many_channels_as_it_is_told(channels):
    model = TimeThenSpace(SENSORS, WINDOW, HORIZON, channels, CHAIN.toarray(), {"width": 4})
    assert model(torch.rand(BATCH, WINDOW, SENSORS, channels)).shape == (BATCH, HORIZON, SENSORS, 1)
    with pytest.raises(ValueError, match=rf"takes \[batch, 7, 5, {channels}\]"):
        model(torch.rand(BATCH, WINDOW, SENSORS, channels + 1))


def loss_and_gradient(forecaster, dtype=torch.float32):
    torch.manual_seed(2)
    loss = (
        forecaster.train().to(dtype)(windows(11).map(lambda each: each.to(dtype))).quantiles.square().mean()
    )
    gradients = torch.autograd.grad(loss, forecaster.parameters())
    return loss, torch.cat([part.ravel() for part in gradients])


def assert_near(found, expected, tolerance):
    for one, other in zip(found, expected, strict=True):
        assert (one - other).norm() < tolerance * other.norm()


@pytest.fixture
def looped(monkeypatch):
    """Counts the products that are taken with the batch last, which here pays from one sequence."""
    calls, layout = [], attention.BATCH_LAST
    counting = layout._replace(products=lambda *pair: calls.append(1) or layout.products(*pair))
    monkeypatch.setattr(attention, "BATCH_LAST", counting)
    monkeypatch.setattr(attention, "MANY_SEQUENCES", 1)
    return calls


@pytest.mark.parametrize("kind", ["sdpa", "clock", "clock-causal"])
@pytest.mark.parametrize("diagonal", ["none", "mask", "dropout", "penalty"])
def test_the_batch_last_layout_equals_the_plain_one(kind, diagonal, looped):
    forecaster = build(attention=kind, diagonal=diagonal, blocks=2)
    plain = loss_and_gradient(forecaster, torch.double)
    assert not looped
    forecaster.model.speed_up_training()
    assert_near(loss_and_gradient(forecaster, torch.double), plain, 1e-6)
    assert len(looped) == 4


def test_a_step_in_bf16_is_near_the_plain_one(looped):
    plain, forecaster = loss_and_gradient(build()), build()
    forecaster.model.speed_up_training()
    with torch.autocast("cpu", torch.bfloat16):
        rounded = loss_and_gradient(forecaster)
    assert_near(rounded, plain, 0.1)
    assert rounded[0] != plain[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tts", "diagonal-paper"])
def test_a_compiled_step_equals_the_plain_one_with_the_same_dropout(name, monkeypatch):
    def step(seed):
        with seeded(seed, foreign=False):
            return loss_and_gradient(forecaster)

    monkeypatch.setattr(attention, "MANY_SEQUENCES", 1)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, fullgraph=True))  # a split graph is slow
    forecaster = build(name=name, diagonal="dropout", blocks=1)
    forecaster.model.speed_up_training()
    plain = [step(0), step(1)]
    parts = [CompiledInTraining(part) for part in forecaster.model.worth_compiling()]
    for part in parts:
        monkeypatch.setattr(part, "plain", None)  # so that falling back cannot pass for compiling
    assert parts
    assert_near(step(0), plain[0], 1e-4)
    assert_near(step(1), plain[1], 1e-4)


@pytest.mark.parametrize("fault", ["TritonMissing", "GPUTooOldForTriton"])
def test_a_failure_to_compile_gives_a_note_and_the_plain_step(fault, monkeypatch):
    from torch._inductor import exc

    def compiled(*_):
        gpu = type("Properties", (), {"name": "K80", "major": 3, "minor": 7})
        raise exc.TritonMissing(None) if fault == "TritonMissing" else exc.GPUTooOldForTriton(gpu, None)

    plain, forecaster = loss_and_gradient(build()), build()
    monkeypatch.setattr(torch, "compile", lambda *_, **__: compiled)
    part = CompiledInTraining(forecaster.model.temporal)
    with pytest.warns(InputWarning, match="Training uncompiled.*[Tt]riton"):
        assert_near(loss_and_gradient(forecaster), plain, 1e-6)
    assert not part.working


@pytest.mark.parametrize(
    ("weekly", "given", "chance"), [(False, None, 0.15), (True, None, 0), (True, 0.3, 0.3), (False, 0, 0)]
)
def test_graph_layers_are_skipped_on_short_data_alone_unless_the_user_says(weekly, given, chance):
    options = resolve({"model.graph_dropout": given}).model
    model = TimeThenSpace.build(Task(SENSORS, WINDOW, HORIZON, weekly=weekly), options)
    assert [layer.dropout for layer in model.spatial] == [chance] * 3


def test_caution_changes_nothing_where_training_lacked_no_hour():
    cautious, plain = build(), build(caution=False)
    assert torch.equal(cautious(windows(11)).quantiles, plain(windows(11)).quantiles)
    assert torch.equal(loss_and_gradient(cautious)[0], loss_and_gradient(plain)[0])
