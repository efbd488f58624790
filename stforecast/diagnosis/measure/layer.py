"""All that is measured of one attention, gathered into a `Layer`."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from stforecast.diagnosis.find.discovery import Attention
from stforecast.diagnosis.measure.jacobian import off_diagonal_mean
from stforecast.diagnosis.measure.replay import PATHS, Replay
from stforecast.diagnosis.measure.verdict import judge, mean_maps
from stforecast.diagnosis.result import Layer
from stforecast.diagnosis.trace.inputs import Inputs

_SINGLE_KEY = 0.9  # with this share of rows left a single key, the mask is itself the pattern

# Why a map may say nothing about its layer.
_NO_EFFECT = "The attention has no effect on its block's output, whatever its map shows."
_MASKED_LATER = "Its weights are masked after the softmax, so the map is not what it uses."
_PICKS_QUERIES = "It picks its queries anew for each sequence, so a row of its map is no one step."


def measure_layer(
    model: nn.Module, inputs: Inputs, attention: Attention, exact: bool, jacobians: bool
) -> Layer | None:
    """None if the model's real run does not reach this attention."""
    replay = Replay(model, inputs, attention=attention)
    if not replay.reached:
        return None
    layer = _from_weights(replay, attention)
    if not jacobians:
        return layer
    norms = replay.sensitivity(exact, by_path=True)
    del replay  # one graph at a time
    reference = norms and Replay(model, inputs, attention=attention, uniform=True).sensitivity(exact)
    if not norms or not reference:
        missing = " Its rows could not be traced to the steps of a module, so it has no sensitivity."
        return replace(layer, reason=layer.reason + missing)
    figures: dict[str, Any] = {"standard_error": norms.error}
    for prefix, total in ("", norms.total), ("uniform_", reference.total):
        figures[f"{prefix}sensitivity"] = total
        if attention.has_diagonal and total.shape[0] == total.shape[1]:
            figures[f"{prefix}diagonal_sensitivity"] = float(total.diagonal().mean())
            figures[f"{prefix}off_diagonal_sensitivity"] = off_diagonal_mean(total)
    paths, contributions = (dict(zip(PATHS, each, strict=True)) for each in (norms.parts, norms.projections))
    layer = replace(layer, paths=paths, contributions=contributions, **figures)
    if not layer.paths["value"].any() and not layer.paths["weight"].any():
        return _undetermined(layer, _NO_EFFECT)
    return layer


def _from_weights(replay: Replay, attention: Attention) -> Layer:
    single_key = (replay.allowed.sum(-1) <= 1).float().mean() >= _SINGLE_KEY
    maps, heads = mean_maps(replay.weights, replay.allowed | single_key, attention.heads)
    verdict, reason, advice, head_verdicts = judge(maps, heads, attention.has_diagonal)
    diagonal, uniform_diagonal = maps.diagonal() if attention.has_diagonal else (None, None)
    top_step, top_mass, uniform_top_mass = maps.top_step()
    if single_key:
        reason += " The mask leaves each step one key, so uniform here means without the mask."
    if not attention.has_diagonal:
        reason += " Its queries are not its keys, so it has no diagonal."
    layer = Layer(
        name=attention.name,
        module=attention.module,
        verdict=verdict,
        reason=reason,
        advice=advice,
        attention=maps.attention,
        uniform_attention=maps.uniform,
        head_attention=np.stack([head.attention for head in heads]),
        head_verdicts=head_verdicts,
        diagonal_mass=diagonal,
        uniform_diagonal_mass=uniform_diagonal,
        entropy=float(maps.entropy),
        uniform_entropy=float(maps.uniform_entropy),
        top_step=top_step,
        top_step_mass=top_mass,
        uniform_top_step_mass=uniform_top_mass,
        distance_from_uniform=float(maps.distance),
    )
    if replay.masked_later:
        return _undetermined(layer, _MASKED_LATER)
    if attention.block and attention.block.picks_queries:
        return _undetermined(layer, _PICKS_QUERIES)
    return layer


def _undetermined(layer: Layer, reason: str) -> Layer:
    heads = ("undetermined",) * len(layer.head_verdicts)
    advice = "Go by the sensitivity matrix, which does not rest on the map."
    return replace(layer, verdict="undetermined", reason=reason, advice=advice, head_verdicts=heads)
