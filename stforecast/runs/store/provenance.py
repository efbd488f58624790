"""What a run records of where it came from: hashes of its inputs, their places, and versions."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from stforecast.runs.store.record import Source
from stforecast.version import __version__

LIBRARIES = ("torch", "pytorch-lightning", "torch-geometric", "numpy", "pandas")


@cache
def versions() -> dict[str, str]:
    return {
        "stforecast": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in LIBRARIES},
    }


def graph_source(graph: Any, adjacency: sparse.csr_array, notes: tuple[str, ...]) -> Source:
    edges = adjacency.sorted_indices().tocoo()
    digest = hashlib.sha256(np.stack([edges.row, edges.col, edges.data], dtype=np.float64).tobytes())
    name = str(graph) if isinstance(graph, str | Path) else "the data's own" if graph is None else "in memory"
    return Source(name=name, location=location(graph), hash=digest.hexdigest(), notes=notes)


def location(source: Any) -> str | None:
    if not isinstance(source, str | Path):
        return None
    return str(Path(source).resolve()) if Path(source).exists() else str(source)


def known_hash(values: np.ndarray) -> str:
    return hashlib.sha256(np.nan_to_num(values, nan=np.inf).tobytes()).hexdigest()
