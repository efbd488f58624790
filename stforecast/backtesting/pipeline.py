"""A whole backtest: read and check all that it is given, replay the folds, and write the result."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from stforecast.api.folders import make, resolve_model
from stforecast.backtesting.folder import RESULT, RUNS, BacktestFolder
from stforecast.backtesting.folds import before, cut_folds
from stforecast.backtesting.page import fold_line, write_page
from stforecast.backtesting.replay import Backtest
from stforecast.backtesting.result import BacktestResult
from stforecast.backtesting.result_json import write_result
from stforecast.data.fingerprint import series_hash
from stforecast.data.series import Series
from stforecast.errors import InputError, warn
from stforecast.host import left_as_found
from stforecast.io.spelling import shown
from stforecast.keywords import TrainingKeywords
from stforecast.models.custom.code import code_of
from stforecast.models.factories import Factory
from stforecast.reporting.document import check_figures
from stforecast.runs.fit.problem import prepare, read
from stforecast.runs.fit.update import prepare_update
from stforecast.runs.store.begun_settings import as_begun, stored_settings
from stforecast.runs.store.folder import REPORT, RunFolder
from stforecast.runs.store.provenance import known_hash
from stforecast.runs.use.context import known_like
from stforecast.runs.use.loaded import LoadedRun
from stforecast.signatures import with_keywords
from stforecast.training.launch import refuse_launch

REFITS = ("update", "scratch", "never")


@with_keywords
@left_as_found()
def backtest(
    data: Any,
    graph: Any = None,
    *,
    out: str | Path,
    first: Any,
    every: Any = "30d",
    refit: str = "update",
    until: Any = None,
    config: str | Path | Mapping[str, Any] | None = None,
    model: str | Factory | None = None,
    coordinates: Any = None,
    known: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    figures: str | None = None,
    **options: Unpack[TrainingKeywords],
) -> dict[str, Any]:
    """Replay `data` in folds, and return the content of `backtest.json`.

    Args:
        data: A path, a catalogue name or a DataFrame.
        graph: A path, or a `[sensor, sensor]` matrix. By default the data's own, if it has one.
        out: The folder for the result, its report and each fold's run.
        first: When the first fold starts. The first model is trained on the readings before it.
        every: The length of a fold, such as `30d` or `1w`.
        refit: Before each later fold, `update` the model, train it from `scratch`, or `never` change it.
        until: When the last fold ends. By default, with the data.
        config: A YAML file or a mapping of settings, as for `train`.
        model: A built-in model's name, `MODULE:FACTORY`, or the factory itself.
        coordinates: A table of the sensors' locations.
        known: A path or a DataFrame of covariates that are known ahead.
        resume: Go on with the backtest in `out`, or begin it if there is none.
        overwrite: Replace the backtest in `out`.
        progress: Show progress on standard error.
        figures: `pdf`, `png` or `svg`, to save each of the report's figures as a file too.
        options: The other flags of `stforecast train`, which apply to each run that is trained anew.
    """
    refuse_launch("backtest")
    check_figures(figures)
    if refit not in REFITS:
        raise InputError(f"--refit {shown(refit)}: choose one of {', '.join(REFITS)}.")
    probing = {} if "train.probe" in options else {"probe": False}
    settings, factory = resolve_model(config, model, known, {**probing, **options})
    known = settings.context.known if known is None else known
    chosen = {"model.name", *settings.chosen()}
    folder = BacktestFolder(Path(out))
    folder.check_vacant(resume, overwrite)
    if resume:
        settings = as_begun(settings, stored_settings(map(RunFolder, sorted((folder.path / RUNS).glob("*")))))
    series = read(data, settings)
    for note in series.notes:
        warn(note)
    folds = cut_folds(series, first, until, every, settings.protocol.horizon)

    def fit(readings: Series, old: LoadedRun | None, path: Path) -> LoadedRun:
        if old is None:
            problem = prepare(data, graph, coordinates, settings, known, readings)
        else:
            problem = prepare_update(
                old, data, None, None, known, {}, readings, begun=stored_settings([RunFolder(path)])
            )
        make(problem, RunFolder(path), factory, progress, resume=True)
        return LoadedRun.open(path, factory)

    with _each_note_once():
        # Any mistake shows here, before a folder is made or an earlier backtest is replaced.
        earlier = replace(
            before(series, folds[0].rows.start), source=f"{series.source} before --first {first}"
        )
        record = prepare(data, graph, coordinates, settings, known, earlier).record
        inputs = known_like(record, settings.data, series.index, data, known)
        design = {
            "refit": refit,
            "folds": [[fold.start.isoformat(), fold.end.isoformat()] for fold in folds],
            "readings": series_hash(series),
            "graph": record.graph and record.graph.hash,
            "known inputs": None if inputs is None else known_hash(inputs),
            **{key: value for key, value in settings.flat().items() if key in chosen},
        }
        with RunFolder(folder.path).locked():
            if resume and factory is not None:
                folder.check_code(code_of(factory))
            folder.begin(design, resume)
            replay = Backtest(
                folder, series, refit, data, known, fit, lambda path: LoadedRun.open(path, factory)
            )
            finished = []
            for fold in replay.replay(folds):
                finished.append(fold)
                if progress:
                    print(f"Fold {len(finished)} of {len(folds)}: {fold_line(fold)}", file=sys.stderr)
            if not finished:
                raise InputError(f"{series.source}: no fold has a possible reading. Give --no-screen.")
            result = BacktestResult(refit, series.sensors, tuple(finished))
            write_page(result, series.source, record, settings, folder.path / REPORT, figures)
            document = write_result(result)
            folder.write(RESULT, document)
    return document


@contextmanager
def _each_note_once() -> Iterator[None]:
    """Every fold reads the same graph and inputs, and would say the same of them."""
    show, said = warnings.showwarning, set()

    def once(message: Any, *arguments: Any, **named: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            show(message, *arguments, **named)

    with warnings.catch_warnings():
        warnings.showwarning = once
        yield
