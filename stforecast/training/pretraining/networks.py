"""One network for pretraining: read and screened as in `train`, or simulated."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stforecast.data.series import Series
from stforecast.data.simulation.demand import holidays_among
from stforecast.data.simulation.detectors import SIMULATORS
from stforecast.data.week import WEEKEND, day_number
from stforecast.errors import InputError, warn
from stforecast.faults.screen import Screen
from stforecast.models.pretrained.almanac import SPAN
from stforecast.models.pretrained.limits import check_covered
from stforecast.reading.graphs.read import graph_for
from stforecast.reading.holidays import find_holidays, weekend_of
from stforecast.reading.read import read_series
from stforecast.training.pretraining.recipe import CHAIN, MEASURES, NetworkSource


class CorpusNetwork(NamedTuple):
    series: Series  # its first channel is used
    roads: sparse.csr_array | None
    holidays: list[int]  # in days since 1970
    weekend: tuple[int, ...]
    is_speed: bool
    share: float


def read_networks(source: NetworkSource) -> Iterator[CorpusNetwork]:
    """One for each target of the file."""
    series = read_series(source.data, source.read)
    check_covered(series.source, series.freq)
    screen = Screen.fit(series)
    if source.read.screen:
        series = screen.apply(series).series
    for note in series.notes:
        warn(f"{series.source}: {note}")
    values = np.array(series.values[..., : series.targets])
    if series.flat is not None:  # a frozen detector teaches nothing
        values[series.flat.rows, series.flat.sensors, series.flat.channels] = np.nan
    if source.counted < 1:
        vehicles = np.nan_to_num(values).round().clip(min=0).astype(np.int64)
        values = 0 * values + np.random.default_rng(0).binomial(vehicles, source.counted).astype(np.float32)

    holidays: list[int] = []
    weekend: tuple[int, ...] = WEEKEND
    if source.holidays is not None:
        first, last = series.index[0].date(), series.index[-1].date()
        by_name = find_holidays(source.holidays, first, last, source.read)
        holidays = [day_number(day) for days in by_name.values() for day in days]
        weekend = weekend_of(source.holidays, last)
    roads = _roads(source, series)
    for target in range(series.targets):
        readings = values[..., target : target + 1]
        if np.count_nonzero(~np.isnan(readings).all(1)) < 2 * SPAN or np.nanstd(readings) == 0:
            raise InputError(
                f"{series.source}: it has under {2 * SPAN} steps with readings, or they never change. "
                "Leave it out."
            )
        own = Series(readings, series.index, series.sensors, series.freq, source=series.source)
        yield CorpusNetwork(
            own, roads, holidays, weekend, screen.limits[target].speed, source.share / series.targets
        )


def _roads(source: NetworkSource, series: Series) -> sparse.csr_array | None:
    if source.graph == CHAIN:
        return sparse.csr_array(sparse.eye_array(len(series.sensors), k=1))
    graph = graph_for(source.data, source.graph, series.sensors, source.read_graph)
    return None if graph is None else graph.adjacency


def simulated_network(source: NetworkSource, number: int) -> CorpusNetwork:
    """One of the `source.simulations`. Each measure has networks of its own."""
    assert source.simulate is not None
    seed = len(MEASURES) * number + MEASURES.index(source.measure)
    network = SIMULATORS[source.simulate](seed, minutes=source.minutes[number % len(source.minutes)])
    if source.measure not in network.tables:
        raise InputError(
            f"Simulated {source.simulate} have no {source.measure}. Choose from {', '.join(network.tables)}."
        )
    table = network.tables[source.measure]
    freq = table.index[1] - table.index[0]
    name = f"simulated {source.simulate} {seed}"
    series = Series(table.to_numpy()[..., None], table.index, tuple(table.columns), freq, source=name)
    holidays = np.unique(series.dates()[holidays_among(table.index)]).astype(int).tolist()
    told = holidays if number % 3 else []  # users often name no holidays
    share = source.share / source.simulations
    return CorpusNetwork(series, network.roads, told, WEEKEND, source.measure == "speed", share)
