"""`probe`: find a model's temporal attention, measure it and judge it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from stforecast.diagnosis.find.discovery import Found, discover, why_none
from stforecast.diagnosis.measure.forecast import examine_forecast
from stforecast.diagnosis.measure.replay import PATHS, Replay
from stforecast.diagnosis.measure.sweep import checked_lengths, sweep
from stforecast.diagnosis.measure.verdict import judge, summarise
from stforecast.diagnosis.result import Diagnosis, Layer, Skipped, off_diagonal_mean
from stforecast.diagnosis.trace.inputs import Inputs
from stforecast.diagnosis.trace.isolation import check_model, differentiating


def probe(
    model: nn.Module,
    inputs: Any,
    time_axis: int = 1,
    layers: Sequence[str] | None = None,
    exact: bool = False,
    *,
    lengths: Sequence[int] | None = None,
    jacobians: bool = True,
) -> Diagnosis:
    """Tell whether the temporal attention of any PyTorch model has sunk. The model is left as it was found.

    Args:
        model: It is run in eval mode.
        inputs: Real windows, as a tensor, a tuple of arguments or a dict of keyword arguments.
        time_axis: The axis of the steps in the readings, which must come before any other series.
        layers: Module names or globs to probe, in place of those found unaided.
        exact: Compute the Jacobians' norms instead of estimating them.
        lengths: Window lengths over which to fit the decay of each block's off-diagonal sensitivity.
        jacobians: False leaves out sensitivity and influence, which take most of the time.
    """
    check_model(model)
    swept = None if lengths is None else checked_lengths(lengths)
    with differentiating():
        given = Inputs(inputs, time_axis)
        discovery = discover(model, given, layers)
        results, skipped = [], list(discovery.skipped)
        for found in discovery.found:
            layer = _examine(model, given, found, exact, jacobians)
            if layer is None:
                skipped.append(Skipped(found.name, "whether it runs depends on the attention before it"))
            elif swept:
                results.append(replace(layer, sweep=sweep(model, given, found, swept, exact)))
            else:
                results.append(layer)
        return Diagnosis(
            model=type(model).__name__,
            exact=bool(exact),
            layers=results,
            skipped=skipped,
            forecast=examine_forecast(model, given, exact=exact, jacobians=jacobians),
            note="" if results else why_none(skipped, given),
        )


def _examine(model: nn.Module, inputs: Inputs, found: Found, exact: bool, jacobians: bool) -> Layer | None:
    replay = Replay(model, inputs, found)
    if not replay.reached:
        return None
    layer = _from_weights(replay, found)
    jacobian = replay.jacobian() if jacobians else None
    if jacobian is None:
        missing = " Its rows could not be traced to the steps of a module, so it has no sensitivity."
        return replace(layer, reason=layer.reason + missing) if jacobians else layer
    norms = jacobian.norms(exact, replay.by_path)
    del replay, jacobian  # one graph at a time
    reference = Replay(model, inputs, found, uniform=True).jacobian()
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
    if found.has_diagonal and norms.total.shape[0] == norms.total.shape[1]:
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


def _from_weights(replay: Replay, found: Found) -> Layer:
    maps = summarise(replay.weights, replay.allowed, found.heads)
    verdict, reason, advice, head_verdicts = judge(maps, found.has_diagonal)
    diagonal, uniform_diagonal = maps.diagonal() if found.has_diagonal else (None, None)
    top_step, top_mass, uniform_top_mass = maps.top_step()
    if not found.has_diagonal:
        reason += " Its queries are not its keys, so it has no diagonal."
    layer = Layer(
        name=found.name,
        module=found.module,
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
    if found.block and found.block.picked:
        return _undetermined(
            layer, "It picks its queries anew for each sequence, so a row of its map is no one step."
        )
    return layer


def _undetermined(layer: Layer, reason: str) -> Layer:
    heads = ("undetermined",) * len(layer.head_verdicts)
    advice = "Go by the sensitivity matrix, which does not rest on the map."
    return replace(layer, verdict="undetermined", reason=reason, advice=advice, head_verdicts=heads)
