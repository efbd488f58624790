"""`probe`: find a model's attention, measure it and judge it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from stforecast.diagnosis.find.discovery import Attention, discover, why_none
from stforecast.diagnosis.measure.advice import with_advice
from stforecast.diagnosis.measure.conditions import Conditions
from stforecast.diagnosis.measure.effect import Effects
from stforecast.diagnosis.measure.forecast import measure_forecast
from stforecast.diagnosis.measure.hops import checked_roads
from stforecast.diagnosis.measure.jacobian import Effort, checked_effort
from stforecast.diagnosis.measure.layer import measure_layer
from stforecast.diagnosis.measure.output import find_output
from stforecast.diagnosis.measure.sweep import checked_lengths, sweep_lengths
from stforecast.diagnosis.progress import ProbeProgress
from stforecast.diagnosis.result import Diagnosis
from stforecast.diagnosis.trace.inputs import CallArguments, TimeAxis
from stforecast.diagnosis.trace.isolation import check_model
from stforecast.diagnosis.values import Layer, Skipped


def probe(
    model: nn.Module,
    inputs: Any,
    time_axis: TimeAxis = 1,
    layers: Sequence[str] | None = None,
    exact: bool = False,
    *,
    targets: Any = None,
    horizon_axis: int | None = None,
    sensor_axis: int | None = None,
    forecast_channels: Sequence[int] | None = None,
    adjacency: Any = None,
    conditions: Mapping[str, Any] | None = None,
    lengths: Sequence[int] | None = None,
    jacobians: bool = True,
    effort: float = 1.0,
    progress: bool = True,
) -> Diagnosis:
    """Tell whether the attention of any PyTorch model has sunk, and whether it matters.

    The model is left as it was found.

    Args:
        model: It is run in eval mode.
        inputs: Real windows, as a tensor, a tuple of arguments or a dict of keyword arguments.
        time_axis: The axis of the steps in the readings, which must come before any other series. For
            series that differ in it, a dict from their keywords to their axes, with the readings first.
            A history of earlier days takes a pair: the axis of its steps, then that of its days.
        layers: Module names or globs to probe, in place of those found unaided.
        exact: Compute the Jacobians' norms instead of estimating them.
        targets: What the model should return, in the same shape, with NaN where missing. They give each
            layer's effect on the error.
        horizon_axis: The axis of the forecast steps in the output. By default it is 1, or whichever makes
            the output line up with the readings; if none does, the output is not taken for a forecast.
        sensor_axis: The axis of the sensors in the readings, where it cannot be told.
        forecast_channels: The channels of the readings that the model forecasts, if not the leading ones.
        adjacency: The road graph, for the forecast's sensitivity by hops. A[i, j] > 0 is a road from i to j.
        conditions: Labels by which to break the sink rate down, each [window] or [window, sensor].
        lengths: Window lengths over which to fit the decay of each block's off-diagonal sensitivity.
        jacobians: False leaves out sensitivity and influence, which take most of the time.
        effort: A factor on the work that estimating them may take, which limits only large models.
        progress: Whether a probe that lasts shows the time left.
    """
    check_model(model)
    swept, effort = None if lengths is None else checked_lengths(lengths), checked_effort(effort)
    with torch.inference_mode(False), torch.enable_grad():
        given = CallArguments(inputs, time_axis, sensor_axis)
        roads = None if adjacency is None else checked_roads(adjacency, given)
        labels = Conditions(given, conditions)
        # The last of the checks, so that no mistake waits for the long part.
        found = find_output(model, given, horizon_axis, targets, forecast_channels)
        effects = None if targets is None else Effects(model, given, found)
        bars = ProbeProgress(progress, stages=3 + (effects is not None))
        discovery = discover(model, given, layers, bars, spatial=True)
        allowed = Effort.of(exact, effort, discovery.work)
        skipped = list(discovery.skipped)

        measured: dict[Attention, Layer] = {}
        with bars.stage(
            "measuring layers", len(discovery.attentions) * (2 * jacobians + len(swept or ()))
        ) as advance:
            for attention in *discovery.attentions, *discovery.spatial:
                spent, chosen = allowed._replace(advance=advance), attention in discovery.attentions
                layer = measure_layer(
                    model, given, attention, labels, spent if jacobians and chosen else None
                )
                if layer is not None:
                    sweep = sweep_lengths(model, given, attention, swept, spent) if swept and chosen else None
                    measured[attention] = replace(layer, sweep=sweep)
                elif chosen:
                    skipped.append(
                        Skipped(attention.name, "whether it runs depends on the attention before it")
                    )
        all_at_once = {}
        if effects is not None:
            with bars.stage("effects on the error", sum(map(effects.runs, measured))) as advance:
                measured = {each: effects.added_to(layer, each, advance) for each, layer in measured.items()}
                all_at_once = effects.of_all(measured)
        with bars.stage("the whole model", jacobians * (1 + (roads is not None))) as advance:
            spent = allowed._replace(advance=advance)
            forecast = measure_forecast(model, given, found, roads, spent if jacobians else None)

    measured = {each: layer if layer.advice else with_advice(layer) for each, layer in measured.items()}
    temporal = [measured[each] for each in discovery.attentions if each in measured]
    return Diagnosis(
        model=type(model).__name__,
        exact=bool(exact),
        layers=temporal,
        spatial=[layer for layer in measured.values() if layer.unit == "sensor"],
        skipped=skipped,
        forecast=forecast,
        note="" if temporal else why_none(skipped, given, over_sensors=bool(discovery.spatial)),
        **all_at_once,
    )
