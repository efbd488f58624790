"""A whole run: take the folder, train, score the best weights, and write everything."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from stforecast.errors import InputError, warn
from stforecast.evaluation.baselines import HistoricalAverage
from stforecast.evaluation.breakdown import congestion_thresholds
from stforecast.evaluation.scores import ByTarget, RunScores, ScoredProtocol, WindowCounts
from stforecast.host import return_freed_memory
from stforecast.io.spelling import counted
from stforecast.models.factories import Factory
from stforecast.models.forecaster import Forecaster
from stforecast.models.odds import Calibrator
from stforecast.nn.randomness import generators_borrowed, seeded
from stforecast.runs.fit.agreement import check_agreement
from stforecast.runs.fit.calibration import calibrate, steady
from stforecast.runs.fit.cost import measure_cost
from stforecast.runs.fit.problem import Problem
from stforecast.runs.store import folder as files
from stforecast.runs.store.destination import check_vacant, to_resume
from stforecast.runs.store.folder import RunFolder
from stforecast.runs.store.record import Training
from stforecast.runs.store.tables import Tables, borrows_quantiles
from stforecast.runs.store.weights import load_checkpoint, save_checkpoint, to_bytes
from stforecast.runs.use.diagnosis import probe_run
from stforecast.runs.use.forecaster import build_forecaster, show_training_rows, task_of
from stforecast.runs.use.scorer import score_beside_baselines
from stforecast.training.callbacks import restore_callbacks
from stforecast.training.checkpoint import Checkpoint, trainable
from stforecast.training.data import WindowData
from stforecast.training.joining import in_processes
from stforecast.training.module import Learner
from stforecast.training.plan import Plan, agree_on_plan, explaining_memory, make_plan
from stforecast.training.ranks import Ranks
from stforecast.training.trainer import Observers, fit

AFTER_DIVERGING = "Lower train.learning_rate or train.muon_rate, or check the model for a division by zero."


def make_run(
    problem: Problem,
    folder: RunFolder,
    factory: str | Factory | None,
    observers: Observers,
    ranks: Ranks,
    *,
    resume: bool,
    overwrite: bool,
) -> None:
    """A run that is replaced stays as it is until the new one has ended well."""
    check_agreement(problem, folder, resume, ranks)
    held = folder.locked() if ranks.first else nullcontext()
    with held, explaining_memory(), generators_borrowed(problem.config.model.foreign):
        if not ranks.first:  # it is told the settings to go on with, unless the run is finished
            if begun := ranks.from_first(None):
                _train_and_score(replace(problem, **begun), folder, factory, observers, ranks)
            return
        folder.settle()
        check_vacant(folder, resume, overwrite)
        target = to_resume(folder, problem.config, problem.record) if resume else None
        if target is None:
            target = folder.replacement() if overwrite and folder.has(files.RECORD) else folder
            target.clear()
        else:
            problem = _as_begun(problem, target)
        begun = None if target.has(files.SCORES) else {"config": problem.config, "record": problem.record}
        if ranks.from_first(begun):
            work = partial(_train_and_score, problem, target, factory, observers)
            try:
                if ranks.size > 1 or problem.config.train.devices == 1:
                    work(ranks)
                else:  # the processes have copies of the callbacks
                    state = in_processes(_plan(problem, ranks).devices, work)
                    restore_callbacks(observers.callbacks, state)
            except Exception:
                if not target.has(files.CHECKPOINT):  # nothing was learned, so nothing is left behind
                    target.clear()
                raise
        (target.path / files.CHECKPOINT).unlink(missing_ok=True)
        if target is not folder:
            if (training := RunFolder(target.path).training).ended == "diverged":
                raise InputError(
                    f"{folder.path}: the loss became NaN or infinite in epoch {len(training.epochs) + 1}, so "
                    f"the run that was there is kept. The new one is in {target.path}. {AFTER_DIVERGING}"
                )
            folder.take_replacement()


def _as_begun(problem: Problem, folder: RunFolder) -> Problem:
    """With the settings and the record that the folder holds, whatever today's defaults are."""
    train = folder.config.train.model_copy(update={"probe": problem.config.train.probe})
    config = folder.config.model_copy(update={"train": train})
    record = folder.record.model_copy(update={"data": problem.record.data, "graph": problem.record.graph})
    return replace(problem, config=config, record=record)


