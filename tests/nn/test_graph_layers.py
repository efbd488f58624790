import numpy as np
import pytest
import torch
from scipy import sparse
from torch_geometric.nn import ChebConv, GATConv, GCNConv

from stforecast.nn.graph import CONVOLUTIONS, FixedMixing, GraphLayer, diffusion, gcn


def random_graph(sensors, density):
    return sparse.csr_array(sparse.random(sensors, sensors, density, random_state=0, dtype=np.float32))


@pytest.mark.parametrize("density", [0.03, 0.6])
def test_a_mixing_and_its_gradient_equal_the_dense_product(density):
    graph = random_graph(23, density)
    mixing, dense = FixedMixing(graph), torch.tensor(graph.toarray())
    assert (mixing.dense is None) == (density < 0.1)
    x, direction = torch.randn(23, 3, 5, requires_grad=True), torch.randn(23, 3, 5)
    out = mixing(x)
    torch.testing.assert_close(out, torch.einsum("ij,jbc->ibc", dense, x))
    torch.testing.assert_close(
        torch.autograd.grad(out, x, direction)[0], torch.einsum("ij,ibc->jbc", dense, direction)
    )


@pytest.mark.parametrize("density", [0.03, 0.6])
def test_gcn_equals_pytorch_geometric(density):
    graph = random_graph(23, density)
    edges, x, layer = graph.tocoo(), torch.randn(23, 5), GCNConv(5, 7, bias=False)
    expected = layer(x, torch.tensor(np.stack([edges.row, edges.col])).long(), torch.tensor(edges.data))
    torch.testing.assert_close(layer.lin(FixedMixing(*gcn(graph))(x)), expected)


@pytest.mark.parametrize(("space", "kind"), [("chebyshev", ChebConv), ("gat", GATConv)])
def test_a_batch_gets_what_pytorch_geometric_gives_each_window(space, kind):
    graph = random_graph(23, 0.1)
    convolution, x = CONVOLUTIONS[space](graph, 5), torch.randn(23, 3, 5)
    both_ways = torch.tensor(np.maximum(graph.toarray(), graph.toarray().T))
    edges = both_ways.nonzero().T
    assert isinstance(convolution.layer, kind)
    for window in range(3):
        expected = convolution.layer(x[:, window], edges, both_ways[*edges])
        torch.testing.assert_close(convolution(x)[:, window], expected)


def test_diffusion_averages_with_and_against_the_traffic():
    roads = sparse.csr_array(np.array([[1, 1, 3], [0, 1, 2], [0, 0, 1]], np.float32))
    downstream, upstream = (walk.toarray() for walk in diffusion(roads))
    np.testing.assert_allclose(downstream, [[0, 0.25, 0.75], [0, 0, 1], [0, 0, 0]])
    np.testing.assert_allclose(upstream, [[0, 0, 0], [1, 0, 0], [0.6, 0.4, 0]], rtol=1e-6)


def test_sensors_skip_a_layer_in_training_alone_and_the_others_make_up_for_it():
    torch.manual_seed(0)
    layer, x = GraphLayer(5, 0, dropout=0.25), torch.randn(70, 110, 5)
    whole, trained = (layer.train(mode)(x, torch.nn.ModuleList()).detach() - x for mode in (False, True))
    skipped = (trained == 0).all(-1)
    assert float(skipped.float().mean()) == pytest.approx(0.25, abs=0.02)
    torch.testing.assert_close(trained[~skipped], whole[~skipped] / 0.75)
