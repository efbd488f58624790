"""A user's model and its inputs from files, with no run around them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from stforecast.config import ARGS, resolve
from stforecast.data.options import GraphOptions
from stforecast.diagnosis import Diagnosis, probe
from stforecast.diagnosis.trace.inputs import CallArguments, is_float
from stforecast.errors import InputError, warn
from stforecast.models.base import Task
from stforecast.models.custom.arguments import FactoryArguments
from stforecast.models.custom.calls import call
from stforecast.models.factories import find_factory
from stforecast.nn.randomness import seeded
from stforecast.reading.graphs.read import read_graph
from stforecast.runs.store.stored_settings import read_recipe
from stforecast.runs.store.weights import load_weights, read_tensors


def probe_files(
    name: str,
    inputs: Path,
    weights: Path | None = None,
    targets: Path | None = None,
    time_axis: int = 1,
    sensor_axis: int | None = None,
    horizon: int | None = None,
    graph: Path | None = None,
    config: Path | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Diagnosis:
    """The factory's sizes are read off the inputs: after batch and time come sensors, then channels.

    Its arguments are the `model.args` of the recipe in `config`, with the `settings` over them.
    """
    arguments = _unnamed(read_tensors(inputs))
    try:
        given = CallArguments(arguments, time_axis, sensor_axis)
    except InputError as error:
        raise InputError(f"{inputs}: {error}") from None
    shape, chosen = given.readings.shape, [] if sensor_axis is None else given.sensor_axes
    others = [axis for axis in range(len(shape)) if axis not in (given.time_axis, given.window_axis, *chosen)]
    sensors, channels, *_ = *(shape[axis] for axis in chosen + others), 1, 1
    places = [str(place) for place in range(sensors)]
    roads = None if graph is None else read_graph(graph, places, GraphOptions(match="position")).adjacency
    expected = None if targets is None else _unnamed(read_tensors(targets))
    if isinstance(expected, tuple) and len(expected) == 1:
        expected = expected[0]
    if expected is not None and not isinstance(expected, Tensor):
        raise InputError(f"{targets}: it does not hold a single array. Save the targets alone.")

    # Only the inputs tell the sizes. They say nothing of these, and little of the sensors in another layout.
    guessed = ["targets", "steps_per_day"]
    guessed += ["horizon"] if horizon is None else []
    guessed += ["sensors"] if sensor_axis is None and given.time_axis != 1 else []
    task = Task(sensors, given.window, horizon or given.window, channels, roads)
    state = None if weights is None else read_tensors(weights)
    with seeded(0, foreign=True):
        factory = find_factory(name)
        own = _model_options(name, channels, config, settings or {})
        building = FactoryArguments(task, own, factory, guessed)
        model = building.build()
        # NumPy saves float64 by default, which a float32 model would reject.
        dtype = next((each.dtype for each in model.parameters() if each.is_floating_point()), torch.float32)
        arguments = tree_map_only(is_float, lambda each: each.to(dtype), arguments)
        _call_once(model, arguments)
    for doubt in building.doubts():
        warn(doubt)
    if roads is None and (building.reads_graph or "adjacency" in building.parameters):
        warn("No --graph was given, so `adjacency` is the identity.")
    if weights is None:
        warn("No --weights were given, so the model is probed as built.")
    else:
        load_weights(model, state, weights)
    if roads is not None and given.sensor_axes:
        options |= {"adjacency": roads}
        sensor_axis = given.sensor_axes[0]
    return probe(model, arguments, time_axis, targets=expected, sensor_axis=sensor_axis, **options)


def _model_options(name: str, channels: int, config: Path | None, settings: Mapping[str, Any]) -> Any:
    for key in settings:
        if not _builds_the_model(key):
            raise InputError(
                f"--set {key}: the probe only builds the model, and calls it with --inputs. "
                "Set model.args, model.call or model.init."
            )
    recipe = {} if config is None else read_recipe(config)
    recipe = {key: value for key, value in recipe.items() if _builds_the_model(key)}
    return resolve(recipe, settings, {"model.name": name, "model.channels": channels}).model


def _builds_the_model(key: str) -> bool:
    return key in (ARGS, "model.call", "model.init") or key.startswith(f"{ARGS}.")


def _call_once(model: nn.Module, arguments: Any) -> None:
    """Some models make their weights in their first call. If it fails, the probe will say why."""
    copies = tree_map_only(Tensor, torch.clone, arguments)
    with suppress(Exception), torch.no_grad():
        call(model.eval(), tuple(copies) if isinstance(copies, list) else copies)


def _unnamed(content: Any) -> Any:
    """One array needs no name, and numpy calls those saved without one arr_0, arr_1 and so on."""
    if not isinstance(content, Mapping):
        return content
    unnamed = len(content) == 1 or set(content) == {f"arr_{place}" for place in range(len(content))}
    return tuple(content.values()) if unnamed else content
