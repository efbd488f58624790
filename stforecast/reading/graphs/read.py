"""From a source of roads to one adjacency in the order of the data's sensors."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from stforecast.data import catalogue
from stforecast.data.options import GraphOptions
from stforecast.data.sensor_index import SensorIndex
from stforecast.errors import InputError, warn
from stforecast.io.file import FileOptions
from stforecast.io.table import Array, Table, as_pandas, from_frame
from stforecast.notes import NoteKind, Notes
from stforecast.reading.graphs.links import SHAPES, from_matrix, from_table
from stforecast.reading.graphs.locations import Locations, coordinate_columns, link_nearest, locate
from stforecast.reading.graphs.matching import match
from stforecast.reading.graphs.weights import weigh
from stforecast.reading.tables.contents import open_content
from stforecast.reading.tsl import is_tsl_dataset, tsl_name

DEFAULTS = GraphOptions()


@dataclass(frozen=True, eq=False)
class Graph:
    adjacency: sparse.csr_array  # float32 [sensor, sensor]; A[i, j] > 0 is a road from i to j
    notes: tuple[str, ...] = ()
    locations: Locations | None = None

    @property
    def edges(self) -> int:
        """Without self-loops."""
        return int(self.adjacency.count_nonzero() - np.count_nonzero(self.adjacency.diagonal()))


def graph_for(data: Any, graph: Any, sensors: Sequence[str], options: GraphOptions) -> Graph | None:
    """The graph that the user gave, or else the one that comes with the data."""
    return default_graph(data, sensors, options) if graph is None else read_graph(graph, sensors, options)


def read_graph(
    source: Any, sensors: Sequence[str], options: GraphOptions = DEFAULTS, *, unweighted: bool = False
) -> Graph:
    """Read a matrix, an edge list or coordinates from a path, an array, a sparse matrix or a DataFrame."""
    with _open_graph(source, sensors, options) as content:
        graph = _graph(content, sensors, options, unweighted)
    if not graph.edges and len(sensors) > 1:
        warn(f"{content.source}: it links no two of the data's sensors.")
    return graph


def read_locations(source: Any, sensors: Sequence[str], options: GraphOptions = DEFAULTS) -> Locations:
    with _open_graph(source, sensors, options) as content:
        if isinstance(content, Array) and content.values.shape == (len(sensors), 2):
            content = from_frame(pd.DataFrame(content.values, columns=["lat", "lon"]), content.source)
        if isinstance(content, Array) or not (columns := coordinate_columns(content)):
            raise InputError(f"{content.source}: no coordinates. Give a table of id, latitude and longitude.")
        return locate(content, columns, sensors, options)


def default_graph(data: Any, sensors: Sequence[str], options: GraphOptions = DEFAULTS) -> Graph | None:
    """The graph that comes with a catalogue entry or a tsl dataset."""
    if is_tsl_dataset(data):
        return _tsl_graph(data, sensors, options)
    entry = catalogue.entry_of(data)
    if entry is None or entry.graph is None:
        return None
    weighing_given = options.threshold is not None or options.kind != "auto" or options.column is not None
    path = catalogue.obtain(entry, entry.graph)
    graph = read_graph(path, sensors, options, unweighted=entry.unweighted and not weighing_given)
    if entry.locations is None:
        return graph
    try:
        locations = read_locations(catalogue.obtain(entry, entry.locations), sensors, options)
    except InputError as error:  # they only serve the map
        return replace(graph, notes=(*graph.notes, f"There are no coordinates for a map. {error}"))
    return replace(graph, locations=locations)


def _tsl_graph(dataset: Any, sensors: Sequence[str], options: GraphOptions) -> Graph | None:
    if dataset.similarity_score is None:
        return None
    try:  # its edge list is transposed, and its dense layout is not
        matrix = dataset.get_connectivity(threshold=options.least_weight, layout="dense")
    except NotImplementedError:  # a bare DatetimeDataset must name a similarity, and computes none
        return None
    if options.kind == "auto":
        options = options.model_copy(update={"kind": "weights"})
    return _graph(Array(tsl_name(dataset), np.asarray(matrix)), sensors, options)


@contextmanager
def _open_graph(source: Any, sensors: Sequence[str], options: GraphOptions) -> Iterator[Table | Array]:
    source = as_pandas(source)
    if isinstance(source, str | os.PathLike):
        path, file_options = Path(source).expanduser(), FileOptions(options.table, "--graph-table")
        with open_content(path, file_options, graph=True) as content:
            # Pairs of ids that are words look like a header.
            if isinstance(content, Array) or len(content.names) != 2 or not _headless(content, sensors):
                yield content
                return
        with open_content(path, file_options, headed="no", graph=True) as content:
            yield content
    elif isinstance(source, pd.DataFrame):
        yield from_frame(source, "the graph")
    else:
        try:
            values = source if sparse.issparse(source) else np.asarray(source, float)
        except (TypeError, ValueError):
            raise InputError(f"cannot read a graph from this {type(source).__name__}. {SHAPES}") from None
        yield Array("the graph", values)


def _headless(table: Table, sensors: Sequence[str]) -> bool:
    return table.headed and table.kind(0) != "number" and SensorIndex(sensors).count_named(table.names) > 0


def _graph(
    content: Table | Array, sensors: Sequence[str], options: GraphOptions, unweighted: bool = False
) -> Graph:
    if isinstance(content, Array):
        links = from_matrix(content.source, content.values, content.ids)
    elif columns := coordinate_columns(content):
        locations = locate(content, columns, sensors, options)
        matrix = link_nearest(locations.coordinates, options, content.notes)
        return Graph(matrix, content.notes.texts(), locations)
    else:
        links = from_table(content, sensors, options)
    if unweighted:
        links.entries.data[:], links.kind = 1, "weights"
        links.notes.add(
            NoteKind.GRAPH, "Gave every listed link the weight 1; --graph-threshold weighs them by distance."
        )
    complete = links.form != "edge list"
    places = match(links.source, links.ids, links.entries.shape[0], sensors, options, links.notes, complete)
    matrix = weigh(links, places, len(sensors), options)
    return Graph(matrix, Notes([*content.notes, *links.notes]).texts())
