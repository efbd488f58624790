"""An array of [time, sensor] or [time, sensor, channel]."""

import numpy as np

from stforecast.data.tables.readings import Readings, Request, check_ids
from stforecast.data.tables.value_columns import pick_channels
from stforecast.errors import InputError
from stforecast.io.limits import check_shape
from stforecast.io.table import Array


def from_array(array: Array, request: Request) -> Readings:
    source, values, first = array.source, array.values, array.first
    if not isinstance(values, np.ndarray) or not 1 <= values.ndim <= 3 or not values.size:
        raise InputError(
            f"{source}: it holds {'a sparse matrix' if hasattr(values, 'nnz') else 'an array'} of "
            f"shape {values.shape}. Readings are an array of [time, sensor] or [time, sensor, channel]."
        )
    if request.options.known_columns and request.run_freq is None:
        raise InputError(f"{source}: an array has no columns for --known-columns. Give a table to --known.")
    values = values.reshape(*values.shape, *[1] * (3 - values.ndim))
    steps, count, depth = values.shape
    picked, channels, targets = pick_channels(source, [str(i) for i in range(depth)], request)
    check_shape(source, steps, count, len(picked))
    sensors = array.ids or [str(i) for i in range(count)]
    check_ids(source, sensors, count)
    chosen = np.empty((steps, count, len(picked)), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for channel, place in enumerate(picked):
            chosen[:, :, channel] = np.nan if place is None else values[:, :, place]
    request.notes.extend(array.notes)
    return Readings(
        source,
        chosen,
        sensors,
        channels,
        lambda row: f"{source}, row {first + row + 1}",
        array.stamps,
        targets=targets,
    )
