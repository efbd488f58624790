"""The figures of each map by itself, and where it has a sink. Nothing is pooled here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stforecast.diagnosis.trace.gradients import entropy

SINK = 0.4  # as an excess
FEW_QUERIES = 4  # fewer agree on a key by chance, so their sink must keep its place between sequences
_CHUNK_CELLS = 4_000_000


class Share(NamedTuple):
    """The attention that a place takes, and what uniform attention would give it."""

    mass: np.ndarray
    uniform: np.ndarray

    @property
    def excess(self) -> np.ndarray:
        """How far the mass has gone from uniform's towards all of the weight."""
        return (self.mass - self.uniform) / np.maximum(1 - self.uniform, 1e-6)

    def at(self, keys: np.ndarray) -> "Share":
        return Share(*(np.take_along_axis(each, keys[..., None], -1)[..., 0] for each in self))


@dataclass(frozen=True)
class Maps:
    """Every array starts with [sequence, head]. Shares are means over the queries that are no padding."""

    received: Share  # [..., key]
    diagonal: Share  # zeros, where there is none
    key: np.ndarray  # the likeliest place of a position sink
    real: np.ndarray  # whether the map has any query that is no padding
    entropy: np.ndarray  # in nats
    uniform_entropy: np.ndarray
    distance: np.ndarray  # total variation from uniform

    @property
    def shares(self) -> dict[str, Share]:
        return {"position-sink": self.received.at(self.key), "diagonal-sink": self.diagonal}

    @property
    def first_key(self) -> np.ndarray:
        """That the mask allows."""
        return (self.received.uniform > 0).argmax(-1)

    @property
    def sunk(self) -> np.ndarray:
        return np.maximum(*(share.excess for share in self.shares.values())) >= SINK

    @property
    def sunk_on_key(self) -> np.ndarray:
        return self.sunk & (self.received.at(self.key).excess > self.diagonal.excess)

    def rate(self, where: np.ndarray) -> np.ndarray:
        """[head]: the share of the sequences."""
        return (where & self.real).sum(0) / np.maximum(self.real.sum(0), 1)


def measure_maps(weights: Tensor, uniform: Tensor, real: Tensor, has_diagonal: bool) -> Maps:
    """From [sequence, head, query, key] twice, and the [sequence, head, query] that are no padding."""
    size = max(_CHUNK_CELLS // weights[0].numel(), 1)
    chunks = zip(weights.split(size), uniform.split(size), real.split(size), strict=True)
    parts = zip(*(_figures(*chunk, has_diagonal) for chunk in chunks), strict=True)
    mass, uniform_mass, on_diagonal, uniform_diagonal, *others = (
        torch.cat(p).cpu().double().numpy() for p in parts
    )
    received = Share(mass, uniform_mass)
    key = received.excess.argmax(-1) if weights.shape[2] >= FEW_QUERIES else _steady_key(received)
    return Maps(received, Share(on_diagonal, uniform_diagonal), key, real.any(-1).cpu().numpy(), *others)


def _figures(weights: Tensor, uniform: Tensor, real: Tensor, has_diagonal: bool) -> tuple[Tensor, ...]:
    rows = real.sum(-1).clamp_min(1)
    counted = weights * real[..., None], uniform * real[..., None]
    # A key is judged by the queries that may see it, but a few queries do not make a sink.
    viewers = torch.maximum((counted[1] > 0).sum(-2), rows[..., None] / 2)
    received = [each.sum(-2) / viewers for each in counted]
    diagonals = [each.diagonal(0, -2, -1).sum(-1) / rows * has_diagonal for each in counted]
    weights = rows_of_one(weights)
    by_row = entropy(weights), entropy(uniform), (weights - uniform).abs().sum(-1) / 2
    return *received, *diagonals, *((each * real).sum(-1) / rows for each in by_row)


def rows_of_one(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True).clamp_min(1e-30)


def _steady_key(received: Share) -> np.ndarray:
    """For each head, one place for all sequences: a position, or the first or last key that is allowed."""
    seen = received.uniform > 0
    first, last = seen.argmax(-1), seen.shape[-1] - 1 - seen[..., ::-1].argmax(-1)
    places = np.stack([np.broadcast_to(received.excess.mean(0).argmax(-1), first.shape), first, last])
    best = np.argmax([received.at(place).excess.mean(0) for place in places], 0)
    return np.take_along_axis(places, best[None, None], 0)[0]
