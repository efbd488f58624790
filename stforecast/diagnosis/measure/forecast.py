"""The whole model: which input steps move the forecast, and how near it is to a copy of the last reading."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from stforecast.diagnosis.measure.jacobian import Jacobian
from stforecast.diagnosis.result import Forecast
from stforecast.diagnosis.trace.gradients import Point
from stforecast.diagnosis.trace.inputs import Inputs, tensors_in
from stforecast.diagnosis.trace.recording import Trace


def measure_forecast(model: nn.Module, inputs: Inputs, *, exact: bool, jacobians: bool) -> Forecast:
    trace = Trace(model, inputs, differentiable=jacobians)
    outputs = [t for t in tensors_in(trace.output) if t.is_floating_point() and t.ndim]
    if not outputs:
        return Forecast(note="The model returned no floating-point tensor to take as its forecast.")
    output = outputs[0]
    if not output.isfinite().all():
        return Forecast(note="The forecast is not finite. Check the inputs for NaN, and the weights.")
    axis = _horizon_axis(output.shape, inputs)
    steps = output.detach()[None] if axis is None else output.detach().movedim(axis, 0)
    cut = _forecast_channels(inputs, steps.shape[1:])
    notes, distance, correlation, influence, error = [], None, None, None, None
    shape = list(output.shape)
    if len(outputs) > 1:
        notes.append(f"The first of its {len(outputs)} outputs, {shape}, is taken as the forecast.")
    if cut is None:
        notes.append(f"The output, {shape}, does not line up with the readings, so no copy is measured.")
    else:
        last = inputs.readings[cut].select(inputs.time_axis, -1)
        distance, correlation = _likeness(steps.reshape(len(steps), -1), last.flatten())
    if jacobians and output.requires_grad:
        # The last axis of [batch, time, ..., channel] holds channels; the rest count as sequences.
        sizes = steps.shape[1:]
        sequences = math.prod(sizes[:-1] if len(sizes) > 1 and output.ndim == inputs.readings.ndim else sizes)
        end, start = Point(output), trace.series[0]
        # Other channels have other units: a whole day of the clock would swamp a reading.
        counted = torch.zeros_like(inputs.readings, dtype=torch.bool)
        counted[cut or ...] = True

        def backward(cotangent: Tensor) -> list[Tensor]:
            return [end.gradient(start, cotangent).where(counted, 0)]

        norms = Jacobian(end, axis, start, inputs.time_axis, backward, exact).norms(sequences)
        influence, error = norms.total, norms.error
    elif jacobians:
        notes.append("No gradient leads from the forecast to the inputs.")
    return Forecast(influence, error, distance, correlation, " ".join(notes))


def _horizon_axis(shape: torch.Size, inputs: Inputs) -> int | None:
    """The output axis without which the rest follow the input's other axes. None for a one-step forecast."""
    time, ndim = inputs.time_axis, inputs.readings.ndim
    others = [size for axis, size in enumerate(inputs.readings.shape) if axis != time]

    def follows(skipped: int | None) -> bool:
        remaining = iter(others)
        return all(size in remaining for axis, size in enumerate(shape) if axis != skipped and size > 1)

    usual = min(time, len(shape) - 1)
    order = [usual, *reversed(range(len(shape)))]
    return next((axis for axis in ([None] if len(shape) < ndim else []) + order if follows(axis)), usual)


def _forecast_channels(inputs: Inputs, shape: torch.Size) -> tuple[slice, ...] | None:
    """The index that cuts each input step to the shape of a forecast step, by keeping leading channels."""
    readings, time = inputs.readings, inputs.time_axis
    wanted = [size for size in shape if size > 1]
    cuts: list[tuple[slice, ...]] = [(slice(None),)]
    for axis in reversed(range(1, readings.ndim)):
        # A wider output is an encoding, not a forecast of some channels.
        widths = [1, *(size for size in wanted if size < readings.shape[axis])] if axis != time else []
        cuts += [(*[slice(None)] * axis, slice(width)) for width in widths]
    return next(
        (cut for cut in cuts if [n for n in readings[cut].select(time, -1).shape if n > 1] == wanted), None
    )


def _likeness(steps: Tensor, last: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """For each forecast step, its mean absolute distance from the last reading and their correlation."""
    steps, last = steps.cpu().double(), last.cpu().double()
    observed = last.isfinite()
    steps, last = steps[:, observed], last[observed]
    a, b = steps - steps.mean(1, keepdim=True), last - last.mean()
    return (steps - last).abs().mean(1).numpy(), (a @ b / (a.norm(dim=1) * b.norm())).numpy()
