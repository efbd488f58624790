"""What a layer's attention does for the error: the model is run again with that attention replaced."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.diagnosis.find.discovery import Attention
from stforecast.diagnosis.measure.change import ErrorChange, relative_change
from stforecast.diagnosis.measure.output import Output
from stforecast.diagnosis.progress import Advance
from stforecast.diagnosis.trace.gradients import sum_to
from stforecast.diagnosis.trace.inputs import CallArguments, tensors_in
from stforecast.diagnosis.trace.intercept import allowed_keys, uniform_over
from stforecast.diagnosis.trace.recording import Softmax, Trace
from stforecast.diagnosis.values import Layer

_MATTERS = 0.01  # a smaller change in the error does not
_IDLE = 0.02  # if the whole interval lies within it


@dataclass(eq=False, kw_only=True)
class _Edited(Trace):
    attentions: Collection[Attention]
    kind: str  # "uniform" or "self"
    head: int | None  # None for all

    def instead(self, softmax: Softmax, scores: Tensor, weights: Tensor) -> Tensor:
        attention = next((each for each in self.attentions if each.address == softmax.address), None)
        if attention is None:
            return weights
        axes, heads = attention.axes, attention.heads
        if self.kind == "uniform":
            edited = uniform_over(allowed_keys(scores, weights, softmax.axis), softmax.axis)
        else:
            edited = axes.spread(torch.eye(*axes.sizes(weights.shape)), weights.shape)
        head = axes.by_map(heads.of_maps(heads.grid), weights.shape).to(weights.device)
        return torch.where(head >= 0 if self.head is None else head == self.head, edited.to(weights), weights)


class Effects:
    """Holds the error of the model as it is, to compare that of each edited one with."""

    def __init__(self, model: nn.Module, inputs: CallArguments, output: Output) -> None:
        assert output.targets is not None and output.values is not None
        self._model, self._inputs, self._place, self._targets = model, inputs, output.place, output.targets
        # The windows lie where they do in the inputs, unless that axis has gone.
        shape, axes = self._targets.shape, (inputs.window_axis, *range(self._targets.ndim))
        self._window_axis = next((axis for axis in axes if shape[axis:][:1] == (inputs.windows,)), 0)
        self._observed = ~self._targets.isnan()
        self._baseline = self._errors(output.values)
        self._uniform: dict[Attention, ErrorChange] = {}  # of each layer that has been measured

    @staticmethod
    def runs(attention: Attention) -> int:
        heads = attention.heads.count
        return (1 + attention.has_diagonal) * (1 + heads * (heads > 1))

    def added_to(self, layer: Layer, attention: Attention, advance: Advance) -> Layer:
        if not 0 < self._baseline.sum() < math.inf:
            note = "No effect is measured, as the error against the targets is zero or not finite."
            return replace(layer, notes=(*layer.notes, note))

        def change(kind: str, head: int | None) -> ErrorChange:
            advance(1)
            return self._change([attention], kind, head)

        whole, by_head = {}, {}
        for kind in ("uniform", "self")[: 1 + attention.has_diagonal]:
            whole[kind], heads = change(kind, None), range(attention.heads.count)
            by_head[kind] = [change(kind, head) for head in heads] if len(heads) > 1 else [whole[kind]]
        self._uniform[attention] = whole["uniform"]
        uniform, own = by_head["uniform"], by_head.get("self")
        return replace(
            layer,
            effect=_by_edit({kind: each.overall for kind, each in whole.items()}),
            effect_interval=_by_edit({kind: each.interval for kind, each in whole.items()}),
            median_effect=_by_edit({kind: each.median for kind, each in whole.items()}),
            head_effect=np.array([each.overall for each in uniform]),
            head_effect_interval=np.array([each.interval for each in uniform]),
            head_median_effect=np.array([each.median for each in uniform]),
            head_self_effect=None if own is None else np.array([each.overall for each in own]),
            head_self_effect_interval=None if own is None else np.array([each.interval for each in own]),
            reliance=reliance(whole["uniform"].overall, *whole["uniform"].interval),
        )

    def of_all(self, layers: dict[Attention, Layer]) -> dict[str, Any]:
        """The diagnosis's own fields. Layers may stand in for each other, so that none matters alone."""
        if not any(layer.effect for layer in layers.values()):
            return {}
        change = (
            self._uniform[next(iter(layers))] if len(layers) == 1 else self._change(layers, "uniform", None)
        )
        return {
            "effect": {"uniform": change.overall},
            "effect_interval": {"uniform": change.interval},
            "median_effect": {"uniform": change.median},
        }

    def _change(self, attentions: Collection[Attention], kind: str, head: int | None) -> ErrorChange:
        run = _Edited(self._model, self._inputs, attentions=attentions, kind=kind, head=head)
        return relative_change(self._errors(tensors_in(run.output)[self._place]), self._baseline)

    def _errors(self, output: Tensor) -> np.ndarray:
        """The sum of the absolute errors in each window that has a target."""
        errors = (output.detach().cpu().double() - self._targets).abs().where(self._observed, 0)
        scored = sum_to(self._observed.double(), [self._window_axis]) > 0
        return sum_to(errors, [self._window_axis])[scored].numpy()


def _by_edit(measured: dict[str, Any]) -> dict[str, Any]:
    """Attention with no diagonal cannot attend to itself."""
    return {"uniform": None, "self": None} | measured


def reliance(effect: float, low: float, high: float) -> str:
    if effect >= _MATTERS and low > 0:
        return "relied-on"
    if effect <= -_MATTERS and high < 0:
        return "harmful"
    return "idle" if low > -_IDLE and high < _IDLE else "unclear"
