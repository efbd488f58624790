"""From attention weights to figures, and from figures to a verdict."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from stforecast.diagnosis.find.blocks import Heads
from stforecast.diagnosis.trace.gradients import entropy

# An excess is the share of the way from uniform attention's mass to all of it.
SINK = 0.4
LEANING = 0.25
DIFFUSE = 0.25  # the share of a row's weight that would have to move to make it uniform

_ADVICE = {
    "diagonal-sink": "Retrain with regularize(model, inputs, diagonal='penalty') or 'dropout', and compare "
    "validation errors. The residual already carries each step forward.",
    "position-sink": "Diagonal control will not help. A sink on the last step may be sound, as it is the "
    "freshest reading; elsewhere, check padding and position embeddings, or add a spare key.",
    "diffuse": "No sink to cure: the layer mostly averages. If training is over, try a plain mean in its "
    "place, or stronger position embeddings.",
    "mixing": "Nothing to cure: the layer chooses among other steps.",
    "undetermined": "Look at the map of each head, and probe more windows or a later checkpoint.",
}


class MeanMap(NamedTuple):
    """One head's attention or a whole layer's, as a mean over the sequences."""

    attention: np.ndarray  # [query, key]
    uniform: np.ndarray
    entropy: float  # in nats
    uniform_entropy: float
    distance: float  # total variation from uniform, taken before averaging

    def diagonal(self) -> tuple[float, float]:
        """The mass on the diagonal, and uniform attention's."""
        return float(self.attention.diagonal().mean()), float(self.uniform.diagonal().mean())

    def top_step(self) -> tuple[int, float, float]:
        """The key furthest above its uniform share, its mass, and that share."""
        observed, uniform = self.attention.mean(0), self.uniform.mean(0)
        step = int(np.argmax(_excess(observed, uniform)))
        return step, float(observed[step]), float(uniform[step])


def mean_maps(weights: Tensor, allowed: Tensor, heads: Heads) -> tuple[MeanMap, list[MeanMap]]:
    """The layer's, and each head's. Both tensors are [map, query, key]."""
    uniform = allowed / allowed.sum(-1, keepdim=True).clamp_min(1)
    weights = weights.float()
    weights = weights / weights.sum(-1, keepdim=True).clamp_min(1e-30)  # for a softmax over the queries

    distance = (weights - uniform).abs().sum(-1).mean(-1) / 2
    by_map = weights, uniform, entropy(weights).mean(-1), entropy(uniform).mean(-1), distance
    by_head = [t.unflatten(0, (-1, heads.count, heads.stride)).cpu().double().mean((0, 2)) for t in by_map]
    arrays = [tensor.numpy() for tensor in by_head]
    return MeanMap(*(a.mean(0) for a in arrays)), [MeanMap(*head) for head in zip(*arrays, strict=True)]


def judge(layer: MeanMap, maps: list[MeanMap], has_diagonal: bool) -> tuple[str, str, str, tuple[str, ...]]:
    """The layer's verdict, the reason for it, advice, and each head's verdict."""
    heads = tuple(_verdict(head, has_diagonal)[0] for head in maps)
    verdict, reason = _verdict(layer, has_diagonal)
    advice = _ADVICE[verdict]
    sunk = [f"head {head} is a {each}" for head, each in enumerate(heads) if each.endswith("sink")]
    if sunk and not verdict.endswith("sink"):
        verdict = "mixing" if verdict == "mixing" and "mixing" in heads else "undetermined"
        reason = f"The layer as a whole has no sink, but {', '.join(sunk)}."
        advice = "A sunk head may be idle, or the layer's way to keep a step. See the map of each head."
    elif sunk and len(sunk) < len(heads):
        reason += f" Of its {len(heads)} heads, {len(sunk)} sank."
    return verdict, reason, advice, heads


def _excess(observed: np.ndarray | float, uniform: np.ndarray | float) -> np.ndarray:
    return (observed - uniform) / np.maximum(1 - uniform, 1e-9)


def _verdict(maps: MeanMap, has_diagonal: bool) -> tuple[str, str]:
    if not np.isfinite(maps.attention).all():
        reason = "The attention weights are not finite. Check the inputs for NaN, and the masks."
        return "undetermined", reason
    step, observed, uniform = maps.top_step()
    sinks = [(_excess(observed, uniform), "position-sink", f"Step {step}", observed, uniform)]
    if has_diagonal:
        observed, uniform = maps.diagonal()
        sinks.append((_excess(observed, uniform), "diagonal-sink", "The diagonal", observed, uniform))
    excess, verdict, where, observed, uniform = max(sinks)
    takes = f"{where} takes {observed:.0%} of the attention, where uniform attention gives it {uniform:.0%}"
    if excess >= SINK:
        return verdict, f"{takes}."
    if excess >= LEANING:
        return "undetermined", f"{takes}: leaning towards a {verdict}, but short of one."
    distance = maps.distance
    if distance <= DIFFUSE:
        return "diffuse", f"Moving {distance:.0%} of the attention would make it uniform."
    return "mixing", f"{distance:.0%} of the attention lies away from uniform, and no sink accounts for it."
