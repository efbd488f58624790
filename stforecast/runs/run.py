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

from stforecast.data.batch import Batch
from stforecast.data.health.limits import blank_impossible
from stforecast.data.read import read_series
from stforecast.data.series import Series
from stforecast.data.windows import Windows, require_targets, split_series
from stforecast.diagnosis import Diagnosis, probe
from stforecast.errors import InputError, InputWarning
from stforecast.evaluation.metrics import require_finite
from stforecast.host import left_as_found
from stforecast.models.factories import Factory
from stforecast.models.randomness import seeded
from stforecast.runs.building import build_forecaster
from stforecast.runs.folder import TABLES, WEIGHTS, RunFolder
from stforecast.runs.matching import read_like
from stforecast.runs.outputs import check_output
from stforecast.runs.probing import probe_arguments, recovered_targets
from stforecast.runs.problem import series_hash
from stforecast.runs.recent import read_recent
from stforecast.runs.scoring import forecast, score_beside_baselines
from stforecast.runs.tables import Tables
from stforecast.runs.weights import load_weights


class Run:
    """A trained model with all that it needs to forecast. `stforecast.train` and `load` return one."""

    @left_as_found()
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
        arrays = folder.tables
        with folder.reading(TABLES):
            self._tables = tables = Tables.from_arrays(arrays, record, config.protocol)
        self._sample = tables.sample.map(torch.tensor)
        factory = model if config.model.foreign else None
        self._forecaster = build_forecaster(config, record, tables.adjacency, factory, self._sample)
        self._forecaster.calibrate(tables.half_width)
        load_weights(self.model, folder.read(WEIGHTS, load), folder.path / WEIGHTS)
        # The columns of a forecast that never change: by step, then by sensor.
        self._steps = np.arange(config.protocol.horizon).repeat(len(record.sensors))
        self._ids = pd.Series(record.sensors * config.protocol.horizon).array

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
        return self._forecaster.model.module

    def __repr__(self) -> str:
        protocol = self._config.protocol
        return (
            f"Run({str(self.path)!r}, model={self._config.model.name}, sensor={len(self.sensors)}, "
            f"window={protocol.window}, horizon={protocol.horizon})"
        )

    def predict(self, recent: Any, *, status: bool = False, at: Any = None, **options: Any) -> pd.DataFrame:
        """Forecast the steps after the last row of `recent`, a DataFrame or a path.

        Returns the columns timestamp, sensor, step, forecast, lower and upper, in the data's units.
        `status` adds each sensor's: ok, late, silent, suspect or untrained. `at` is the time of the last
        reading to use.
        `options` are the reading options, such as `start=`; they default to those of training.
        """
        latest = read_recent(recent, self._record, self._config, options, at)
        series, window, horizon = latest.series, self._config.protocol.window, self._config.protocol.horizon
        series = replace(series, values=series.values[-window:], index=series.index[-window:])
        predicted = forecast(self._forecaster, Batch.of(series.values[None], series.calendar()[None]))
        require_finite(predicted.median)
        columns = {
            "timestamp": series.timestamps(horizon).take(self._steps + window),
            "sensor": self._ids.copy(),
            "step": self._steps + 1,
            "forecast": predicted.median.ravel(),
            "lower": predicted.lower.ravel(),
            "upper": predicted.upper.ravel(),
        }
        if status:
            columns["status"] = np.tile(latest.status, horizon)
        return pd.DataFrame(columns, copy=False)

    def evaluate(self, data: Any = None, *, whole: bool = False, **options: Any) -> dict[str, Any]:
        """Score the test split of `data` or, if `whole`, all of its windows, beside both baselines.

        Without `data`, the training data is read again. If it is gone or has changed, the stored scores
        are returned with a warning. The result is shaped as `metrics`, without `val`.
        """
        record, protocol = self._record, self._config.protocol
        if data is not None:
            series = read_like(data, record, self._config.data, options)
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
        with seeded(self._config.train.seed, self._config.model.foreign):
            windows = Windows(series, window, horizon)
            tested = score_beside_baselines(
                self._forecaster.eval(), series, windows, parts["test"], self._tables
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
        if series_hash(series) != source.hash:
            return None
        limits = self._record.limits if self._config.data.screen else None
        return blank_impossible(series, limits)[0] if limits else series

    def probe(
        self,
        layers: Sequence[str] | None = None,
        exact: bool = False,
        *,
        lengths: Sequence[int] | None = None,
        effort: float = 1.0,
    ) -> Diagnosis:
        """`stforecast.probe` of the model, on validation windows that the run keeps."""
        sample, record = self._tables.sample, self._record
        if (targets := sample.targets) is None:
            targets = recovered_targets(self._own_series(), sample, record, self._config.protocol)
        known = probe_arguments(self._forecaster, self._tables, record, targets)
        return probe(self.model, **known, layers=layers, exact=exact, lengths=lengths, effort=effort)

    @left_as_found()
    def export(self, out: str | Path) -> None:
        """Write an ONNX file that takes raw readings and their calendar, and returns real units."""
        from stforecast.runs.export import export_onnx

        check_output(Path(out), runs=[self.path])
        export_onnx(self._forecaster, self._record, self._sample, Path(out))
