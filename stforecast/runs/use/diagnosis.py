"""What a run tells the probe: its windows and their targets, the roads, and the conditions of each window."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from stforecast.config import Config
from stforecast.data.batch import Batch
from stforecast.diagnosis import Diagnosis, probe
from stforecast.diagnosis.measure.advice import without_flags
from stforecast.diagnosis.measure.conditions import MISSING, SENSOR
from stforecast.errors import InputError, warn
from stforecast.models.base import Model
from stforecast.models.cure_options import CureOptions
from stforecast.models.forecaster import Forecaster, time_axes
from stforecast.runs.store.folder import PROBE, WEIGHTS
from stforecast.runs.store.record import Record
from stforecast.runs.store.tables import Tables
from stforecast.runs.use.forecaster import build_forecaster
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.own_data import validation_windows
from stforecast.training.plan import MOST_PROBED

_DISTRICT = 1000  # sensors around each centre, on average
_TIMES_OF_DAY = {0: "00-06", 6: "06-10", 10: "10-15", 15: "15-20", 20: "20-24"}  # by their first hour


def diagnose(run: LoadedRun, windows: int | None, **options: Any) -> Diagnosis:
    """See `Run.probe`."""
    found = _diagnose(run, windows, **options)
    probed_in_training = run.config.train.probe and run.folder.has(PROBE)
    if not probed_in_training and options.get("layers") is None:
        _keep(run, found)
    return found


def _keep(run: LoadedRun, diagnosis: Diagnosis) -> None:
    """For the run's report, unless the weights in memory are no longer those in its folder."""
    try:
        stored, own = run.folder.read(WEIGHTS, load), run.forecaster.model.module.state_dict()
        if stored.keys() == own.keys() and all(_same(stored[name], own[name].cpu()) for name in own):
            run.folder.write_json(PROBE, diagnosis.to_dict())
    except InputError as error:
        warn(f"The diagnosis is not kept for the run's report. {error}")


def _same(stored: Tensor, own: Tensor) -> bool:
    return stored.shape == own.shape and bool(((stored == own) | (stored.isnan() & own.isnan())).all())


def _diagnose(run: LoadedRun, windows: int | None, **options: Any) -> Diagnosis:
    if windows is not None and not (isinstance(windows, Integral) and windows > 0):
        raise InputError(f"windows={windows!r} is no count. Pass a whole number, 1 or more.")
    sample = run.tables.sample
    if windows or sample.targets is None:
        read = validation_windows(run, windows or len(sample.readings), warns=bool(windows))
        if windows and read is None:
            raise InputError(
                f"{run.record.data.name} is not at hand as it was, so the run has only the "
                f"{len(sample.readings)} windows that it keeps. Leave out --windows."
            )
        sample = read or sample
    found = probe_run(run.forecaster, replace(run.tables, sample=sample), run.record, run.config, **options)
    if sample.targets is not None:
        return found
    note = f"No effect is measured: the run keeps no targets, and its data is gone. {found.forecast.note}"
    return replace(found, forecast=replace(found.forecast, note=note.strip()))


def probe_run(
    forecaster: Forecaster, tables: Tables, record: Record, config: Config, **options: Any
) -> Diagnosis:
    """On `tables.sample`. A very large network is probed in part, since the probe keeps every activation."""
    if len(record.sensors) <= MOST_PROBED or config.model.foreign:
        found = probe(forecaster.model.module, **_arguments(forecaster, tables, record), **options)
        if isinstance(config.model, CureOptions):
            return found
        layers, spatial = (list(map(without_flags, each)) for each in (found.layers, found.spatial))
        return replace(found, layers=layers, spatial=spatial)
    places = districts(tables.adjacency, len(record.sensors), MOST_PROBED)
    note = (
        f"The model was probed on {len(places):,} of its {len(record.sensors):,} sensors, "
        "without their links to the others."
    )
    record = record.model_copy(update={"sensors": tuple(record.sensors[place] for place in places)})
    tables = replace(
        tables,
        congested_below=tables.congested_below[:, places],
        sample=tables.sample.map(lambda each: _of_sensors(each, places)),
        adjacency=None if tables.adjacency is None else tables.adjacency[places][:, places],
    )
    part = build_forecaster(config, record, tables.adjacency, None, tables.sample.map(torch.tensor))
    part.model.load_state_dict(cut_weights(forecaster.model, part.model, places))
    found = probe_run(part, tables, record, config, **options)
    return replace(found, note=f"{note} {found.note}".strip())


def cut_weights(whole: Model, part: Model, places: np.ndarray) -> dict[str, Tensor]:
    """The state of `part`, which is the same model built for the sensors at these `places` alone."""
    state, shapes = whole.state_dict(), {name: each.shape for name, each in part.state_dict().items()}
    for name, shape in shapes.items():
        for axis in np.flatnonzero(np.subtract(state[name].shape, shape)).tolist():
            by_sensor = state[name].unflatten(axis, (whole.task.sensors, -1))
            state[name] = by_sensor.index_select(axis, torch.tensor(places)).flatten(axis, axis + 1)
    return state


def districts(adjacency: sparse.csr_array | None, sensors: int, count: int) -> np.ndarray:
    """The `count` sensors that are fewest roads away from some random ones, in their own order."""
    order = np.random.default_rng(0).permutation(sensors)
    if adjacency is not None:
        centres = order[: max(count // _DISTRICT, 1)]
        hops = dijkstra(adjacency, directed=False, indices=centres, unweighted=True, min_only=True)
        order = order[np.argsort(hops[order], kind="stable")]
    return np.sort(order[:count])


def _of_sensors(field: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A batch's times have no axis of sensors, and inputs that all sensors share have one of length 1."""
    return field.take(places, -2) if field.ndim > 2 and field.shape[-2] > 1 else field


def _arguments(forecaster: Forecaster, tables: Tables, record: Record) -> dict[str, Any]:
    """For `probe`, after the model. All is in scaled units, so several targets weigh alike in the error."""
    sample = tables.sample
    batch = sample.map(torch.tensor)
    scaled = forecaster.scale(batch)._replace(targets=forecaster.scale_targets(batch.targets))
    inputs, targets = forecaster.model.module_inputs(scaled), forecaster.model.module_targets(scaled)
    return {
        "inputs": inputs,
        "time_axis": time_axes(inputs),
        "targets": None if targets is None or targets.isnan().all() else targets,
        "horizon_axis": 1,
        "sensor_axis": 2,
        "forecast_channels": forecaster.model.forecast_channels(),
        "adjacency": tables.adjacency,
        "conditions": {SENSOR: [record.sensors], **_conditions(sample, tables.congested_below[0])},
    }


def _conditions(sample: Batch[np.ndarray], congested_below: np.ndarray) -> dict[str, np.ndarray]:
    readings = sample.readings[..., 0]  # [window, step, sensor]
    last = pd.DataFrame(readings.swapaxes(0, 1).reshape(readings.shape[1], -1)).ffill().to_numpy()[-1]
    last = last.reshape(readings[:, 0].shape)
    times = np.digitize(24 * sample.time_of_day[:, -1], list(_TIMES_OF_DAY)) - 1
    return {
        "last reading": np.select(
            [np.isnan(last), last < congested_below], ["none", "low (congestion)"], "other"
        ),
        MISSING: np.where(np.isnan(readings).any(1), "some", "none"),
        "time of day": np.array(list(_TIMES_OF_DAY.values()))[times],
    }
