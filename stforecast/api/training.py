"""`train`, as the package offers it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from stforecast.api.folders import begun_settings, make, reported, resolve_model
from stforecast.api.run import Run, opened
from stforecast.host import left_as_found
from stforecast.keywords import TrainingKeywords
from stforecast.models.factories import Factory
from stforecast.progress import showing_progress
from stforecast.runs.fit.problem import prepare, read
from stforecast.runs.store.begun_settings import as_begun
from stforecast.runs.store.destination import check_vacant, default_folder
from stforecast.runs.store.folder import RunFolder
from stforecast.signatures import with_keywords
from stforecast.training.joining import joined


@with_keywords
@left_as_found()
def train(
    data: Any,
    graph: Any = None,
    out: str | Path | None = None,
    *,
    config: str | Path | Mapping[str, Any] | None = None,
    model: str | Factory | None = None,
    coordinates: Any = None,
    known: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    callbacks: Any = None,
    logger: Any = None,
    **options: Unpack[TrainingKeywords],
) -> Run:
    """Train a model, score it beside the baselines, and write its run folder.

    Under torchrun or srun, all the processes call it. One whose machine cannot see the folder gets None.

    Args:
        data: A path, a catalogue name, a DataFrame or a tsl dataset.
        graph: A path, or a `[sensor, sensor]` matrix. By default the data's own, if it has one.
        out: The run folder. By default a new one under `runs/`.
        config: A YAML file, or a mapping such as `{"model": {"width": 32}}` or `{"model.width": 32}`.
        model: `tts`, `pretrained`, `stid`, `graph-wavenet`, `MODULE:FACTORY`, or the factory itself.
        coordinates: A table of the sensors' locations, for the report's map.
        known: A path or a DataFrame of covariates that are known ahead, such as the weather.
        resume: Go on with the run in `out`, or begin it if there is none.
        overwrite: Replace the run in `out`.
        progress: Show progress on standard error.
        callbacks: Callbacks of `pytorch_lightning`, such as `ProbeCallback` or `EarlyStopping("mae/val")`.
        logger: A logger of `pytorch_lightning`, or several, beside the run's own TensorBoard.
        options: The other flags of `stforecast train`, such as `epochs=5` or `resample="15min"`.
    """
    with joined() as ranks, showing_progress(progress and ranks.first):
        settings, factory = resolve_model(config, model, known, dict(options))
        folder = RunFolder(out or default_folder(data, resume))
        if ranks.first:
            check_vacant(folder, resume, overwrite)
        begun = begun_settings(folder, resume, ranks)
        settings = as_begun(settings, begun)
        problem = prepare(
            data, graph, coordinates, settings, known, read(data, settings, resumed=bool(begun))
        )
        make(problem, folder, factory, progress, callbacks, logger, ranks, resume=resume, overwrite=overwrite)
        return opened(reported(folder, ranks), factory)
