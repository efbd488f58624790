"""Supports: the matrices that graph models make of the adjacency. They are named as in BasicTS."""

from collections.abc import Callable

import torch
from torch import Tensor


def _inverse_degrees(adjacency: Tensor, power: float) -> Tensor:
    """0 for a sensor that no road leaves."""
    degrees = adjacency.sum(1)
    return torch.where(degrees > 0, degrees**-power, 0)


def _normalised(adjacency: Tensor) -> Tensor:
    scale = _inverse_degrees(adjacency, 0.5)
    return scale[:, None] * adjacency * scale


def transition(adjacency: Tensor) -> Tensor:
    """(D⁻¹A)ᵀ, the transposed matrix of a random walk along the roads."""
    return (_inverse_degrees(adjacency, 1)[:, None] * adjacency).T.contiguous()


def double_transition(adjacency: Tensor) -> list[Tensor]:
    """Along the roads, and against them (Li et al., 2018)."""
    return [transition(adjacency), transition(adjacency.T)]


def normalised_laplacian(adjacency: Tensor) -> Tensor:
    return torch.eye(len(adjacency)) - _normalised(adjacency)


def scaled_laplacian(adjacency: Tensor) -> Tensor:
    """2L/λ - I of the undirected graph, with λ at its bound of 2."""
    return -_normalised(torch.maximum(adjacency, adjacency.T))


def transition_with_loops(adjacency: Tensor) -> Tensor:
    """What BasicTS computes as `symnadj`. Despite that name, it is not symmetric."""
    return transition(adjacency + torch.eye(len(adjacency)))


SUPPORTS: dict[str, Callable[[Tensor], Tensor | list[Tensor]]] = {
    "transition": transition,
    "doubletransition": double_transition,
    "normlap": normalised_laplacian,
    "scalap": scaled_laplacian,
    "symnadj": transition_with_loops,
}
