"""A finished run, opened."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load
from torch import nn

from stforecast.data.batch import Batch
from stforecast.data.options import ReadOptions
from stforecast.data.series import Series
from stforecast.data.split import require_targets, split_series
from stforecast.diagnosis import Diagnosis
from stforecast.errors import InputError, warn
from stforecast.evaluation.drift import find_drift
from stforecast.host import left_as_found
from stforecast.models.factories import Factory
from stforecast.models.randomness import seeded
from stforecast.reading.read import read_series
from stforecast.runs.building import build_forecaster, restore_odds
from stforecast.runs.context import known_hash, known_like, warn_of_gaps, windows_of
from stforecast.runs.folder import TABLES, WEIGHTS, RunFolder
from stforecast.runs.matching import find_sensors, match
from stforecast.runs.migrations import with_stored_ids
from stforecast.runs.outputs import check_output
from stforecast.runs.predicting import Predictor, Questions
from stforecast.runs.probing import probe_run
from stforecast.runs.problem import series_hash
from stforecast.runs.recent import read_recent, rows_screened
from stforecast.runs.scoring import by_target, score_beside_baselines, target_sections
from stforecast.runs.tables import Tables
from stforecast.runs.weights import load_weights

if TYPE_CHECKING:
    from stforecast.runs.export import Signature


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
        self._screen = tables.screen(record)
        self._sample = tables.sample.map(torch.tensor)
        self._factory = factory = model if config.model.foreign else None
        self._forecaster = build_forecaster(config, record, tables.adjacency, factory, self._sample)
        with folder.reading(TABLES):
            restore_odds(self._forecaster, config, tables.odds)
        load_weights(self.model, folder.read(WEIGHTS, load), folder.path / WEIGHTS)
        self._predictor = Predictor(self._forecaster, record, config)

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

    def predict(
        self,
        recent: Any,
        *,
        quantiles: Sequence[float] | None = None,
        below: float | None = None,
        above: float | None = None,
        status: bool = False,
        known: Any = None,
        at: Any = None,
        sensor: Any = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Forecast the steps after the last row of `recent`, a DataFrame or a path.

        Returns the columns timestamp, sensor, step, forecast, lower and upper, in the data's units.
        `forecast` is the median, and the bounds hold 90%. A run with several targets adds `channel`.

        Args:
            quantiles: Levels such as `[0.1, 0.9]`, which add the columns `q0.1` and `q0.9`.
            below: Adds `p_below`, the chance of a reading under this. `above` adds `p_above`.
            status: Adds each sensor's: ok, late, silent, suspect or untrained.
            known: The inputs known ahead, if the run has any: a DataFrame or a path that covers the horizon.
            at: The time of the last reading to use.
            sensor: An id or several, to return only their rows. The model still reads every sensor.
            options: The reading options, such as `start=`. They default to those of training.
        """
        questions = self._questions(quantiles, below, above)
        return self._predict(recent, questions, status, known, at, sensor, **options)[0]

    def _predict(
        self,
        recent: Any,
        questions: Questions,
        status: bool = False,
        known: Any = None,
        at: Any = None,
        sensor: Any = None,
        **options: Any,
    ) -> tuple[pd.DataFrame, Series]:
        """With the readings that the forecast follows."""
        chosen = None if sensor is None else find_sensors(sensor, self.sensors)
        latest = read_recent(recent, self._record, self._config, self._screen, options, at)
        table = self._predictor.table(latest.series, recent, known, self._reading(options), questions)
        if status:
            table["status"] = latest.status[self._predictor.sensors]
        if chosen is not None:
            table = table[table["sensor"].isin(chosen)].reset_index(drop=True)
        return table, latest.series

    def _reading(self, options: dict[str, Any]) -> ReadOptions:
        trained = self._config.data
        return ReadOptions.parse(trained.model_dump(exclude={"start"}) | options) if options else trained

    def evaluate(
        self, data: Any = None, *, whole: bool = False, known: Any = None, **options: Any
    ) -> dict[str, Any]:
        """Score the test split of `data` or, if `whole`, all of its windows, beside the baselines.

        Without `data`, the training data is read again. If it is gone or has changed, the stored scores
        are returned with a warning. The result is shaped as `metrics`, without `val`. With `data`,
        its `drift` names the sensors that have got worse since the run's own test.
        """
        record, protocol, is_new = self._record, self._config.protocol, data is not None
        if data is not None:
            series, _, reading = match(data, record, self._config.data, options)
            series = self._screen.apply(series).series if reading.screen else series
            for note in series.notes:
                if note not in record.data.notes:
                    warn(note)
        elif whole or options:
            raise InputError("--whole and the reading options apply to DATA. Name the data too.")
        elif (own := self._own_series(known)) is not None:
            series, data, known = (
                own,
                record.data.location,
                self._config.context.known if known is None else known,
            )
        else:
            also = ", or its known inputs," if record.context.known else ""
            warn(
                f"{record.data.name}{also} is not at hand as it was, "
                "so these are the scores stored in the run."
            )
            return _without_val(self.metrics)

        window, horizon = protocol.window, protocol.horizon
        if not whole and record.update is None:
            parts = split_series(series, window, horizon, record.fractions, protocol.purge, ("test",)).parts()
        elif len(series.index) < window + horizon:
            raise InputError(
                f"{series.source}: it has {len(series.index)} rows, and one window with its horizon needs "
                f"{window + horizon}. Give more rows."
            )
        else:
            starts = range(len(series.index) - window - horizon + 1)
            # An update has learned from all but its latest windows, whatever share of the data those are.
            parts = {"test": starts if whole else starts[-self.metrics["protocol"]["windows"]["test"] :]}
            require_targets(series, parts["test"], window, horizon, "test")
        values = known_like(record, self._reading(options), series.index, data, known)
        if values is not None:
            warn_of_gaps("The known inputs", values, series)
        with seeded(self._config.train.seed, self._config.model.foreign):
            windows = windows_of(series, record, self._config, values)
            tested = score_beside_baselines(
                self._forecaster.eval(), windows, parts["test"], self._tables, record
            )
        described = self.metrics["protocol"] | {
            "windows": {name: len(starts) for name, starts in parts.items()}
        }
        for scores, stored in (
            zip(tested.metrics, target_sections(self.metrics), strict=True) if is_new else ()
        ):
            period = (len(parts["test"]) + horizon - 1) * series.freq
            scores["drift"] = find_drift(record.sensors, scores["sensors"], stored, period)
        return {"format": self.metrics["format"], "protocol": described, **by_target(tested.metrics, record)}

    def update(self, data: Any, out: str | Path, graph: Any = None, **options: Any) -> "Run":
        """Go on from this run with newer readings, and write the result to `out`. This run stays as it is.

        The new run has the sensors of `data`. Its `metrics["update"]` compares the two on the latest
        readings, and `metrics["update"]["better"]` is "new" or "old".

        Args:
            data: The new readings, best with all the earlier ones before them.
            graph: The roads of the new network. By default this run's, with new sensors unlinked.
            options: `coordinates`, `known`, `resume`, `overwrite`, `progress`, `callbacks` and `logger` as
                in `train`; the reading options; and training's, such as `epochs=4`.
        """
        from stforecast.api import update

        return update(self, data, out, graph, **options)

    def _own_series(self, known: Any) -> Series | None:
        """Only from a file that is here: opening a run must not start a download."""
        source = self._record.data
        if source.location is None or not Path(source.location).exists():
            return None
        try:
            series = read_series(source.location, self._config.data, unit=self._config.context.unit)
        except InputError:
            return None
        series = with_stored_ids(series, self._record.sensors)
        if series_hash(series) != source.hash:
            return None
        inputs, table = self._record.context.known, self._config.context.known
        if inputs and known is None and not self._config.data.known_columns:
            if not (table and Path(table).exists()):
                return None
            try:
                values = known_like(self._record, self._config.data, series.index, None, table)
            except InputError:
                return None
            if values is None or known_hash(values) != inputs.hash:
                return None
        screened = self._config.data.screen and self._record.limits is not None
        return self._screen.apply(series).series if screened else series

    def probe(
        self,
        layers: Sequence[str] | None = None,
        exact: bool = False,
        *,
        lengths: Sequence[int] | None = None,
        effort: float = 1.0,
        windows: int | None = None,
    ) -> Diagnosis:
        """`stforecast.probe` of the model, on the few validation windows that the run keeps.

        With `windows`, that many are read from the training data, which narrows the effects' intervals.
        """
        if windows is not None and not (isinstance(windows, Integral) and windows > 0):
            raise InputError(f"windows={windows!r} is no count. Pass a whole number, 1 or more.")
        sample = self._tables.sample
        if windows or sample.targets is None:  # the first release kept no targets
            read = self._validation_windows(windows or len(sample.readings), warns=bool(windows))
            if windows and read is None:
                raise InputError(
                    f"{self._record.data.name} is not at hand as it was, so the run has only the "
                    f"{len(sample.readings)} windows that it keeps. Leave out --windows."
                )
            sample = read or sample
        options = {"layers": layers, "exact": exact, "lengths": lengths, "effort": effort}
        tables = replace(self._tables, sample=sample)
        found = probe_run(self._forecaster, tables, self._record, self._config, **options)
        if sample.targets is not None:
            return found
        note = f"No effect is measured: the run keeps no targets, and its data is gone. {found.forecast.note}"
        return replace(found, forecast=replace(found.forecast, note=note.strip()))

    def _validation_windows(self, count: int, *, warns: bool) -> Batch[np.ndarray] | None:
        record, config, protocol = self._record, self._config, self._config.protocol
        if (series := self._own_series(None)) is None:
            return None
        val = split_series(series, protocol.window, protocol.horizon, record.fractions, protocol.purge).val
        if warns and count > (apart := (len(val) - 1) // protocol.horizon + 1):
            warn(f"Only {apart} validation windows have separate targets, so more add little.")
        known = known_like(record, config.data, series.index, record.data.location, config.context.known)
        return windows_of(series, record, config, known).spread_over(val, count)

    @left_as_found()
    def export(self, out: str | Path, *, quantiles: Sequence[float] | None = None) -> None:
        """Write an ONNX file that takes raw readings and their calendar, and returns real units.

        Levels in `quantiles`, such as `[0.1, 0.9]`, add an output of that name.
        """
        self._export(Path(out), quantiles)

    def _export(self, out: Path, quantiles: Any) -> "Signature":
        from stforecast.runs.export import export_onnx
        from stforecast.runs.onnx_screen import OnnxScreen

        levels = self._questions(quantiles).levels
        check_output(out, runs=[self.path])
        screen = self._screen if self._config.data.screen else None
        rows = rows_screened(self._record, self._config, self._screen)
        entry = OnnxScreen(self._record, screen, rows)
        return export_onnx(self._forecaster, entry, self._record, self._sample, out, levels)

    def _questions(self, quantiles: Any, below: Any = None, above: Any = None) -> Questions:
        questions = Questions.parse(quantiles, below, above)
        if any(each not in (None, ()) for each in questions) and not self._config.model.quantiles:
            warn("The run has one interval for each step, so its odds ignore the situation. Train it anew.")
        return questions


def _without_val(metrics: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in metrics.items() if key != "val"}
    if "targets" in kept:
        kept["targets"] = {name: _without_val(each) for name, each in kept["targets"].items()}
    return kept
