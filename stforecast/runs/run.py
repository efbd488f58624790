"""A finished run, opened."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load
from torch import nn

from stforecast.data.read import read_series
from stforecast.data.scaling import slots_per_day
from stforecast.data.series import Series
from stforecast.data.windows import Windows, require_targets, split_series
from stforecast.diagnosis import Diagnosis, probe
from stforecast.errors import InputError, InputWarning
from stforecast.evaluation.baselines import HistoricalAverage
from stforecast.evaluation.intervals import Intervals
from stforecast.evaluation.metrics import require_finite
from stforecast.runs.folder import TABLES, WEIGHTS, RunFolder
from stforecast.runs.matching import read_like
from stforecast.runs.problem import series_hash
from stforecast.runs.scoring import forecast, score_beside_baselines
from stforecast.training.foreign import Factory
from stforecast.training.models import build_forecaster
from stforecast.training.seeding import seeded
from stforecast.training.weights import load_weights


class Run:
    """A trained model with all that it needs to forecast. `stforecast.train` and `load` return one."""

    def __init__(self, path: str | Path, model: str | Factory | None = None) -> None:
        self._folder = folder = RunFolder.open(path)
        self._record, self._config = record, config = folder.record, folder.config
        if config.model.foreign and model is None:
            raise InputError(
                f"{path}: it was trained with the model {config.model.name}, and a run never imports code by "
                "itself. If you trust that code, name it again with --model (in Python, model=)."
            )
        if not config.model.foreign and model not in (None, config.model.name):
            raise InputError(f"{path}: its model is the built-in {config.model.name}. Leave out --model.")
        self._check_tables()
        tables = folder.tables
        self._intervals = Intervals(tuple(tables["half_width"]), record.non_negative)
        self._sample = torch.tensor(tables["sample.readings"]), torch.tensor(tables["sample.calendar"])
        with seeded(config.train.seed):
            factory = model if config.model.foreign else None
            self._forecaster = build_forecaster(
                config, record, folder.adjacency, factory, self._sample
            ).eval()
        load_weights(self.model, folder.read(WEIGHTS, load), folder.path / WEIGHTS)
        # The columns of a forecast that never change: by step, then by sensor.
        self._steps = np.arange(config.protocol.horizon).repeat(len(record.sensors))
        self._ids = pd.Series(record.sensors * config.protocol.horizon).array

    def _check_tables(self) -> None:
        record, protocol = self._record, self._config.protocol
        sensors, channels = len(record.sensors), len(record.channels)
        shapes = {
            "half_width": (protocol.horizon,),
            "congested_below": (sensors,),
            "historical_average": (2, slots_per_day(record.freq), sensors),
            "sample.readings": (protocol.window, sensors, channels),
            "sample.calendar": (protocol.window, 2),
        }
        tables = self._folder.tables
        with self._folder.reading(TABLES):
            for name, shape in shapes.items():
                if (
                    tables[name].shape[-len(shape) :] != shape
                    or not len(record.mean) == len(record.std) == channels
                ):
                    raise ValueError(f"its {name} does not fit run.json and config.yaml")

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self._folder.metrics

    @property
    def sensors(self) -> tuple[str, ...]:
        return self._record.sensors

    @property
    def model(self) -> nn.Module:
        """The trained module, which works in scaled units."""
        return self._forecaster.model

    def __repr__(self) -> str:
        protocol = self._config.protocol
        return (
            f"Run({str(self.path)!r}, model={self._config.model.name}, sensor={len(self.sensors)}, "
            f"window={protocol.window}, horizon={protocol.horizon})"
        )

    def predict(self, recent: Any, **options: Any) -> pd.DataFrame:
        """Forecast the steps after the last row of `recent`, a DataFrame or a path.

        Returns the columns timestamp, sensor, step, forecast, lower and upper, in the data's units.
        `options` are the reading options, such as `start=`; they default to those of training.
        """
        series = read_like(recent, self._record, self._config.data, options)
        window, horizon = self._config.protocol.window, self._config.protocol.horizon
        if len(series.index) < window:
            raise InputError(
                f"{series.source}: it spans {len(series.index)} rows, and the run reads the last {window}. "
                "Give at least that many; a reading that is missing may be left empty."
            )
        series = replace(series, values=series.values[-window:], index=series.index[-window:])
        if np.isnan(series.values[..., 0]).all():
            message = f"{series.source}: its last {window} rows are empty, so the forecast rests on the time."
            warnings.warn(message, InputWarning, stacklevel=2)
        (predicted,) = forecast(self._forecaster, series.values[None], series.calendar()[None])
        require_finite(predicted)
        lower, upper = self._intervals.bounds(predicted)
        columns = {
            "timestamp": series.timestamps(horizon).take(self._steps + window),
            "sensor": self._ids.copy(),
            "step": self._steps + 1,
            "forecast": predicted.ravel(),
            "lower": lower.ravel(),
            "upper": upper.ravel(),
        }
        return pd.DataFrame(columns, copy=False)

    def evaluate(self, data: Any = None, *, whole: bool = False, **options: Any) -> dict[str, Any]:
        """Score the test split of `data` or, if `whole`, all of its windows, beside both baselines.

        Without `data`, the training data is read again. If it is gone or has changed, the stored scores
        are returned with a warning. The result is shaped as `metrics`, without `val`.
        """
        record, protocol, tables = self._record, self._config.protocol, self._folder.tables
        if data is not None:
            series = read_like(data, record, self._config.data, options)
            for note in series.notes:
                warnings.warn(note, InputWarning, stacklevel=2)
        elif whole or options:
            raise InputError("--whole and the reading options apply to DATA. Name the data too.")
        elif (own := self._own_series()) is not None:
            series = own
        else:
            message = (
                f"{record.data.name} is not at hand as it was, so these are the scores stored in the run."
            )
            warnings.warn(message, InputWarning, stacklevel=2)
            return {key: value for key, value in self.metrics.items() if key != "val"}

        window, horizon = protocol.window, protocol.horizon
        if not whole:
            parts = split_series(series, window, horizon, record.fractions, protocol.purge, ("test",)).parts()
        elif len(series.index) < window + horizon:
            raise InputError(
                f"{series.source}: it has {len(series.index)} rows, and one window with its horizon needs "
                f"{window + horizon}. Give more rows."
            )
        else:
            parts = {"test": range(len(series.index) - window - horizon + 1)}
            require_targets(series, parts["test"], window, horizon, "test")
        with seeded(self._config.train.seed):
            tested = score_beside_baselines(
                self._forecaster,
                series,
                Windows(series, window, horizon),
                parts["test"],
                HistoricalAverage(tables["historical_average"]),
                self._intervals,
                tables["congested_below"],
            )
        described = self.metrics["protocol"] | {
            "windows": {name: len(starts) for name, starts in parts.items()}
        }
        return {"format": self.metrics["format"], "protocol": described, **tested.metrics}

    def _own_series(self) -> Series | None:
        """Only from a file that is here: opening a run must not start a download."""
        source = self._record.data
        if source.location is None or not Path(source.location).exists():
            return None
        try:
            series = read_series(source.location, self._config.data)
        except InputError:
            return None
        return series if series_hash(series) == source.hash else None

    def probe(
        self,
        layers: Sequence[str] | None = None,
        exact: bool = False,
        *,
        lengths: Sequence[int] | None = None,
    ) -> Diagnosis:
        """`stforecast.probe` of the model, on validation windows that the run keeps."""
        return probe(self.model, self._forecaster.features(*self._sample), 1, layers, exact, lengths=lengths)

    def export(self, out: str | Path) -> None:
        """Write an ONNX file that takes raw readings and their calendar, and returns real units."""
        from stforecast.runs.export import export_onnx

        export_onnx(self._forecaster, self._intervals, self._record, self._sample, Path(out))
