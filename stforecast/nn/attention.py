"""Attention over the steps of a sequence."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from stforecast.errors import InputError
from stforecast.nn.clocks import ClockScores, Products
from stforecast.nn.diagonal import DiagonalControl, never

SHORT_WINDOW = 32  # beyond it, torch's fused attention is the faster


class DotScores(nn.Module):
    """Queries and keys `[head, width, time, batch]` to scores `[head, query, key, batch]`.

    The batch comes last so that one formula serves both this file's layout and that of `lanes`.
    """

    causal = False

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        query_mask: Tensor | None,
        key_mask: Tensor | None,
        products: Products,
    ) -> Tensor:
        return products(query * query.shape[1] ** -0.5, key)


def _matrix_products(query: Tensor, key: Tensor) -> Tensor:
    return (query.permute(3, 0, 2, 1) @ key.permute(3, 0, 1, 2)).permute(1, 2, 3, 0)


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
        query, key, value = (  # [batch, head, time, width]
            layer(steps).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer, steps in ((self.query, x), (self.key, source), (self.value, source))
        )
        batch_last = query.permute(1, 3, 2, 0), key.permute(1, 3, 2, 0)
        bias = self.score_bias(*batch_last, mask, memory is None)
        bias = None if bias is None else bias.permute(3, 0, 1, 2)
        if isinstance(self.scores, DotScores) and source.shape[1] > SHORT_WINDOW:
            mixed = scaled_dot_product_attention(query, key, value, attn_mask=bias)
        else:
            scores = self.scores(*batch_last, query_mask, mask, _matrix_products).permute(3, 0, 1, 2)
            mixed = (scores if bias is None else scores + bias).softmax(-1).to(value.dtype) @ value
        if mask is not None and bias is not None:
            mixed = mixed * (bias > 1.5 * never(bias.dtype)).any(-1, keepdim=True)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def score_bias(
        self, query: Tensor, key: Tensor, mask: Tensor | None, attends_itself: bool
    ) -> Tensor | None:
        """What is added to the scores, with the batch last. A blocked step sinks below a masked diagonal."""
        bias = self.diagonal(query, key.shape[2])
        allowed = None if mask is None else mask.T[None, None]
        if self.scores.causal and attends_itself:
            past = query.new_ones(query.shape[2], query.shape[2]).tril()[None, :, :, None] > 0
            allowed = past if allowed is None else allowed & past
        if allowed is None:
            return bias
        blocked = (~allowed).to(query.dtype) * (2 * never(query.dtype))
        return blocked if bias is None else bias + blocked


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
