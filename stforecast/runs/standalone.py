"""A user's model and its inputs from files, with no run around them."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from stforecast.data.graphs.read import read_graph
from stforecast.data.options import GraphOptions
from stforecast.diagnosis import Diagnosis, probe
from stforecast.diagnosis.trace.inputs import Inputs, is_float
from stforecast.errors import InputError, InputWarning
from stforecast.models.factories import call_factory, dense_adjacency, find_factory
from stforecast.models.randomness import seeded
from stforecast.runs.weights import load_weights, read_tensors


def probe_files(
    name: str,
    inputs: Path,
    weights: Path | None = None,
    time_axis: int = 1,
    horizon: int | None = None,
    graph: Path | None = None,
    **options: Any,
) -> Diagnosis:
    """The factory's sizes are read off the inputs: after batch and time come sensors, then channels."""
    arguments = read_tensors(inputs)
    if isinstance(arguments, Mapping):
        # One array needs no name, and numpy calls those saved without one arr_0, arr_1 and so on.
        unnamed = [f"arr_{place}" for place in range(len(arguments))]
        if len(arguments) == 1 or set(arguments) == set(unnamed):
            arguments = tuple(arguments.values())
    try:
        given = Inputs(arguments, time_axis)
    except InputError as error:
        raise InputError(f"{inputs}: {error}") from None
    _, sensors, channels, *_ = *given.readings.select(given.time_axis, 0).shape, 1, 1, 1

    def adjacency() -> Tensor:
        if graph is None:
            warnings.warn("No --graph was given, so `adjacency` is the identity.", InputWarning, stacklevel=1)
            return dense_adjacency(None, sensors)
        places = [str(place) for place in range(sensors)]
        return dense_adjacency(read_graph(graph, places, GraphOptions(match="position")).adjacency, sensors)

    offered = {
        "sensors": lambda: sensors,
        "window": lambda: given.window,
        "horizon": lambda: horizon or given.window,
        "channels": lambda: channels,
        "adjacency": adjacency,
    }
    state = None if weights is None else read_tensors(weights)
    with seeded(0, foreign=True):
        model = call_factory(find_factory(name), name, offered)
    if weights is None:
        warnings.warn("No --weights were given, so the model is probed as built.", InputWarning, stacklevel=1)
    else:
        load_weights(model, state, weights)
    # NumPy saves float64 by default, which a float32 model would reject.
    dtype = next((each.dtype for each in model.parameters() if each.is_floating_point()), torch.float32)
    arguments = tree_map_only(is_float, lambda each: each.to(dtype), arguments)
    return probe(model, arguments, time_axis, **options)
