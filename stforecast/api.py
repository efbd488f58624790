"""`train`, `update` and `load`, as the package offers them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stforecast.config import Config, resolve
from stforecast.errors import InputError
from stforecast.host import left_as_found
from stforecast.models.factories import Factory, factory_name
from stforecast.progress import showing_progress
from stforecast.reporting.page import write_report
from stforecast.runs.comparing import compare_runs
from stforecast.runs.destination import check_vacant, default_folder
from stforecast.runs.folder import REPORT, SCORES, RunFolder
from stforecast.runs.problem import Problem, prepare
from stforecast.runs.resuming import as_begun, stored_settings
from stforecast.runs.run import Run
from stforecast.runs.updating import prepare_update
from stforecast.training.joining import joined
from stforecast.training.ranks import ALONE, Ranks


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
    **options: Any,
) -> Run:
    """Train a model, score it beside the baselines, and write its run folder.

    Under torchrun or srun, all the processes call it. One whose machine cannot see the folder gets None.

    Args:
        data: A path, a catalogue name, a DataFrame or a tsl dataset.
        graph: A path, or a `[sensor, sensor]` matrix. By default the data's own, if it has one.
        out: The run folder. By default a new one under `runs/`.
        config: A YAML file, or a mapping such as `{"model": {"width": 32}}` or `{"model.width": 32}`.
        model: `tts`, `stid`, `graph-wavenet`, `MODULE:FACTORY`, or the factory itself.
        coordinates: A table of the sensors' locations, for the report's map.
        known: A path or a DataFrame of inputs that are known ahead.
        resume: Go on with the run in `out`, or begin it if there is none.
        overwrite: Replace the run in `out`.
        progress: Show progress on standard error.
        callbacks: Callbacks of `pytorch_lightning`, such as `ProbeCallback` or `EarlyStopping("mae/val")`.
        logger: A logger of `pytorch_lightning`, or several, beside the run's own TensorBoard.
        options: The other flags of `stforecast train`, such as `epochs=5` or `resample="15min"`.
    """
    with joined() as ranks, showing_progress(progress and ranks.first):
        settings, factory = resolve_model(config, model, known, options)
        folder = RunFolder(out or default_folder(data, resume))
        if ranks.first:
            check_vacant(folder, resume, overwrite)
        settings = as_begun(settings, _begun(folder, resume, ranks))
        problem = prepare(data, graph, coordinates, settings, known)
        make(problem, folder, factory, progress, callbacks, logger, ranks, resume=resume, overwrite=overwrite)
        return _reported(folder, factory, ranks)


@left_as_found()
def update(
    old: Run,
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
    **options: Any,
) -> Run:
    """See `Run.update`."""
    folder = RunFolder(out)
    if folder.path.resolve().is_relative_to(old.path.resolve()):
        raise InputError(f"{out}: an update leaves {old.path} as it is. Choose another folder for --out.")
    with joined() as ranks, showing_progress(progress and ranks.first):
        if ranks.first:
            check_vacant(folder, resume, overwrite)
        begun = _begun(folder, resume, ranks)
        problem = prepare_update(old, data, graph, coordinates, known, options, None, ranks, begun)
        factory = old._factory
        make(problem, folder, factory, progress, callbacks, logger, ranks, resume=resume, overwrite=overwrite)
        if ranks.first:
            new = Run(folder.path, factory)
            folder.write_json(SCORES, new.metrics | {"update": compare_runs(old, new, problem)})
        return _reported(folder, factory, ranks)


def _begun(folder: RunFolder, resume: bool, ranks: Ranks) -> dict[str, Any]:
    """Only the first process need see the folder."""
    return ranks.from_first(stored_settings([folder]) if resume and ranks.first else {})


def resolve_model(
    config: Any, model: str | Factory | None, known: Any, options: dict[str, Any]
) -> tuple[Config, str | Factory | None]:
    """The settings and, for a user's own model, its factory."""
    if isinstance(known, str | Path):
        options["known"] = str(Path(known).expanduser().resolve())
    settings = resolve(config, options if model is None else options | {"model": factory_name(model)})
    factory = (model or settings.model.name) if settings.model.foreign else None
    if (
        settings.model.foreign
        and model is None
        and isinstance(config, str | Path)
        and "model.name" not in options
    ):
        raise InputError(
            f"{config}: it names the model {settings.model.name}, and a file never imports code by itself. "
            "If you trust that code, name it again with --model (in Python, model=)."
        )
    return settings, factory


def make(
    problem: Problem,
    folder: RunFolder,
    factory: str | Factory | None,
    progress: bool,
    callbacks: Any = None,
    logger: Any = None,
    ranks: Ranks = ALONE,
    *,
    resume: bool,
    overwrite: bool = False,
) -> None:
    from stforecast.runs.making import make_run  # Lightning takes seconds to import
    from stforecast.training.trainer import Observers

    observers = Observers.of(progress, callbacks, logger)
    with showing_progress(progress and ranks.first):
        make_run(problem, folder, factory, observers, ranks, resume=resume, overwrite=overwrite)


def _reported(folder: RunFolder, factory: str | Factory | None, ranks: Ranks) -> Run:
    """The other processes wait for the first, so that a launcher sees them all end together."""
    from stforecast.runs.making import AFTER_DIVERGING

    if not ranks.first:
        path, scores = ranks.from_first((folder.path, b""))
        seen = RunFolder(path).has(SCORES) and (path / SCORES).read_bytes() == scores
        return Run(path, factory) if seen else None  # type: ignore[return-value]
    finished = RunFolder.open(folder.path)
    write_report([finished], folder.path / REPORT)
    if finished.training.ended == "diverged":
        raise InputError(
            f"{folder.path}: the loss became NaN or infinite in epoch {len(finished.training.epochs) + 1}. "
            f"The run was finished with its best weights, from epoch {finished.training.best_epoch}. "
            + AFTER_DIVERGING
        )
    ranks.from_first((folder.path, folder.read(SCORES, bytes)))
    return Run(folder.path, factory)


def load(run_folder: str | Path, model: str | Factory | None = None) -> Run:
    """Open a finished run, on the CPU. A run of your own model takes `model` again."""
    return Run(run_folder, model)
