"""Attention over the steps of a sequence."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from stforecast.errors import InputError
from stforecast.nn.clocks import ClockScores
from stforecast.nn.diagonal import DiagonalControl, never
from stforecast.nn.products import SHORT_WINDOW, dot_products, weighted_sum


class DotScores(nn.Module):
    """Queries and keys `[batch, time, head, width]` to scores `[batch, head, query, key]`."""

    causal = False

    def forward(
        self, query: Tensor, key: Tensor, query_mask: Tensor | None, key_mask: Tensor | None
    ) -> Tensor:
        return dot_products(query * query.shape[-1] ** -0.5, key)


# Each kind of attention, built from the number of heads and the constant-variance switch.
KINDS: dict[str, Callable[[int, bool], nn.Module]] = {
    "sdpa": lambda heads, constant: DotScores(),
    "clock": lambda heads, constant: ClockScores(heads, False, constant),
    "clock-causal": lambda heads, constant: ClockScores(heads, True, constant),
}


class TemporalAttention(nn.Module):
    """Multi-head attention over time, with no residual.

    Args:
        dim: Channels in and out; a multiple of `heads`.
        heads: Number of heads.
        kind: `sdpa`, `clock` or `clock-causal`.
        diagonal: `none`, `mask`, `dropout` or `penalty`, acting on each step's score for itself.
        strength: The penalty (default 2), or the dropout probability (default 0.5).
        constant_variance: Give a clock the same variance at every step, for ablation.
    """

    def __init__(
        self,
        dim: int,
        heads: int,
        kind: str = "sdpa",
        diagonal: str = "none",
        strength: float | None = None,
        *,
        constant_variance: bool = False,
    ) -> None:
        super().__init__()
        if heads < 1 or dim % heads:
            raise InputError(f"dim ({dim}) must be a multiple of heads ({heads}).")
        if kind not in KINDS:
            raise InputError(f"Unknown attention '{kind}'. Choose from {', '.join(KINDS)}.")
        self.heads = heads
        # A bias would cancel in the softmax (keys) or in a clock's standardisation, and never train.
        self.query = nn.Linear(dim, dim, bias=False)
        self.key = nn.Linear(dim, dim, bias=False)
        self.value = nn.Linear(dim, dim, bias=False)
        self.out = nn.Linear(dim, dim)
        self.scores = KINDS[kind](heads, constant_variance)
        self.diagonal = DiagonalControl(diagonal, strength)

    def forward(
        self,
        x: Tensor,
        memory: Tensor | None = None,
        mask: Tensor | None = None,
        *,
        query_mask: Tensor | None = None,
    ) -> Tensor:
        """Attend from `x`, `[batch, time, dim]`, to itself or to `memory`, `[batch, keys, dim]`.

        `mask`, `[batch, keys]`, is True at the steps that may be attended to. With a memory,
        `query_mask`, `[batch, time]`, marks the valid steps of `x`, which a clock needs, and all of the
        memory is visible even to `clock-causal`. A step with nothing to attend to gets the output bias.
        """
        if memory is None:
            query_mask = mask
        x = _blank(x, query_mask)
        source = x if memory is None else _blank(memory, mask)
        query = self.query(x).unflatten(-1, (self.heads, -1))
        key = self.key(source).unflatten(-1, (self.heads, -1))
        value = self.value(source).unflatten(-1, (self.heads, -1))

        bias = self.diagonal(query, key.shape[1])
        allowed = None if mask is None else mask[:, None, None, :]
        if self.scores.causal and memory is None:
            past = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device).tril()
            allowed = past if allowed is None else allowed & past
        if allowed is not None:
            blocked = (~allowed).to(query.dtype) * (2 * never(query.dtype))
            bias = blocked if bias is None else bias + blocked

        if isinstance(self.scores, DotScores) and key.shape[1] > SHORT_WINDOW:
            heads_first = (part.transpose(1, 2) for part in (query, key, value))
            mixed = scaled_dot_product_attention(*heads_first, attn_mask=bias).transpose(1, 2)
        else:
            scores = self.scores(query, key, query_mask, mask)
            mixed = weighted_sum((scores if bias is None else scores + bias).softmax(-1), value)
        if mask is not None and allowed is not None:
            mixed = mixed * allowed.any(-1, keepdim=True).transpose(1, 2)
        return self.out(mixed.flatten(2))


def _blank(x: Tensor, mask: Tensor | None) -> Tensor:
    """Zero the masked steps, so that not even a NaN there reaches the others."""
    if x.ndim != 3:
        raise InputError(f"Attention takes [batch, time, dim], not {list(x.shape)}.")
    if mask is None:
        return x
    if mask.dtype != torch.bool or mask.shape != x.shape[:2]:
        raise InputError(
            f"A mask must be boolean of shape {list(x.shape[:2])}, True where observed, "
            f"not {mask.dtype} of shape {list(mask.shape)}."
        )
    return torch.where(mask[..., None], x, 0)


class TemporalBlock(nn.Module):
    """A pre-norm Transformer block on `[sequence, time, width]`, whose attention residual can be off."""

    def __init__(self, attention: TemporalAttention, feedforward: int, residual: bool) -> None:
        super().__init__()
        width = attention.out.out_features
        self.residual = residual
        self.norm = nn.LayerNorm(width)
        self.attention = attention
        self.feedforward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, feedforward), nn.ReLU(), nn.Linear(feedforward, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        attended = self.attention(self.norm(x))
        x = x + attended if self.residual else attended
        return x + self.feedforward(x)
