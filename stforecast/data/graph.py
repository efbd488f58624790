"""From a source of roads to one adjacency in the order of the data's sensors."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from stforecast.data.options import GraphOptions
from stforecast.errors import InputError

DEFAULTS = GraphOptions()


@dataclass(frozen=True, eq=False)
class Graph:
    adjacency: sparse.csr_array  # float32 [sensor, sensor]; A[i, j] > 0 is a road from i to j
    notes: tuple[str, ...] = ()


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {"_reconstruct": np.empty(0).__reduce__()[0], "ndarray": np.ndarray, "dtype": np.dtype}
        if not module.startswith("numpy") or name not in allowed:
            raise InputError(f"the pickle asks for {module}.{name}, which could run code. Save it as CSV.")
        return allowed[name]


def read_graph(source: Any, sensors: Sequence[str], options: GraphOptions = DEFAULTS) -> Graph:
    if not isinstance(source, str | Path):
        return Graph(sparse.csr_array(source, dtype=np.float32))
    with Path(source).open("rb") as file:
        ids, _, matrix = _ArraysOnly(file, encoding="latin1").load()
    place = {str(sensor): i for i, sensor in enumerate(ids)}
    if options.match == "id":
        if not set(sensors) <= set(place):
            raise InputError(f"{source}: its ids differ from the data's. Try --graph-match position.")
        order = [place[sensor] for sensor in sensors]
        matrix = matrix[np.ix_(order, order)]
    return Graph(sparse.csr_array(matrix, dtype=np.float32))


def default_graph(source: Any, sensors: Sequence[str]) -> Graph | None:
    return None
