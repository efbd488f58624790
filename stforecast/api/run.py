"""A finished run, as users get it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
from torch import nn

from stforecast.api.folders import write_update
from stforecast.diagnosis import Diagnosis
from stforecast.errors import warnings_held
from stforecast.evaluation.score_json import write_scores
from stforecast.formatting import dataset_name
from stforecast.host import left_as_found
from stforecast.keywords import ReadingKeywords, UpdateKeywords
from stforecast.models.factories import Factory
from stforecast.reporting.frames import runs_frame
from stforecast.runs.use.diagnosis import diagnose
from stforecast.runs.use.evaluation import evaluate
from stforecast.runs.use.export import export_onnx
from stforecast.runs.use.loaded import LoadedRun
from stforecast.runs.use.predictor import Predictor
from stforecast.signatures import with_keywords


class Run:
    """A trained model with all that it needs to forecast. `stforecast.train` and `load` return one.

    Args:
        path: The run folder.
        model: For a run of a custom model, its `MODULE:FACTORY` or the factory itself.
    """

    def __init__(self, path: str | Path, model: str | Factory | None = None) -> None:
        self.loaded = LoadedRun.open(path, model)
        self._predictor = Predictor(self.loaded)

    @property
    def path(self) -> Path:
        """The run folder."""
        return self.loaded.folder.path

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        _ = self.loaded.folder.scores  # which refuses a damaged file
        return self.loaded.folder.metrics

    @property
    def sensors(self) -> tuple[str, ...]:
        """The sensors' ids, in the model's order."""
        return self.loaded.record.sensors

    @property
    def model(self) -> nn.Module:
        """The trained module, which works in scaled units."""
        return self.loaded.forecaster.model.module

    def __repr__(self) -> str:
        protocol = self.loaded.config.protocol
        return (
            f"Run({str(self.path)!r}, model={self.loaded.config.model.name}, sensor={len(self.sensors)}, "
            f"window={protocol.window}, horizon={protocol.horizon})"
        )

    def scores(self, *, overall: bool = False) -> pd.DataFrame:
        """The test errors, with the columns of a study's: dataset, variant, seed, metric, step and value.

        The variant is the model's name. Several targets add the column `target`.

        Args:
            overall: Give the errors over all steps together, and no column `step`.
        """
        folder = self.loaded.folder
        return runs_frame(
            {(dataset_name(folder.record.data.name), folder.config.model.name): [folder]}, overall
        )

    @with_keywords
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
        **options: Unpack[ReadingKeywords],
    ) -> pd.DataFrame:
        """Forecast the steps after the last row of `recent`.

        Returns the columns timestamp, sensor, step, forecast, lower and upper, in the data's units.
        `forecast` is the median, and the bounds hold 90%. A run with several targets adds `channel`.

        Args:
            recent: The latest readings, as a DataFrame or a path.
            quantiles: Levels such as `[0.1, 0.9]`, which add the columns `q0.1` and `q0.9`.
            below: Adds `p_below`, the probability of a reading under this.
            above: Adds `p_above`, the probability of a reading over this.
            status: Adds each sensor's status: ok, late, silent, suspect or untrained.
            known: The covariates, if the run has any: a DataFrame or a path that covers the horizon.
            at: The time of the last reading to use.
            sensor: An id or several, to return only their rows. The model still reads every sensor.
            options: The reading options, such as `start=`. They default to those of training.
        """
        questions = self._predictor.questions(quantiles, below, above)
        return self._predictor.predict(recent, questions, status, known, at, sensor, **options).table

    @with_keywords
    def evaluate(
        self,
        data: Any = None,
        *,
        whole: bool = False,
        known: Any = None,
        out: str | Path | None = None,
        **options: Unpack[ReadingKeywords],
    ) -> dict[str, Any]:
        """Score the model beside the baselines. The result is shaped as `metrics`, without `val`.

        Args:
            data: Readings to score on. The result's `drift` then names the sensors that have got worse since
                the run's own test. By default the training data is read again; if it is gone or has changed,
                the stored scores are returned with a warning.
            whole: Score all the windows of `data`, and not only its test split.
            known: The covariates for `data`, if the run has any: a DataFrame or a path.
            out: An `.npz`, `.parquet`, `.csv` or `.tsv` file for every forecast beside its target, in a form
                that `stforecast.score` reads.
            options: The reading options, such as `start=`. They default to those of training.
        """
        return write_scores(
            evaluate(self.loaded, data, whole, known, dict(options), Path(out) if out else None)
        )

    @with_keywords
    def update(
        self,
        data: Any,
        out: str | Path,
        graph: Any = None,
        *,
        coordinates: Any = None,
        known: Any = None,
        resume: bool = False,
        overwrite: bool = False,
        progress: bool = True,
        callbacks: Any = None,
        logger: Any = None,
        **options: Unpack[UpdateKeywords],
    ) -> "Run":
        """Go on from this run with newer readings, and write the result to `out`. This run stays as it is.

        The new run has the sensors of `data`. Its `metrics["update"]` compares the two on the latest
        readings, and `metrics["update"]["better"]` is "new" or "old".

        Args:
            data: The new readings, best with all the earlier ones before them.
            out: The new run's folder.
            graph: The roads of the new network. By default this run's, with new sensors unlinked.
            coordinates: A table of the sensors' locations, for the map.
            known: The covariates for `data`, if the run has any: a DataFrame or a path.
            resume: Go on with the update in `out`, or begin it if there is none.
            overwrite: Replace the run in `out`.
            progress: Show progress on standard error.
            callbacks: Callbacks of `pytorch_lightning`.
            logger: A logger of `pytorch_lightning`, or several, beside the run's own TensorBoard.
            options: The reading options, and training's, such as `epochs=4`.
        """
        path = write_update(
            self.loaded,
            data,
            out,
            graph,
            coordinates=coordinates,
            known=known,
            resume=resume,
            overwrite=overwrite,
            progress=progress,
            callbacks=callbacks,
            logger=logger,
            **options,
        )
        return opened(path, self.loaded.factory)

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

        A run that was not probed in training keeps its latest diagnosis of all layers, for its report.

        Args:
            layers: Module names or globs to probe. By default, all the attention that is found.
            exact: Compute the Jacobians' norms instead of estimating them.
            lengths: Window lengths over which to fit the decay of each block's off-diagonal sensitivity.
            effort: A factor on the work that estimating the sensitivity may take.
            windows: Read this many from the training data instead, which narrows the effects' intervals.
        """
        return diagnose(self.loaded, windows, layers=layers, exact=exact, lengths=lengths, effort=effort)

    @left_as_found()
    def export(self, out: str | Path, *, quantiles: Sequence[float] | None = None) -> None:
        """Write an ONNX file that takes raw readings and their calendar, and returns real units.

        Args:
            out: The `.onnx` file.
            quantiles: Levels such as `[0.1, 0.9]`, which add the output `quantiles`.
        """
        export_onnx(self.loaded, Path(out), self._predictor.questions(quantiles).levels)


def opened(path: Path | None, factory: str | Factory | None) -> Run:
    """A process of a launch whose machine cannot see the folder has no `path`, and gets None."""
    with warnings_held():  # training may have changed a variable of the factory's, which is no other code
        return None if path is None else Run(path, factory)  # type: ignore[return-value]


def load(run_folder: str | Path, model: str | Factory | None = None) -> Run:
    """Open a finished run, on the CPU.

    Args:
        run_folder: The folder that `train` or `update` wrote.
        model: For a run of a custom model, its `MODULE:FACTORY` or the factory itself. Opening a run never
            imports code by itself.
    """
    return Run(run_folder, model)
