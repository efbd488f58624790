"""Asking autograd what depends on what."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd.graph import Node, get_gradient_edge

from stforecast.errors import InputError


def private_generator() -> torch.Generator:
    """The source of the probe's own draws: repeatable, and unseen by the rest of the program."""
    return torch.Generator().manual_seed(0)


class Point:
    """A tensor's place in the autograd graph, which later in-place operations cannot move."""

    def __init__(self, tensor: Tensor) -> None:
        self.edge = get_gradient_edge(tensor)
        self.shape, self.ndim = tensor.shape, tensor.ndim
        self.dtype, self.device = tensor.dtype, tensor.device

    def gradient(self, target: "Point", cotangent: Tensor) -> Tensor:
        return backward([self], [cotangent], [target])[0]

    def reach(self, targets: Sequence["Point"], axis: int, index: int | Tensor) -> list[Tensor]:
        """True at the entries of each target on which `index` of `axis` depends."""
        return [gradient.bool() for gradient in backward([self], [self.noise(axis, index)], targets)]

    def zeros(self) -> Tensor:
        return torch.zeros(self.shape, dtype=self.dtype, device=self.device)

    def ones_at(self, axis: int, index: int) -> Tensor:
        return self.zeros().index_fill_(axis, torch.tensor(index, device=self.device), 1)

    def noise(self, axis: int | None = None, index: int | Tensor = 0) -> Tensor:
        """A fixed Gaussian cotangent, confined to `index` of `axis` if given.

        A constant one would vanish behind a LayerNorm.
        """
        generator = private_generator()
        if axis is None:
            return torch.randn(self.shape, generator=generator).to(self.device, self.dtype)
        noise, index = self.zeros(), torch.as_tensor(index, device=self.device).reshape(-1)
        shape = (*self.shape[:axis], len(index), *self.shape[axis + 1 :])
        return noise.index_copy_(axis, index, torch.randn(shape, generator=generator).to(noise))


def tracked_copy(tensor: Tensor) -> Tensor:
    """A copy with a place of its own in the graph, even if `tensor` is a constant."""
    with torch.enable_grad():
        return (tensor if tensor.requires_grad else tensor.detach().requires_grad_()).clone()


def backward(
    outputs: Sequence[Point], cotangents: Sequence[Tensor], targets: Sequence[Point], *, graph: bool = False
) -> list[Tensor]:
    """One backward pass. A target that the outputs do not depend on gets zeros."""
    try:
        gradients = torch.autograd.grad(
            [point.edge for point in outputs],
            [point.edge for point in targets],
            list(cotangents),
            retain_graph=True,
            create_graph=graph,
            allow_unused=True,
        )
    except RuntimeError as error:
        raise InputError(
            f"The model cannot be differentiated with respect to its inputs: {error}\n"
            "Switch off reentrant checkpointing, and replace any operation that has no derivative."
        ) from error
    return [point.zeros() if g is None else g for point, g in zip(targets, gradients, strict=True)]


def sum_to(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    """Sum over all axes but `axes`, which come out in the order given."""
    return torch.einsum(tensor, list(range(tensor.ndim)), list(axes))


def energy_by_axis(gradient: Tensor) -> list[Tensor]:
    """For each axis, how the gradient's energy is spread along it. All zeros if there is none."""
    energy = gradient.float().nan_to_num(0.0, 0.0, 0.0)
    energy = (energy / energy.abs().max().clamp_min(1e-37)).square()
    total = energy.sum().clamp_min(1e-37)
    return [(sum_to(energy, [axis]) / total).cpu() for axis in range(energy.ndim)]


def entropy(distributions: Tensor) -> Tensor:
    """In nats, over the last axis."""
    return torch.special.entr(distributions).sum(-1)


def graph_leaves(points: Sequence[Point]) -> frozenset[Node]:
    """The leaves of the graph that these points were computed from."""
    pending = [point.edge.node for point in points]
    seen, leaves = set(pending), set()
    while pending:
        node = pending.pop()
        parents = {parent for parent, _ in node.next_functions if parent is not None}
        if not parents:
            leaves.add(node)
        pending += parents - seen
        seen |= parents
    return frozenset(leaves)
