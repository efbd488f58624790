"""Writing a run's folder from end to end: the training, and then its report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from stforecast.config import Config
from stforecast.errors import InputError
from stforecast.host import left_as_found
from stforecast.models.factories import Factory, factory_name
from stforecast.progress import showing_progress
from stforecast.reporting.page import write_report
from stforecast.runs.fit.comparison import compare_runs
from stforecast.runs.fit.problem import Problem
from stforecast.runs.fit.update import prepare_update
from stforecast.runs.store.begun_settings import stored_settings
from stforecast.runs.store.destination import check_vacant
from stforecast.runs.store.folder import REPORT, SCORES, RunFolder
from stforecast.runs.store.identity import with_code
from stforecast.runs.store.stored_settings import resolve_recipe
from stforecast.runs.use.loaded import LoadedRun
from stforecast.training.joining import joined
from stforecast.training.ranks import ALONE, Ranks


@left_as_found()
def write_update(
    old: LoadedRun,
    data: Any,
    out: str | Path,
    graph: Any,
    *,
    coordinates: Any,
    known: Any,
    resume: bool,
    overwrite: bool,
    progress: bool,
    callbacks: Any,
    logger: Any,
    **options: Any,
) -> Path | None:
    """See `Run.update`."""
    folder = RunFolder(out)
    if folder.path.resolve().is_relative_to(old.path.resolve()):
        raise InputError(f"{out}: an update leaves {old.path} as it is. Choose another folder for --out.")
    with joined() as ranks, showing_progress(progress and ranks.first):
        if ranks.first:
            check_vacant(folder, resume, overwrite)
        begun = begun_settings(folder, resume, ranks)
        problem = prepare_update(old, data, graph, coordinates, known, options, None, ranks, begun)
        factory = old.factory
        make(problem, folder, factory, progress, callbacks, logger, ranks, resume=resume, overwrite=overwrite)
        if ranks.first:
            new = LoadedRun.open(folder.path, factory)
            folder.write_scores(replace(new.folder.scores, update=compare_runs(old, new, problem)))
        return reported(folder, ranks)


def begun_settings(folder: RunFolder, resume: bool, ranks: Ranks) -> dict[str, Any]:
    """Only the first process need see the folder."""
    return ranks.from_first(stored_settings([folder]) if resume and ranks.first else {})


def resolve_model(
    config: Any, model: str | Factory | None, known: Any, options: dict[str, Any]
) -> tuple[Config, str | Factory | None]:
    """The settings and, for a user's own model, its factory."""
    if isinstance(known, str | Path):
        options["known"] = str(Path(known).expanduser().resolve())
    settings = resolve_recipe(config, options if model is None else options | {"model": factory_name(model)})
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
    from stforecast.runs.fit.pipeline import make_run  # Lightning takes seconds to import
    from stforecast.training.trainer import Observers

    observers = Observers.of(progress, callbacks, logger)
    problem = replace(problem, record=with_code(problem.record, factory))
    with showing_progress(progress and ranks.first):
        make_run(problem, folder, factory, observers, ranks, resume=resume, overwrite=overwrite)


def reported(folder: RunFolder, ranks: Ranks) -> Path | None:
    """The other processes wait for the first, so that a launcher sees them all end together."""
    from stforecast.runs.fit.pipeline import AFTER_DIVERGING

    if not ranks.first:
        path, scores = ranks.from_first((folder.path, b""))
        seen = RunFolder(path).has(SCORES) and (path / SCORES).read_bytes() == scores
        return path if seen else None
    finished = RunFolder.open(folder.path)
    write_report([finished], folder.path / REPORT)
    if finished.training.ended == "diverged":
        raise InputError(
            f"{folder.path}: the loss became NaN or infinite in epoch {len(finished.training.epochs) + 1}. "
            f"The run was finished with its best weights, from epoch {finished.training.best_epoch}. "
            + AFTER_DIVERGING
        )
    ranks.from_first((folder.path, folder.read(SCORES, bytes)))
    return folder.path
