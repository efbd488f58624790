"""Graph convolution on `[sensor, batch, channel]`. Nothing here is quadratic in a sparse graph's sensors."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

DENSE_FROM = 0.1  # the share of non-zeros from which a dense product is the faster one


class _SparseProduct(torch.autograd.Function):
    """`embedding_bag` is a compressed-row product on plain tensors. Its own backward pass sorts the
    edges on every call, so the transpose is kept ready instead."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: "_Rows", transpose: "_Rows") -> Tensor:
        ctx.matrices = transpose, matrix
        weights = matrix.weights.to(x.dtype)
        return embedding_bag(
            matrix.columns, x.detach().contiguous(), matrix.starts, mode="sum", per_sample_weights=weights
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _SparseProduct.apply(gradient, *ctx.matrices), None, None


class _Rows(nn.Module):
    """A matrix in compressed rows. Its buffers stay out of the weights: a run keeps its graph once."""

    starts: Tensor
    rows: Tensor
    columns: Tensor
    weights: Tensor

    def __init__(self, matrix: sparse.csr_array) -> None:
        super().__init__()
        indices = {"starts": matrix.indptr[:-1], "rows": matrix.tocoo().row, "columns": matrix.indices}
        for name, values in indices.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)
        self.register_buffer("weights", torch.tensor(matrix.data, dtype=torch.float32), persistent=False)


class FixedMixing(nn.Module):
    """`out[i] = sum over j of matrix[i, j] * x[j]`, for `x` of `[sensor, ...]`."""

    dense: Tensor | None

    def __init__(self, matrix: sparse.csr_array) -> None:
        super().__init__()
        if matrix.nnz >= DENSE_FROM * matrix.shape[0] ** 2:
            self.register_buffer(
                "dense", torch.tensor(matrix.toarray(), dtype=torch.float32), persistent=False
            )
        else:
            self.dense = None
            self.matrix, self.transpose = _Rows(matrix.tocsr()), _Rows(matrix.T.tocsr())

    def forward(self, x: Tensor) -> Tensor:
        flat = x.flatten(1)
        if self.dense is not None:
            mixed = self.dense @ flat
        elif torch.compiler.is_exporting():
            messages = flat[self.matrix.columns] * self.matrix.weights[:, None]
            mixed = torch.zeros_like(flat).scatter_add(
                0, self.matrix.rows[:, None].expand_as(messages), messages
            )
        else:
            mixed = _SparseProduct.apply(flat, self.matrix, self.transpose)
        return mixed.view(x.shape)


class LearnedMixing(nn.Module):
    """A learned adjacency of low rank: sensors are pooled into a few hubs, and each reads from the hubs."""

    def __init__(self, sensors: int, hubs: int) -> None:
        super().__init__()
        self.write = nn.Parameter(torch.randn(hubs, sensors) * 0.3)
        self.read = nn.Parameter(torch.randn(sensors, hubs) * 0.3)

    def forward(self, x: Tensor) -> Tensor:
        # The factor lets the weights sharpen within a short run.
        hubs = (3.0 * self.write).softmax(-1) @ x.flatten(1)
        return ((3.0 * self.read).softmax(-1) @ hubs).view(x.shape)


def random_walks(adjacency: sparse.csr_array) -> list[sparse.csr_array]:
    """The mean over the sensors downstream of each sensor, and the mean over those upstream."""
    walks = []
    for matrix in (adjacency, adjacency.T):
        degree = np.asarray(matrix.sum(1)).ravel()
        walks.append(sparse.csr_array(matrix * (1 / np.where(degree > 0, degree, 1))[:, None]))
    return walks


def diffusion(adjacency: sparse.csr_array) -> list[sparse.csr_array]:
    """With and against the traffic. Self-loops go, since a layer sees each sensor's own state anyway."""
    roads = sparse.csr_array(sparse.triu(adjacency, 1) + sparse.tril(adjacency, -1))
    return random_walks(roads) if roads.nnz else []


def gcn(adjacency: sparse.csr_array) -> list[sparse.csr_array]:
    """PyTorch Geometric's `GCNConv`, as the matrix that it multiplies by. Messages travel from i to j."""
    from torch_geometric.nn.conv.gcn_conv import gcn_norm  # seconds to import

    (source, target), weights = gcn_norm(*_edge_list(adjacency), adjacency.shape[0])
    return [sparse.csr_array((weights.numpy(), (target.numpy(), source.numpy())), shape=adjacency.shape)]


class _Batched(nn.Module):
    """A layer of PyTorch Geometric, which takes a batch as so many copies of the graph, side by side."""

    edges: Tensor
    weights: Tensor

    def __init__(self, layer: nn.Module, adjacency: sparse.csr_array) -> None:
        super().__init__()
        self.layer = layer
        edges, weights = _edge_list(adjacency)
        self.register_buffer("edges", edges, persistent=False)
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        copies = torch.arange(x.shape[1], device=x.device)
        edges = (self.edges[..., None] * x.shape[1] + copies).flatten(1)
        weights = self.weights[:, None].expand(-1, x.shape[1]).flatten().to(x.dtype)
        return self.layer(x.flatten(0, 1), edges, weights).view(x.shape)


def chebyshev(adjacency: sparse.csr_array, hidden: int) -> nn.Module:
    """`ChebConv` over two hops. A spectral filter needs a symmetric graph, so roads run both ways."""
    from torch_geometric.nn import ChebConv

    return _Batched(ChebConv(hidden, hidden, K=3), adjacency.maximum(adjacency.T))


def gat(adjacency: sparse.csr_array, hidden: int) -> nn.Module:
    """`GATConv` over the neighbours in both directions. It is told each link's weight."""
    from torch_geometric.nn import GATConv

    return _Batched(GATConv(hidden, hidden, edge_dim=1), adjacency.maximum(adjacency.T))


def _edge_list(adjacency: sparse.csr_array) -> tuple[Tensor, Tensor]:
    edges = adjacency.tocoo()
    return torch.tensor(np.stack([edges.row, edges.col])).long(), torch.tensor(edges.data).float()


# The ways to use the road graph: fixed matrices that all layers share, or a module for each layer.
OPERATORS = {"diffusion": diffusion, "gcn": gcn}
CONVOLUTIONS = {"chebyshev": chebyshev, "gat": gat}


class GraphLayer(nn.Module):
    """A residual layer that sees each sensor's own state beside each mixing of the others'.

    In training, each window of each sensor skips it with the chance `dropout`.
    """

    def __init__(
        self, hidden: int, mixings: int, convolution: nn.Module | None = None, dropout: float = 0
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.norm = nn.LayerNorm(hidden)
        self.convolution = convolution
        self.combine = nn.Linear((1 + mixings + (convolution is not None)) * hidden, hidden)
        self.out = nn.Linear(hidden, hidden)

    def forward(self, x: Tensor, mixings: nn.ModuleList) -> Tensor:
        own = self.norm(x)
        if torch.is_autocast_enabled(x.device.type):  # once, or `cat` would promote everything to float32
            own = own.to(torch.get_autocast_dtype(x.device.type))
        views = [own, *(mix(own) for mix in (*mixings, self.convolution) if mix is not None)]
        update = self.out(self.combine(torch.cat(views, -1).flatten(0, 1)).relu_()).view(x.shape)
        if self.training and self.dropout:
            update = update * nn.functional.dropout(torch.ones_like(update[..., :1]), self.dropout)
        return x + update