def _plan(problem: Problem, ranks: Ranks) -> Plan:
    task = task_of(problem.config, problem.record, problem.adjacency)
    return agree_on_plan(make_plan(problem.config, task, len(problem.split.train), ranks), ranks)


def _train_and_score(
    problem: Problem, folder: RunFolder, factory: str | Factory | None, observers: Observers, ranks: Ranks
) -> Checkpoint:
    """Go on from the folder's checkpoint. Returns the callbacks' part of the last one."""
    config, plan = problem.config, _plan(problem, ranks)
    forecaster = _untrained(problem, factory, resumed=ranks.from_first(folder.has(files.CHECKPOINT)))
    module = forecaster.model.module
    observers = replace(observers, progress=observers.progress and ranks.first)
    if ranks.first:
        folder.begin(config, problem.record)
    if config.train.epochs == 0:
        _finish(
            forecaster.eval(), problem, plan, folder, Checkpoint(ended="finished"), observers.progress, ranks
        )
        return Checkpoint()
    state = _checkpoint(folder, module, ranks)
    if state.ended is None:
        return_freed_memory()
        _fit(
            Learner(forecaster, config, plan, state, problem.steps_before), problem, folder, observers, ranks
        )
        _drop_tensors(state)
        state = _checkpoint(folder, module, ranks)
    if state.ended is None:
        raise KeyboardInterrupt
    if not state.best_weights:
        if not ranks.first:
            return state
        (folder.path / files.CHECKPOINT).unlink()
        raise InputError(
            f"{config.model.name}: its loss or forecasts were NaN or infinite in the first epoch, "
            f"so there are no weights to keep. {AFTER_DIVERGING}"
        )
    with folder.reading(files.CHECKPOINT):
        module.load_state_dict(state.best_weights)
    _drop_tensors(state)
    _finish(forecaster.eval(), problem, plan, folder, state, observers.progress, ranks)
    return Checkpoint(callbacks=state.callbacks)


def _drop_tensors(state: Checkpoint) -> None:
    """With a profile of thousands of sensors, each copy of the weights takes hundreds of megabytes."""
    state.weights, state.best_weights, state.average, state.optimizer = {}, {}, {}, {}
    return_freed_memory()


def _checkpoint(folder: RunFolder, module: torch.nn.Module, ranks: Ranks) -> Checkpoint:
    """Also gives `module` its latest weights."""
    state = ranks.from_first(load_checkpoint(folder, module) if ranks.first else Checkpoint())
    if state.processes not in (None, ranks.size):
        raise InputError(
            f"{folder.path}: cannot resume, because it was begun on {counted(state.processes, 'device')} and "
            f"now has {ranks.size}. Launch it as before, or start again with --overwrite."
        )
    if not ranks.first:
        state.restore(module)
    return state


def _untrained(problem: Problem, factory: str | Factory | None, resumed: bool = False) -> Forecaster:
    sample = problem.sample().map(torch.tensor)
    fresh = problem.carried is None and not resumed
    forecaster = build_forecaster(
        problem.config, problem.record, problem.adjacency, factory, sample, fresh=fresh
    )
    if not trainable(forecaster):
        raise InputError(
            f"{problem.config.model.name}: the model has no parameter to train. Give one that has."
        )
    for doubt in forecaster.model.doubts():
        warn(doubt)
    if problem.carried is not None:
        forecaster.model.module.load_state_dict(problem.carried.weights)
        if forecaster.model.outer_scale is not None and problem.carried.sensor_scale is not None:
            forecaster.model.outer_scale.restore(problem.carried.sensor_scale)
    show_training_rows(forecaster, problem.training_rows)
    return forecaster


