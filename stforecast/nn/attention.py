"""Attention over the steps of a sequence."""

from pkgutil import resolve_name

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from stforecast.errors import InputError
from stforecast.nn.diagonal import DiagonalControl, never
from stforecast.nn.dropout import Dropout
from stforecast.nn.layouts import BATCH_FIRST, BATCH_LAST, Products
from stforecast.nn.options import ATTENTIONS

SHORT_WINDOW = 32  # beyond it, torch's fused attention is the faster
MANY_SEQUENCES = 128  # from which a short window is faster with the batch last


class DotScores(nn.Module):
    """Queries and keys `[head, width, time, batch]` to scores `[head, query, key, batch]`."""

    causal = False

    def __init__(self, heads: int, constant_variance: bool) -> None:
        super().__init__()

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        query_mask: Tensor | None,
        key_mask: Tensor | None,
        products: Products,
    ) -> Tensor:
        return products(query * query.shape[1] ** -0.5, key)


class TemporalAttention(nn.Module):
    """Multi-head attention over time, with no residual.

    Args:
        dim: Channels in and out; a multiple of `heads`.
        heads: Number of heads.
        kind: `sdpa`, `clock` or `clock-causal`.
        diagonal: `none`, `mask`, `dropout` or `penalty`, acting on each step's score for itself.
        strength: The penalty (default 2), or the dropout probability (default 0.5).
        constant_variance: Give a clock the same variance at every step, for ablation.
        bias: Give the queries, keys and values a bias.
        dropout: The probability in training of dropping each weight, after the softmax.
    """

    # Our trainer turns it on. It is off for others, as it passes by the hooks of `query`, `key` and `value`.
    batch_last = False
    may_fuse = True

    def __init__(
        self,
        dim: int,
        heads: int,
        kind: str = "sdpa",
        diagonal: str = "none",
        strength: float | None = None,
        *,
        constant_variance: bool = False,
        bias: bool = False,
        dropout: float = 0,
    ) -> None:
        super().__init__()
        if heads < 1 or dim % heads:
            raise InputError(f"dim ({dim}) must be a multiple of heads ({heads}).")
        if kind not in ATTENTIONS:
            raise InputError(f"Unknown attention '{kind}'. Choose from {', '.join(ATTENTIONS)}.")
        if not 0 <= dropout < 1:
            raise InputError(f"dropout must be at least 0 and under 1, not {dropout}.")
        self.heads, self.dropout = heads, Dropout(dropout)
        # A bias cancels in the softmax (keys) or in a clock's standardisation, so there is none by default.
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias) for _ in range(3))
        self.out = nn.Linear(dim, dim)
        self.scores = resolve_name(ATTENTIONS[kind])(heads, constant_variance)
        self.diagonal = DiagonalControl(diagonal, strength)

    def forward(
        self,
        x: Tensor,
        memory: Tensor | None = None,
        mask: Tensor | None = None,
        *,
        query_mask: Tensor | None = None,
    ) -> Tensor:
        """Attend from `x` to itself or to `memory`. A step with nothing to attend to gets the output bias.

        Args:
            x: `[batch, time, dim]`, which gives the queries. The result has the same shape.
            memory: `[batch, keys, dim]`, for cross-attention. All of it is visible even to `clock-causal`.
            mask: `[batch, keys]`, True at the steps that may be attended to.
            query_mask: With a memory, `[batch, time]`, True at the valid steps of `x`. A clock needs it.
        """
        if memory is None:
            query_mask = mask
        x = _blank(x, query_mask)
        source = x if memory is None else _blank(memory, mask)
        short = source.shape[1] <= SHORT_WINDOW
        fast = self.batch_last and self.training and short and x.is_cpu and len(x) >= MANY_SEQUENCES
        layout = BATCH_LAST if fast else BATCH_FIRST
        layers = self.query, self.key, self.value
        if memory is None:
            projected = layout.project_in(layers, x)
        else:
            projected = [*layout.project_in(layers[:1], x), *layout.project_in(layers[1:], source)]
        # [head, width, time, batch]
        query, key, value = (each.unflatten(0, (self.heads, -1)) for each in projected)
        bias = self.score_bias(query, key, mask, memory is None)
        drops = self.training and self.dropout.p > 0
        if short or drops or not self.may_fuse or not isinstance(self.scores, DotScores):
            scores = self.scores(query, key, query_mask, mask, layout.products)
            weights = (scores if bias is None else scores + bias).softmax(2).to(value.dtype)
            weights = self.dropout(weights) if drops else weights
            mixed = layout.products(value.transpose(1, 2), weights.transpose(1, 2))
        else:
            mixed = _fused(query, key, value, bias)
        if mask is not None and bias is not None:
            mixed = mixed * (bias > 1.5 * never(bias.dtype)).any(2)[:, None]
        return layout.project_out(self.out, mixed.flatten(0, 1))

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


def put_batch_last(model: nn.Module) -> None:
    for layer in model.modules():
        if isinstance(layer, TemporalAttention):
            layer.batch_last = True


def _fused(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    if value.is_cpu and value.dtype == torch.bfloat16:  # where the kernel is far faster in float32
        with torch.autocast("cpu", enabled=False):
            wide = _fused(query.float(), key.float(), value.float(), None if bias is None else bias.float())
        return wide.bfloat16()
    query, key, value = (each.permute(3, 0, 2, 1) for each in (query, key, value))
    bias = None if bias is None else bias.permute(3, 0, 1, 2)
    return scaled_dot_product_attention(query, key, value, attn_mask=bias).permute(1, 3, 2, 0)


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
            nn.LayerNorm(width), nn.Linear(width, feedforward), nn.ReLU(True), nn.Linear(feedforward, width)
        )

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        attended = self.attention(self.norm(x), memory)
        x = x + attended if self.residual else attended
        return x + self.feedforward(x.flatten(0, 1)).view(x.shape)  # flat, or the ReLU would copy
