"""The cures, applied to a module's softmaxes while its own `forward` runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stforecast.diagnosis.find.axes import Axes
from stforecast.diagnosis.find.heads import Heads
from stforecast.diagnosis.trace.exponentials import Normalise
from stforecast.diagnosis.trace.intercept import AttentionMode, FusedCall, to_weights, unmasked


@dataclass(frozen=True)
class Cure:
    """What is done to one attention. `shape` is that of its weights, and `axis` that of its softmax."""

    axes: Axes
    diagonal: str
    strength: float
    heads: Heads | None = None  # needed only for what follows
    chosen: tuple[int, ...] | None = None  # the heads to cure; None for all
    spare_key: str | None = None  # the name of the module's parameter, with a logit for each chosen head

    def controls_diagonal(self, training: bool) -> bool:
        return training if self.diagonal == "dropout" else self.diagonal != "none"

    def with_diagonal_control(self, scores: Tensor, shape: Sequence[int], axis: int) -> Tensor:
        """`scores` may be a bias that only broadcasts to `shape`."""
        eye = self.axes.spread(
            torch.eye(*self.axes.sizes(shape), dtype=torch.bool, device=scores.device), shape
        )
        if self.chosen is not None:
            eye = eye & self._by_head(eye.new_ones(len(self.chosen)), False, shape)
        if self.diagonal == "penalty":
            return scores - min(self.strength, torch.finfo(scores.dtype).max / 4) * eye.to(scores.dtype)
        # A row with no other key keeps its own: it would turn NaN, or leak through a finite mask.
        removed = (unmasked(scores) & ~eye).any(axis, keepdim=True)
        if self.diagonal == "dropout":
            rows = list(shape)
            rows[axis] = 1
            removed = removed & (torch.rand(rows, device=scores.device) < self.strength)
        return torch.where(eye & removed, -torch.inf, scores)

    def with_spare_key(self, normalise: Normalise, logits: Tensor, axis: int, scores: Tensor) -> Tensor:
        """The weights, if there were one more key, with these logits for its score and zero for its value."""
        finite = scores.to(torch.promote_types(scores.dtype, torch.float32)).clamp_min(-1e30)
        kept = torch.sigmoid(
            finite.logsumexp(axis, keepdim=True) - self._by_head(logits, -torch.inf, scores.shape)
        )
        weights = normalise(scores)
        return weights * kept.to(weights.dtype)

    def _by_head(self, values: Tensor, otherwise: float, shape: Sequence[int]) -> Tensor:
        """A value for each chosen head, laid out to broadcast against the weights."""
        assert self.heads is not None
        if self.chosen is not None:
            chosen = torch.tensor(self.chosen, device=values.device)
            values = values.new_full((self.heads.count,), otherwise).index_copy(0, chosen, values)
        return self.axes.by_map(values[self.heads.of_maps(self.axes.grid(shape))], shape)


class _CureMode(AttentionMode):
    """Cures some of the softmaxes in one call of one module, by their order."""

    def __init__(self, module: nn.Module, cures: dict[int, Cure]) -> None:
        super().__init__()
        self._module = module
        self._cures = map(cures.get, count())  # for each softmax in turn; None leaves it alone

    def softmax(self, scores: Tensor, axis: int, normalise: Normalise) -> Tensor:
        return self._weights(next(self._cures) if scores.ndim else None, scores, axis, normalise)

    def fused(self, call: FusedCall) -> Tensor:
        cure = next(self._cures)
        if cure and cure.spare_key:
            weights = self._weights(cure, call.scores(), -1, call.normalise)
            return F.dropout(weights, call.dropout_p) @ call.for_each_head(call.value)
        if cure and cure.controls_diagonal(self._module.training):
            shape = (*call.query.shape[:-1], call.key.shape[-2])
            call = replace(
                call, attn_mask=cure.with_diagonal_control(call.bias(), shape, -1), is_causal=False
            )
        return F.scaled_dot_product_attention(**vars(call))

    def _weights(self, cure: Cure | None, scores: Tensor, axis: int, normalise: Normalise) -> Tensor:
        if cure and cure.controls_diagonal(self._module.training):
            scores = cure.with_diagonal_control(scores, scores.shape, axis)
        if cure and cure.spare_key:
            normalise = partial(cure.with_spare_key, normalise, getattr(self._module, cure.spare_key), axis)
        return to_weights(scores, axis, normalise)


class CuredForward:
    """Stands in for one module's `forward`. As an attribute it follows deepcopy, pickle and checkpointing."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.original: Callable = vars(module).get("forward") or partial(type(module).forward, module)
        self.cures: list[dict[int, Cure]] = []  # for each call within one run of the model, cyclically
        self.restarts: list[CuredForward] = []  # those whose count of calls starts again with this one
        self.calls, self.used = 0, False

    @property
    def __wrapped__(self) -> Callable:  # for code that inspects the signature
        return self.original

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for forward in self.restarts:
            forward.calls = 0
        cures = self.cures[self.calls % len(self.cures)] if self.cures else {}
        self.calls, self.used = self.calls + 1, True
        if cures and not any(
            each.spare_key or each.controls_diagonal(self.module.training) for each in cures.values()
        ):
            return self.original(*args, **kwargs)
        with _CureMode(self.module, cures):
            return self.original(*args, **kwargs)
