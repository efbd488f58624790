"""`probe`: find a model's temporal attention, measure it and judge it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from stforecast.diagnosis.find.discovery import discover, why_none
from stforecast.diagnosis.measure.forecast import measure_forecast
from stforecast.diagnosis.measure.layer import measure_layer
from stforecast.diagnosis.measure.sweep import checked_lengths, sweep_lengths
from stforecast.diagnosis.result import Diagnosis, Skipped
from stforecast.diagnosis.trace.inputs import Inputs
from stforecast.diagnosis.trace.isolation import check_model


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
    with torch.inference_mode(False), torch.enable_grad():
        given = Inputs(inputs, time_axis)
        discovery = discover(model, given, layers)
        results, skipped = [], list(discovery.skipped)
        for attention in discovery.attentions:
            layer = measure_layer(model, given, attention, exact, jacobians)
            if layer is None:
                skipped.append(Skipped(attention.name, "whether it runs depends on the attention before it"))
            elif swept:
                results.append(replace(layer, sweep=sweep_lengths(model, given, attention, swept, exact)))
            else:
                results.append(layer)
        return Diagnosis(
            model=type(model).__name__,
            exact=bool(exact),
            layers=results,
            skipped=skipped,
            forecast=measure_forecast(model, given, exact=exact, jacobians=jacobians),
            note="" if results else why_none(skipped, given),
        )
