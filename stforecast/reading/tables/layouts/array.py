"""An array of [time, sensor] or [time, sensor, channel]."""

import numpy as np

from stforecast.data.series import ReadAs
from stforecast.errors import InputError
from stforecast.io.limits import check_shape
from stforecast.io.place import Place
from stforecast.io.table import Array
from stforecast.notes import Notes
from stforecast.reading.tables.given import Given
from stforecast.reading.tables.readings import Readings, check_ids
from stforecast.reading.tables.value_columns import pick_channels


def from_array(array: Array, given: Given, notes: Notes) -> Readings:
    source, values, first = array.source, array.values, array.first
    if not isinstance(values, np.ndarray) or not 1 <= values.ndim <= 3 or not values.size:
        raise InputError(
            f"{source}: it holds {'a sparse matrix' if hasattr(values, 'nnz') else 'an array'} of "
            f"shape {values.shape}. Readings are an array of [time, sensor] or [time, sensor, channel]."
        )
    if given.options.known_columns and given.run is None:
        raise InputError(f"{source}: an array has no columns for --known-columns. Give a table to --known.")
    values = values.reshape(*values.shape, *[1] * (3 - values.ndim))
    if given.options.transpose and array.values.ndim > 1:
        values = values.swapaxes(0, 1)
    steps, count, depth = values.shape
    picked, channels, targets = pick_channels(source, [str(i) for i in range(depth)], given, notes)
    check_shape(source, steps, count, len(picked))
    sensors = array.ids or [str(i) for i in range(count)]
    check_ids(source, sensors, count)
    chosen = np.empty((steps, count, len(picked)), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for channel, place in enumerate(picked):
            chosen[:, :, channel] = np.nan if place is None else values[:, :, place]
    notes.extend(array.notes)
    axes = "sensor, time" if given.options.transpose else "time, sensor"
    return Readings(
        source,
        chosen,
        sensors,
        channels,
        lambda row: Place(source, first + row + 1),
        array.stamps,
        targets=targets,
        read_as=ReadAs(f"an array of [{axes}{', channel' if depth > 1 else ''}]"),
    )
