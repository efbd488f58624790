"""The arrays that a run keeps beside its weights: the schema of `tables.safetensors`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from stforecast.config import ProtocolConfig
from stforecast.data.batch import Batch
from stforecast.data.scaling import slots_per_day
from stforecast.evaluation.baselines import HistoricalAverage
from stforecast.runs.record import Record


@dataclass(frozen=True, eq=False)
class Tables:
    historical_average: HistoricalAverage
    congested_below: np.ndarray  # [sensor]
    half_width: np.ndarray  # [step], of the intervals
    sample: Batch[np.ndarray]  # a few validation windows
    adjacency: sparse.csr_array | None
    coordinates: np.ndarray | None

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            "historical_average": self.historical_average.table,
            "congested_below": self.congested_below,
            "half_width": self.half_width,
            "sample.readings": self.sample.readings,
            "sample.calendar": np.stack([self.sample.time_of_day, self.sample.weekday], -1),
        }
        if self.sample.targets is not None:
            arrays["sample.targets"] = self.sample.targets
        if self.adjacency is not None:
            edges = self.adjacency.tocoo()
            arrays |= {"graph.from": edges.row, "graph.to": edges.col, "graph.weight": edges.data}
        return arrays if self.coordinates is None else arrays | {"coordinates": self.coordinates}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], record: Record, protocol: ProtocolConfig) -> Self:
        sensors, channels = len(record.sensors), len(record.channels)
        shapes = {
            "half_width": (protocol.horizon,),
            "congested_below": (sensors,),
            "historical_average": (2, slots_per_day(record.freq), sensors),
            "sample.readings": (protocol.window, sensors, channels),
            "sample.calendar": (protocol.window, 2),
        }
        for name, shape in shapes.items():
            if arrays[name].shape[-len(shape) :] != shape:
                raise ValueError(f"its {name} does not fit run.json and config.yaml")
        return cls(
            HistoricalAverage(arrays["historical_average"]),
            arrays["congested_below"],
            arrays["half_width"],
            Batch.of(arrays["sample.readings"], arrays["sample.calendar"], arrays.get("sample.targets")),
            None if record.graph is None else stored_adjacency(arrays, sensors),
            arrays.get("coordinates"),
        )


def stored_adjacency(arrays: Mapping[str, np.ndarray], sensors: int) -> sparse.csr_array:
    edges = arrays["graph.weight"], (arrays["graph.from"], arrays["graph.to"])
    return sparse.csr_array(edges, shape=(sensors, sensors))
