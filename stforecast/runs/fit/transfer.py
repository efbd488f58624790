"""Carrying a trained model's weights over to a network that has gained or lost sensors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from stforecast.data.batch import Batch
from stforecast.errors import InputError
from stforecast.models.forecaster import Forecaster
from stforecast.nn.scale import SensorScale
from stforecast.runs.store.record import Record
from stforecast.runs.use.forecaster import build_forecaster
from stforecast.runs.use.loaded import LoadedRun


@dataclass(frozen=True, eq=False)
class Carried:
    """What an update begins with, where a new run begins with nothing."""

    weights: Mapping[str, Tensor]
    counted: int  # so many of the first rows are in the weights' totals already, such as the daily profile
    newcomers: np.ndarray  # [sensor]: those of which the totals hold nothing
    lessons: np.ndarray  # the training windows to draw from, in which the recent ones come more often
    factors: np.ndarray | None  # those of the old run's `Odds`, if it has any
    steps: int  # that the weights have been trained for
    sensor_scale: Tensor | None  # the totals of the model's `outer_scale`


def weights_for(
    old: LoadedRun,
    record: Record,
    adjacency: sparse.csr_array | None,
    sample: Batch[np.ndarray],
    places: np.ndarray,
    *,
    totals: bool,
) -> dict[str, Tensor]:
    """The old run's weights, for the network of a new `record`. The last two are as in `carry_weights`."""
    config = old.config
    try:
        larger = _with_one_more_sensor(old)
    except InputError as error:  # a custom model may be written for one network alone
        if record.sensors != old.record.sensors:
            raise InputError(
                f"{config.model.name} cannot be built for other sensors, so it must be updated on the same "
                f"ones in the same order. In model.args, write $sensors for their number. {error}"
            ) from None
        larger = old.forecaster
    new = build_forecaster(config, record, adjacency, old.factory, sample.map(torch.tensor))
    return carry_weights(
        old.forecaster.model.module,
        larger.model.module,
        new.model.module,
        places,
        foreign=config.model.foreign,
        totals=totals,
    )


def _with_one_more_sensor(old: LoadedRun) -> Forecaster:
    was, roads, sample = old.record, old.tables.adjacency, old.tables.sample.map(torch.tensor)
    again = np.array([*range(len(was.sensors)), 0])
    return build_forecaster(
        old.config.model_copy(update={"model": old.config.model.as_built()}),  # no cure has weights by sensor
        was.model_copy(update={"sensors": (*was.sensors, "")}),
        None if roads is None else roads_among(roads, again),
        old.factory,
        Batch(sample.readings[:, :, again], sample.time_of_day, sample.weekday, date=sample.date),
    )


def roads_among(adjacency: sparse.csr_array, places: np.ndarray) -> sparse.csr_array:
    """The graph of the sensors at these `places`. A place of -1 has no roads."""
    padded = sparse.csr_array(sparse.block_diag([adjacency, sparse.csr_array((1, 1), dtype=adjacency.dtype)]))
    return padded[places][:, places]


def carry_weights(
    old: nn.Module, larger: nn.Module, new: nn.Module, places: np.ndarray, *, foreign: bool, totals: bool
) -> dict[str, Tensor]:
    """The state of `new`, from that of `old`.

    `larger` is the old model built for one more sensor, which shows the axes that run over sensors.
    `places` holds each new sensor's place among the old, or -1. Such a newcomer begins as the average sensor.
    A built-in model's buffers by sensor are totals of readings, and start from nothing unless `totals`.
    Those of a `foreign` model, such as an adjacency, stay as they were built.
    """
    state, before, other = new.state_dict(), old.state_dict(), larger.state_dict()
    buffers = dict(new.named_buffers(remove_duplicate=False))
    for name, built in state.items():
        carried = before.get(name)
        if carried is not None and name in other:
            growth = np.subtract(other[name].shape, carried.shape)
            if growth.any() and name in buffers and (foreign or not totals):
                continue
            for axis in np.flatnonzero(growth).tolist():
                if carried.shape[axis] % growth[axis] == 0:
                    carried = _by_sensor(carried, axis, int(growth[axis]), places, name in buffers)
        if carried is None or carried.shape != built.shape:
            raise InputError(
                f"The model's {name} does not fit the new network, so its weights cannot be carried over. "
                "A run cannot gain or lose its graph, or grow from one sensor. Train it anew."
            )
        state[name] = carried.clone()
    return state


def carry_scale(old: SensorScale | None, places: np.ndarray) -> Tensor | None:
    """Its totals for the new network, in which a newcomer has none."""
    return None if old is None else _by_sensor(old.totals, 0, 1, places, is_total=True)


def _by_sensor(values: Tensor, axis: int, width: int, places: np.ndarray, is_total: bool) -> Tensor:
    """Along `axis`, each sensor has `width` entries side by side."""
    values = values.unflatten(axis, (-1, width))
    newcomer = values.float().mean(axis, keepdim=True).to(values.dtype) * (not is_total)
    chosen = torch.tensor(np.where(places < 0, values.shape[axis], places).clip(max=values.shape[axis]))
    return torch.cat([values, newcomer], axis).index_select(axis, chosen).flatten(axis, axis + 1)
