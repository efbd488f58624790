"""What a run is trained on: the series, its graph and its split, checked before anything is written."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from stforecast.config import Config
from stforecast.data.batch import Batch
from stforecast.data.fingerprint import series_hash
from stforecast.data.series import Series
from stforecast.data.split import Split, require_targets, split_series
from stforecast.data.windows import Windows, row_chunks
from stforecast.errors import warn
from stforecast.faults.screen import Screen
from stforecast.faults.training import screen_training, untrained_note
from stforecast.models.lookup import check_size, find_model
from stforecast.models.pretrained.limits import check_covered
from stforecast.reading.graphs.read import graph_for, read_locations
from stforecast.reading.read import read_series
from stforecast.runs.fit.description import record_of, starting_weights
from stforecast.runs.fit.transfer import Carried
from stforecast.runs.store.provenance import graph_source, location
from stforecast.runs.store.record import Record, Source
from stforecast.runs.use.context import fit_context, weekend_in, windows_of

SAMPLE_CELLS = 20_000  # of window by sensor, in the windows that a run keeps
MOST_SAMPLES = 32


@dataclass(frozen=True, eq=False)
class Problem:
    config: Config
    record: Record
    series: Series
    split: Split
    adjacency: sparse.csr_array | None
    coordinates: np.ndarray | None
    known: np.ndarray | None  # [time, sensor or 1, feature]
    screen: Screen
    carried: Carried | None = None  # of an update

    @property
    def steps_before(self) -> int:
        """Of training, in the runs that this one is an update of."""
        return 0 if self.carried is None else self.carried.steps

    def windows(self) -> Windows:
        return windows_of(self.series, self.record, self.config, self.known)

    def sample(self) -> Batch[np.ndarray]:
        """Validation windows, evenly spread, for the probe and for checks."""
        cells, val = self.config.protocol.window * len(self.record.sensors), self.split.val
        count = min(max(SAMPLE_CELLS // cells, 1), MOST_SAMPLES)
        return self.windows().spread_over(val, count)

    def training_rows(self) -> Iterator[Batch[np.ndarray]]:
        """In stretches, each as one long window. What a carried model has already counted is blank."""
        seen = self.split.training_rows
        values, calendar, dates = (
            self.series.values[seen],
            self.series.calendar()[seen],
            self.series.dates()[seen],
        )
        for rows in row_chunks(values):
            readings = values[rows]
            if self.carried is not None:
                counted = np.arange(rows.start, rows.stop)[:, None] < self.carried.counted
                readings = np.where(
                    (counted & ~self.carried.newcomers)[..., None], np.float32("nan"), readings
                )
            yield Batch.of(readings[None], calendar[None, rows], date=dates[None, rows])


def read(data: Any, config: Config, resumed: bool = False) -> Series:
    if isinstance(data, Series):
        return data
    return read_series(data, config.data, unit=config.context.unit, accepted=resumed)


def prepare(
    data: Any, graph: Any, coordinates: Any, config: Config, known: Any = None, series: Series | None = None
) -> Problem:
    """A `series` stands for `data` as already read."""
    series = series or read(data, config)
    protocol = config.protocol
    check_size(config.model.name, len(series.sensors))
    if find_model(config.model.name).is_pretrained:
        check_covered(series.source, series.freq, protocol.horizon)
    fractions = protocol.fractions(series.split)
    split = split_series(series, protocol.window, protocol.horizon, fractions, protocol.purge)
    roads = graph_for(data, graph, series.sensors, config.graph)
    located = None if roads is None else roads.locations
    if coordinates is not None:
        located = read_locations(coordinates, series.sensors, config.graph)
    points, names = located or (None, None)
    content = series_hash(series)  # as read, so that the file can be known again
    screen = Screen.fit(series, split.training_rows)
    weekend = weekend_in(series, split.training_rows, config)
    series, health = screen_training(series, split.training_rows, screen, config.data.screen, weekend)
    if health["untrained"]:
        note = untrained_note(health["untrained"], "sensor", series.index[split.training_rows][-1])
        series = replace(series, notes=(*series.notes, note))
    for name, starts in split.parts().items():  # screening may have emptied one
        require_targets(series, starts, protocol.window, protocol.horizon, name)
    for note in (*series.notes, *(roads.notes if roads else ())):
        warn(note)

    known = config.context.known if known is None else known
    context, known_values = fit_context(series, split.training_rows, data, known, config)
    record = record_of(
        series,
        split.training_rows,
        config,
        context,
        health,
        data=Source(name=series.source, location=location(data), hash=content, notes=series.notes),
        graph=None if roads is None else graph_source(graph, roads.adjacency, roads.notes),
        coordinates=location(coordinates),
        names=names,
        fractions=fractions,
        pretrained=starting_weights(config),
    )
    adjacency = None if roads is None else roads.adjacency
    return Problem(config, record, series, split, adjacency, points, known_values, screen)
