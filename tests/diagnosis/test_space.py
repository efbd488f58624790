"""Attention over sensors, and a forecast's reach along the roads."""

import numpy as np
import pytest
import torch
from scipy import sparse

from stforecast.diagnosis import probe, regularize
from stforecast.errors import InputError
from stforecast.models.base import Task
from stforecast.models.graph_wavenet import GraphWaveNet

from .planted import HEADS, SENSORS, STEPS, WIDTH, Around, Block, Model, attend, windows

EYE = torch.eye(SENSORS)


@pytest.mark.parametrize(
    ("bias", "verdict"),
    [
        (9 * EYE, "diagonal-sink"),
        (9 * EYE[[3] * 5], "position-sink"),
        (0 * EYE, "diffuse"),
        (9 * EYE.roll(1, 1), "mixing"),
    ],
)
def test_planted_patterns_over_sensors(bias, verdict):
    model = Model("heads in batch", steps=SENSORS)
    model.space.attention.bias = bias
    model.space.attention.torch.in_proj_weight.data[:WIDTH] = 0
    diagnosis = probe(model, windows(SENSORS), conditions={"sensor": [list("abcde")]}, jacobians=False)
    (layer,) = diagnosis.spatial
    assert [each.name for each in diagnosis.layers] == ["time"]
    assert (layer.name, layer.unit, layer.head_verdicts) == ("space", "sensor", (verdict,) * HEADS)
    np.testing.assert_allclose(layer.attention, bias.softmax(-1), atol=1e-6)
    assert layer.sink_rate_by["sensor"]["d"] == (verdict == "position-sink")
    assert layer.reason.startswith("Sensor 3 takes") == (verdict == "position-sink")


def test_attention_over_channels_or_windows_is_not_spatial():
    model = Around(lambda m, x: attend(attend(x.mT).mT.transpose(0, 2)))
    assert not probe(model, windows(), jacobians=False).spatial
    assert [layer.size for layer in probe(model, windows(), sensor_axis=3, jacobians=False).spatial] == [
        (WIDTH, WIDTH)
    ]


@pytest.mark.parametrize("axis", [1, 2], ids=["time", "sensors"])
@pytest.mark.parametrize("source", ["projections", "embedding", "earlier attention"])
def test_queries_and_keys_from_elsewhere_than_the_values_have_a_diagonal(source, axis):
    to_query, to_key, embedding = torch.randn(WIDTH, WIDTH) / 3, torch.randn(WIDTH, WIDTH) / 3, windows()

    def forward(m, x, features):
        x, features = x.transpose(axis, 2), features.transpose(axis, 2)
        first = m.first(x)
        both = {"projections": x, "embedding": x + features, "earlier attention": first}[source]
        return first + m.second(both @ to_query, both @ to_key, x)

    second = Around(lambda m, q, k, v: (q @ k.mT / 8 + 9 * torch.eye(q.shape[2])).softmax(-1) @ v)
    model = Around(forward, first=Around(lambda m, x: attend(x)), second=second)
    diagnosis = probe(model, (windows(), embedding), jacobians=False)
    assert [layer.verdict for layer in diagnosis.layers + diagnosis.spatial][1:] == ["diagonal-sink"]


@pytest.mark.parametrize("depth", [5, 20])
def test_a_spatial_sink_is_cured_by_the_call_that_the_advice_gives(depth):
    model, x = Model(), windows()
    model.space.attention.bias = torch.stack([0 * EYE, depth * EYE])
    call = "regularize(model, inputs, diagonal='mask', layers=['space'], heads=[1])"
    assert call in probe(model, x, jacobians=False).spatial[0].advice
    output = regularize(model, x, diagonal="mask", layers=["space"], heads=[1])(x)
    model.space.attention.bias = torch.stack([0 * EYE, -1e9 * EYE])
    torch.testing.assert_close(output, model(x))


def test_a_map_over_many_sensors_is_stored_smaller():
    diagnosis = probe(
        Around(lambda m, x: m.block(x, 2)[0], block=Block()), windows(2, 130, 1), jacobians=False
    )
    (saved,), whole = diagnosis.to_dict()["spatial"], diagnosis.spatial[0].attention
    assert (whole.shape, saved["size"], np.shape(saved["head_attention"])) == (
        (130, 130),
        [130, 130],
        (2, 65, 65),
    )
    assert saved["attention"][1][2] == pytest.approx(whole[2:4, 4:6].mean())


