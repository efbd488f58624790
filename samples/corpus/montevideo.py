"""Boardings an hour at bus stops in Montevideo, October 2020."""

import json
from pathlib import Path

import pandas as pd

from samples.corpus.tables import write_table
from samples.source import Sample, Source

SOURCE = Source("benedekrozemberczki/pytorch_geometric_temporal", "adefe44265ad8faf239fd6cf3b59b95ca3ee60aa")
COUNTS, EDGES = "corpus/montevideo-bus.parquet", "corpus/montevideo-bus.edges.csv"


def make(folder: Path) -> None:
    graph = json.loads(SOURCE.file("dataset/montevideo_bus.json").read_bytes())
    counts = pd.DataFrame({stop["bus_stop"]: stop["y"] for stop in graph["nodes"]})
    counts.index = pd.date_range("2020-10-01", periods=len(counts), freq="h")
    write_table(counts, "1h", folder / COUNTS)
    edges = pd.DataFrame(graph["links"])[["source", "target", "weight"]]
    edges.to_csv(folder / EDGES, header=["from", "to", "distance"], index=False)


MONTEVIDEO = Sample((COUNTS, EDGES), make)
