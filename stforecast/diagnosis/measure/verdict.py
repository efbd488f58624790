"""From attention weights to figures, and from figures to a verdict."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from stforecast.diagnosis.find.blocks import Heads
from stforecast.diagnosis.trace.gradients import entropy, sum_to

# An excess is the share of the way from uniform attention's mass to all of it.
SINK = 0.4
LEANING = 0.25
DIFFUSE = 0.25  # the share of a row's weight that would have to move to make it uniform
_SINGLE_KEY = 0.9  # with this share of rows left a single key, the mask is itself the pattern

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


@dataclass(frozen=True)
class Maps:
    """Means over the sequences, head by head."""

    attention: np.ndarray  # [head, query, key]
    uniform: np.ndarray  # [head, query, key]
    entropy: np.ndarray  # [head], in nats
    uniform_entropy: np.ndarray
    distance: np.ndarray  # [head], total variation from uniform, taken before averaging
    single_key: bool  # the mask leaves rows no choice, so `uniform` is taken without it

    def of_head(self, head: int) -> "Maps":
        arrays = (self.attention, self.uniform, self.entropy, self.uniform_entropy, self.distance)
        attention, uniform, entropy, uniform_entropy, distance = (array[[head]] for array in arrays)
        return Maps(attention, uniform, entropy, uniform_entropy, distance, self.single_key)

    def diagonal(self) -> tuple[float, float]:
        """The mass on the diagonal, and uniform attention's."""
        observed, uniform = (
            float(np.diagonal(m, axis1=1, axis2=2).mean()) for m in (self.attention, self.uniform)
        )
        return observed, uniform

    def top_step(self) -> tuple[int, float, float]:
        """The key furthest above its uniform share, its mass, and that share."""
        observed, uniform = self.attention.mean((0, 1)), self.uniform.mean((0, 1))
        step = int(np.argmax(_excess(observed, uniform)))
        return step, float(observed[step]), float(uniform[step])


def mean_maps(weights: Tensor, allowed: Tensor, heads: Heads) -> Maps:
    """Both tensors are [map, query, key]."""
    choices = allowed.sum(-1, keepdim=True)
    single_key = bool((choices <= 1).float().mean() >= _SINGLE_KEY)
    if single_key:
        allowed = allowed | True
    uniform = allowed / allowed.sum(-1, keepdim=True).clamp_min(1)
    weights = weights.float()
    weights = weights / weights.sum(-1, keepdim=True).clamp_min(1e-30)  # for a softmax over the queries

    def by_head(tensor: Tensor) -> np.ndarray:
        split = tensor.unflatten(0, (-1, heads.count, heads.stride)).cpu().double()
        return (sum_to(split, [1, *range(3, split.ndim)]) * heads.count / len(tensor)).numpy()

    return Maps(
        attention=by_head(weights),
        uniform=by_head(uniform),
        entropy=by_head(entropy(weights).mean(-1)),
        uniform_entropy=by_head(entropy(uniform).mean(-1)),
        distance=by_head((weights - uniform).abs().sum(-1).mean(-1) / 2),
        single_key=single_key,
    )


def judge(maps: Maps, has_diagonal: bool) -> tuple[str, str, str, tuple[str, ...]]:
    """The layer's verdict, the reason for it, advice, and each head's verdict."""
    heads = tuple(_verdict(maps.of_head(head), has_diagonal)[0] for head in range(len(maps.attention)))
    verdict, reason = _verdict(maps, has_diagonal)
    advice = _ADVICE[verdict]
    sunk = [f"head {head} is a {each}" for head, each in enumerate(heads) if each.endswith("sink")]
    if sunk and not verdict.endswith("sink"):
        verdict = "mixing" if verdict == "mixing" and "mixing" in heads else "undetermined"
        reason = f"The layer as a whole has no sink, but {', '.join(sunk)}."
        advice = "A sunk head may be idle, or the layer's way to keep a step. See the map of each head."
    elif sunk and len(sunk) < len(heads):
        reason += f" Of its {len(heads)} heads, {len(sunk)} sank."
    if maps.single_key:
        reason += " The mask leaves each step one key, so uniform here means without the mask."
    return verdict, reason, advice, heads


def _excess(observed: np.ndarray | float, uniform: np.ndarray | float) -> np.ndarray:
    return (observed - uniform) / np.maximum(1 - uniform, 1e-9)


def _verdict(maps: Maps, has_diagonal: bool) -> tuple[str, str]:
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
    distance = maps.distance.mean()
    if distance <= DIFFUSE:
        return "diffuse", f"Moving {distance:.0%} of the attention would make it uniform."
    return "mixing", f"{distance:.0%} of the attention lies away from uniform, and no sink accounts for it."