def along_a_road(sensors):
    """A one-way road, and a model with no attention that reads two sensors up it and one down."""
    road = torch.eye(sensors).roll(1, 1).triu()
    mixing = torch.eye(sensors) + 0.5 * road + 0.2 * road @ road + 0.1 * road.T  # [from, to]
    return road, Around(lambda m, x: x[:, -3:] @ mixing)


@pytest.mark.parametrize(
    "form", [torch.Tensor.numpy, torch.Tensor.to_sparse, lambda a: sparse.coo_matrix(a.numpy())]
)
def test_hops_tell_upstream_from_downstream(form):
    road, model = along_a_road(9)
    diagnosis = probe(model, torch.randn(9, STEPS, 9), adjacency=form(road))
    hops, own = diagnosis.forecast.hops, np.sqrt(3)  # three forecast steps, each with a slope of one
    np.testing.assert_allclose(hops.upstream, own * np.array([1, 0.5, 0.2, 0, 0, 0, 0]), rtol=1e-5)
    np.testing.assert_allclose(hops.downstream, own * np.array([1, 0.1, 0, 0, 0, 0, 0]), rtol=1e-5)
    assert hops.beyond == 0
    assert "upstream, by hops, where its own is 1: 0.5 at 1, 0.2 at 2, 0 at 3" in " ".join(
        str(diagnosis).split()
    )


def test_hops_equal_the_whole_jacobian():
    model, x, road = Model(steps=4), windows(4, 5, 2), torch.eye(5).roll(1, 1).triu()
    road[3, 4] = 0  # the last sensor is linked to none
    jacobian = torch.autograd.functional.jacobian(model, x)[..., 0]
    squares = jacobian.square().sum((0, 1, 3, 4, 5)) / 2  # [forecast sensor, input sensor]
    linked, apart = squares[:4, :4], torch.cat([squares[4, :4], squares[:4, 4]])
    for exact, tolerance in (True, 1e-4), (False, 0.1):
        hops = probe(model, x, exact=exact, adjacency=road).forecast.hops
        np.testing.assert_allclose(
            hops.upstream[1:], [linked.diag(-n).mean().sqrt() for n in (1, 2, 3)], rtol=tolerance
        )
        np.testing.assert_allclose(
            hops.downstream[1:], [linked.diag(n).mean().sqrt() for n in (1, 2, 3)], rtol=tolerance
        )
        np.testing.assert_allclose(
            [hops.upstream[0], hops.beyond],
            [squares.diag().mean().sqrt(), apart.mean().sqrt()],
            rtol=tolerance,
        )


def test_a_large_graph_is_sampled_in_any_layout():
    road, model = along_a_road(600)
    turned = Around(lambda m, x: m.inner(x.mT).mT, inner=model)
    hops = probe(turned, torch.randn(2, 600, STEPS), time_axis=2, adjacency=road).forecast.hops
    assert hops.sensors < 100
    np.testing.assert_allclose(hops.upstream[:4] / hops.upstream[0], [1, 0.5, 0.2, 0], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjacency": np.eye(4)}, r"adjacency has the shape \[4, 4\]"),
        ({"adjacency": "roads.csv"}, "adjacency is no matrix"),
        ({"sensor_axis": 1}, "is also time_axis"),
        ({"sensor_axis": 4}, "sensor_axis=4 is not an axis of the inputs"),
        ({"horizon_axis": 4}, "horizon_axis=4 is not an axis of the output"),
        ({"effort": 0}, "a number above 0"),
    ],
)
def test_arguments_that_do_not_fit(options, message):
    with pytest.raises(InputError, match=message):
        probe(Model(), windows(), **options)


@pytest.mark.parametrize("roads", [None, sparse.csr_array(np.eye(SENSORS, k=1, dtype=np.float32))])
def test_a_learned_graph_that_is_transposed_and_used_again_and_again_is_judged(roads):
    torch.manual_seed(0)
    model, x = GraphWaveNet(Task(SENSORS, STEPS, 3, adjacency=roads), None), torch.randn(2, STEPS, SENSORS, 4)
    x[..., 3] = 1  # observed
    diagnosis = probe(model, x, sensor_axis=2, jacobians=False)
    used = (model.source @ model.target).relu().softmax(1).T.detach()
    (layer,) = diagnosis.spatial
    np.testing.assert_allclose(layer.attention, used / used.sum(1, keepdim=True), atol=1e-6)
    assert diagnosis.note == "No temporal attention was found, only attention over sensors."