def _fit(learner: Learner, problem: Problem, folder: RunFolder, observers: Observers, ranks: Ranks) -> None:
    lessons = np.array(problem.split.train) if problem.carried is None else problem.carried.lessons
    fit(
        learner,
        WindowData(problem.windows(), lessons, problem.split.val, learner.plan, learner.config.seed, ranks),
        observers,
        partial(save_checkpoint, folder),
        folder.path / files.TENSORBOARD,
        learner.forecaster.tensor_form(problem.sample().map(lambda each: torch.tensor(each[:2]))),
    )


def _finish(
    forecaster: Forecaster,
    problem: Problem,
    plan: Plan,
    folder: RunFolder,
    state: Checkpoint,
    progress: bool,
    ranks: Ranks,
) -> None:
    config, series, split, windows = problem.config, problem.series, problem.split, problem.windows()
    if ranks.first:
        folder.write(files.WEIGHTS, to_bytes(forecaster.model.module))
        return_freed_memory()

    with seeded(config.train.seed, config.model.foreign):  # some models are random even in eval mode
        forecaster.to(ranks.device(plan.device))
        validated = calibrate(forecaster, windows, split, ranks)
        assert forecaster.odds is not None
        if (
            isinstance(forecaster.odds, Calibrator)
            and problem.carried
            and problem.carried.factors is not None
        ):
            steady(forecaster.odds, problem.carried.factors)
        rows, targets = split.training_rows, range(series.targets)
        weekend, scale = problem.record.context.weekend, forecaster.model.outer_scale
        tables = Tables(
            historical_averages=[HistoricalAverage.fit(series, rows, target, weekend) for target in targets],
            congested_below=np.stack([congestion_thresholds(series, rows, target) for target in targets]),
            odds={name: each.cpu().numpy() for name, each in forecaster.odds.state_dict().items()},
            sample=problem.sample(),
            adjacency=problem.adjacency,
            coordinates=problem.coordinates,
            zero_evidence=problem.screen.flat.zero_evidence,
            sensor_scale=None if scale is None else scale.totals.cpu().numpy(),
        )
        tested = score_beside_baselines(forecaster, windows, split.test, tables, problem.record, ranks=ranks)
    if not ranks.first:
        return
    folder.write_arrays(files.TABLES, tables.arrays())
    folder.write_arrays(files.DETAILS, {"val.model": validated.by_window, **tested.details})
    return_freed_memory()
    if config.train.probe:
        _write_probe(forecaster.cpu(), tables, folder, progress)

    training = {
        "epochs": state.epochs,
        "steps": problem.steps_before + state.step,
        "best_epoch": state.best_epoch,
        "start_val_mae": state.start_val_mae,
        "ended": state.ended,
        "parameters": sum(parameter.numel() for parameter in forecaster.model.parameters()),
        "batch_size": plan.batch_size,
        "device": plan.hardware(),
        "threads": torch.get_num_threads(),
        "precision": "bf16" if plan.bf16 else "float32",
        "compiled": state.compiled,
        **measure_cost(forecaster.to(ranks.device(plan.device)), problem, plan.batch_size),
    }
    folder.write_json(files.TRAINING, Training.parse(training).model_dump(mode="json"))
    scores = [replace(test, val=val) for val, test in zip(validated.scores, tested.targets, strict=True)]
    by_target = ByTarget.of(problem.record.channels, scores)
    borrows = borrows_quantiles(tables.arrays())
    folder.write_scores(RunScores(_protocol(problem), by_target, borrows_quantiles=borrows))


def _protocol(problem: Problem) -> ScoredProtocol:
    split = problem.split
    return ScoredProtocol(
        window=problem.config.protocol.window,
        horizon=problem.config.protocol.horizon,
        zeros=problem.series.zeros[0],
        windows=WindowCounts(train=len(split.train), val=len(split.val), test=len(split.test)),
        history=problem.record.context.history_rows or None,
    )


def _write_probe(forecaster: Forecaster, tables: Tables, folder: RunFolder, progress: bool) -> None:
    """Whatever goes wrong in the probe, the training is not lost to it."""
    try:
        found = probe_run(forecaster, tables, folder.record, folder.config, progress=progress)
        folder.write_json(files.PROBE, found.to_dict())
    except Exception as error:
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        warn(f"The model could not be probed. {cause}")
