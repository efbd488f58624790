"""The arrays that a run keeps beside its weights: the schema of `tables.safetensors`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from stforecast.config import ProtocolConfig
from stforecast.data.batch import Batch
from stforecast.data.scaling import slots_per_day
from stforecast.evaluation.baselines import HistoricalAverage
from stforecast.faults.flat_runs import HOURS_IN_WEEK, FlatRule
from stforecast.faults.screen import Screen
from stforecast.runs.store.record import Record

HALF_WIDTH = "odds.half_width"  # in place of a calibration, in some older runs
QUANTILE_HEAD = "odds.spread."  # how the names of its weights begin
OPTIONAL = ("targets", "date", "history", "known")  # fields of the sample


@dataclass(frozen=True, eq=False)
class Tables:
    historical_averages: Sequence[HistoricalAverage]  # of each target
    congested_below: np.ndarray  # [target, sensor]
    odds: Mapping[str, np.ndarray]  # the state of `Forecaster.odds`
    sample: Batch[np.ndarray]  # a few validation windows
    adjacency: sparse.csr_array | None
    coordinates: np.ndarray | None
    zero_evidence: np.ndarray | None  # see `FlatRule`
    sensor_scale: np.ndarray | None = None  # the totals of a model's `outer_scale`

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            "historical_average": np.concatenate([each.table for each in self.historical_averages], -1),
            "congested_below": self.congested_below.ravel(),
            **{f"odds.{name}": values for name, values in self.odds.items()},
            **{
                f"sample.{name}": each
                for name in OPTIONAL
                if (each := getattr(self.sample, name)) is not None
            },
            "sample.readings": self.sample.readings,
            "sample.calendar": np.stack([self.sample.time_of_day, self.sample.weekday], -1),
        }
        if self.adjacency is not None:
            edges = self.adjacency.tocoo()
            arrays |= {"graph.from": edges.row, "graph.to": edges.col, "graph.weight": edges.data}
        optional = {
            "coordinates": self.coordinates,
            "zero_evidence": self.zero_evidence,
            "sensor_scale": self.sensor_scale,
        }
        return arrays | {name: each for name, each in optional.items() if each is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], record: Record, protocol: ProtocolConfig) -> Self:
        sensors, channels = len(record.sensors), len(record.channels)
        shapes: dict[str, tuple[int, ...]] = {
            "congested_below": (record.targets * sensors,),
            "historical_average": (2, slots_per_day(record.freq), record.targets * sensors),
            "sample.readings": (protocol.window, sensors, channels),
            "sample.calendar": (protocol.window, 2),
        }
        if "zero_evidence" in arrays:
            shapes["zero_evidence"] = sensors, record.targets, HOURS_IN_WEEK
        for name, shape in shapes.items():
            if arrays[name].shape[-len(shape) :] != shape:
                raise ValueError(f"its {name} does not fit run.json and config.yaml")
        odds = {name.removeprefix("odds."): each for name, each in arrays.items() if name.startswith("odds.")}
        optional = {name: arrays.get(f"sample.{name}") for name in OPTIONAL}
        averages = np.split(arrays["historical_average"], record.targets, -1)
        return cls(
            [HistoricalAverage(each, record.context.weekend) for each in averages],
            arrays["congested_below"].reshape(record.targets, sensors),
            odds,
            Batch.of(arrays["sample.readings"], arrays["sample.calendar"], **optional),
            None if record.graph is None else stored_adjacency(arrays, sensors),
            arrays.get("coordinates"),
            arrays.get("zero_evidence"),
            arrays.get("sensor_scale"),
        )

    def screen(self, record: Record) -> Screen:
        return Screen(record.limits, FlatRule(record.stuck_steps, self.zero_evidence))


def borrows_quantiles(names: Iterable[str]) -> bool:
    """By the `names` of a run's tables."""
    return any(name == HALF_WIDTH or name.startswith(QUANTILE_HEAD) for name in names)


def details_prefix(target: int) -> str:
    """Of a target's arrays in `details.safetensors`."""
    return f"target{target}." if target else ""


def stored_adjacency(arrays: Mapping[str, np.ndarray], sensors: int) -> sparse.csr_array:
    edges = arrays["graph.weight"], (arrays["graph.from"], arrays["graph.to"])
    return sparse.csr_array(edges, shape=(sensors, sensors))
