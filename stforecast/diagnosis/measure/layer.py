"""All that is measured of one attention, gathered into a `Layer`."""

from dataclasses import replace

import numpy as np
from torch import nn

from stforecast.diagnosis.find.discovery import Attention
from stforecast.diagnosis.measure.jacobian import off_diagonal_mean
from stforecast.diagnosis.measure.replay import PATHS, Replay
from stforecast.diagnosis.measure.verdict import judge, mean_maps
from stforecast.diagnosis.result import Layer
from stforecast.diagnosis.trace.inputs import Inputs


def measure_layer(
    model: nn.Module, inputs: Inputs, attention: Attention, exact: bool, jacobians: bool
) -> Layer | None:
    """None if the model's real run does not reach this attention."""
    replay = Replay(model, inputs, attention)
    if not replay.reached:
        return None
    layer = _from_weights(replay, attention)
    jacobian = replay.jacobian() if jacobians else None
    if jacobian is None:
        missing = " Its rows could not be traced to the steps of a module, so it has no sensitivity."
        return replace(layer, reason=layer.reason + missing) if jacobians else layer
    norms = jacobian.norms(exact, replay.by_path)
    del replay, jacobian  # one graph at a time
    reference = Replay(model, inputs, attention, uniform=True).jacobian()
    assert reference is not None
    uniform = reference.norms(exact).total
    layer = replace(
        layer,
        sensitivity=norms.total,
        standard_error=norms.error,
        uniform_sensitivity=uniform,
        paths=dict(zip(PATHS, norms.parts, strict=True)),
        contributions=dict(zip(PATHS, norms.projections, strict=True)),
    )
    if attention.has_diagonal and norms.total.shape[0] == norms.total.shape[1]:
        layer = replace(
            layer,
            diagonal_sensitivity=float(np.diagonal(norms.total).mean()),
            off_diagonal_sensitivity=off_diagonal_mean(norms.total),
            uniform_diagonal_sensitivity=float(np.diagonal(uniform).mean()),
            uniform_off_diagonal_sensitivity=off_diagonal_mean(uniform),
        )
    if not layer.paths["value"].any() and not layer.paths["weight"].any():
        return _undetermined(
            layer, "The attention has no effect on its block's output, whatever its map shows."
        )
    return layer


def _from_weights(replay: Replay, attention: Attention) -> Layer:
    maps = mean_maps(replay.weights, replay.allowed, attention.heads)
    verdict, reason, advice, head_verdicts = judge(maps, attention.has_diagonal)
    diagonal, uniform_diagonal = maps.diagonal() if attention.has_diagonal else (None, None)
    top_step, top_mass, uniform_top_mass = maps.top_step()
    if not attention.has_diagonal:
        reason += " Its queries are not its keys, so it has no diagonal."
    layer = Layer(
        name=attention.name,
        module=attention.module,
        verdict=verdict,
        reason=reason,
        advice=advice,
        attention=maps.attention.mean(0),
        uniform_attention=maps.uniform.mean(0),
        head_attention=maps.attention,
        head_verdicts=head_verdicts,
        diagonal_mass=diagonal,
        uniform_diagonal_mass=uniform_diagonal,
        entropy=float(maps.entropy.mean()),
        uniform_entropy=float(maps.uniform_entropy.mean()),
        top_step=top_step,
        top_step_mass=top_mass,
        uniform_top_step_mass=uniform_top_mass,
        distance_from_uniform=float(maps.distance.mean()),
    )
    if replay.masked_later:
        return _undetermined(
            layer, "Its weights are masked after the softmax, so the map is not what it uses."
        )
    if attention.block and attention.block.picks_queries:
        return _undetermined(
            layer, "It picks its queries anew for each sequence, so a row of its map is no one step."
        )
    return layer


def _undetermined(layer: Layer, reason: str) -> Layer:
    heads = ("undetermined",) * len(layer.head_verdicts)
    advice = "Go by the sensitivity matrix, which does not rest on the map."
    return replace(layer, verdict="undetermined", reason=reason, advice=advice, head_verdicts=heads)
