"""A whole run: claim the folder, train, score the best weights, and write everything."""

import warnings
from contextlib import suppress

import numpy as np
import torch

from stforecast.data.windows import Windows
from stforecast.diagnosis import probe
from stforecast.errors import InputError, InputWarning
from stforecast.evaluation.baselines import HistoricalAverage
from stforecast.evaluation.breakdown import congestion_thresholds
from stforecast.evaluation.intervals import Intervals
from stforecast.nn.forecaster import Forecaster
from stforecast.runs import folder as files
from stforecast.runs.folder import RunFolder
from stforecast.runs.problem import Problem
from stforecast.runs.record import FORMAT, Training
from stforecast.runs.scoring import score_beside_baselines, validate
from stforecast.training.checkpoint import Checkpoint
from stforecast.training.claiming import check_same, check_vacant
from stforecast.training.fitting import fit, fit_in_processes, initial_forecaster, sample_windows
from stforecast.training.foreign import Factory
from stforecast.training.memory import check_step_fits, explaining_memory
from stforecast.training.plan import Plan, make_plan
from stforecast.training.seeding import seeded
from stforecast.training.weights import to_bytes

DIVERGED = "Lower train.learning_rate or train.muon_rate, or check the model for a division by zero."


def train_run(
    problem: Problem,
    folder: RunFolder,
    factory: str | Factory | None,
    *,
    resume: bool,
    overwrite: bool,
    progress: bool,
) -> None:
    plan = make_plan(problem)
    check_step_fits(problem, plan)
    existed = folder.path.exists()
    with seeded(problem.config.train.seed), explaining_memory():
        forecaster = initial_forecaster(problem, factory)
        with folder.locked():
            check_vacant(folder, resume, overwrite)
            if resume and folder.has(files.RECORD):
                check_same(folder, problem)
            else:
                folder.clear()
            try:
                if not folder.has(files.SCORES):
                    folder.begin(problem.config, problem.record)
                    state = _train(forecaster, problem, plan, folder, factory, progress)
                    _finish(forecaster, problem, plan, folder, state)
                (folder.path / files.CHECKPOINT).unlink(missing_ok=True)
            except Exception:
                if not folder.has(files.CHECKPOINT):  # nothing was learned, so nothing is left behind
                    _abandon(folder, existed)
                raise


def _train(
    forecaster: Forecaster,
    problem: Problem,
    plan: Plan,
    folder: RunFolder,
    factory: str | Factory | None,
    progress: bool,
) -> Checkpoint:
    if Checkpoint.load(folder).ended is None:
        if plan.devices == 1:
            fit(forecaster, problem, plan, folder, progress)
        else:
            fit_in_processes(problem, plan, folder, factory, progress)
    state = Checkpoint.load(folder)
    if state.ended is None:
        raise KeyboardInterrupt
    if not state.best_epoch:
        (folder.path / files.CHECKPOINT).unlink()
        raise InputError(
            f"{problem.config.model.name}: its loss or forecasts were NaN or infinite in the first epoch, "
            f"so there are no weights to keep. {DIVERGED}"
        )
    return state


def _abandon(folder: RunFolder, existed: bool) -> None:
    with suppress(OSError):
        folder.clear()
        (folder.path / files.LOCK).unlink(missing_ok=True)
        if not existed:
            folder.path.rmdir()


def _finish(
    forecaster: Forecaster, problem: Problem, plan: Plan, folder: RunFolder, state: Checkpoint
) -> None:
    series, split, protocol = problem.series, problem.split, problem.config.protocol
    with folder.reading(files.CHECKPOINT):
        forecaster.load_state_dict(state.best_weights)
    folder.write(files.WEIGHTS, to_bytes(forecaster.model))

    windows = Windows(series, protocol.window, protocol.horizon)
    average = HistoricalAverage.fit(series, split.training_rows)
    congested_below = congestion_thresholds(series, split.training_rows)
    with seeded(problem.config.train.seed):  # some models are random even in eval mode
        validated = validate(forecaster.to(plan.device), windows, split.val)
        intervals = Intervals(validated.half_width, problem.record.non_negative)
        tested = score_beside_baselines(
            forecaster, series, windows, split.test, average, intervals, congested_below
        )
    readings, calendar = sample_windows(problem)
    tables = {
        "historical_average": average.table,
        "congested_below": congested_below,
        "half_width": np.array(intervals.half_width),
        "sample.readings": readings.numpy(),
        "sample.calendar": calendar.numpy(),
    }
    if problem.adjacency is not None:
        edges = problem.adjacency.tocoo()
        tables |= {"graph.from": edges.row, "graph.to": edges.col, "graph.weight": edges.data}
    if problem.coordinates is not None:
        tables["coordinates"] = problem.coordinates
    folder.write_arrays(files.TABLES, tables)
    folder.write_arrays(files.DETAILS, {"val.model": validated.by_window, **tested.details})

    try:
        diagnosis = probe(forecaster.cpu().model, forecaster.features(readings, calendar))
    except InputError as error:
        warnings.warn(f"The model could not be probed. {error}", InputWarning, stacklevel=1)
    else:
        folder.write_json(files.PROBE, diagnosis.to_dict())

    training = {
        "epochs": state.epochs,
        "best_epoch": state.best_epoch,
        "ended": state.ended,
        "parameters": sum(parameter.numel() for parameter in forecaster.parameters()),
        "batch_size": plan.batch_size,
        "device": plan.hardware(),
        "threads": torch.get_num_threads(),
        "precision": "bf16" if plan.bf16 else "float32",
        "compiled": state.compiled,
    }
    folder.write_json(files.TRAINING, Training.parse(training).model_dump(mode="json"))
    described = {
        "window": protocol.window,
        "horizon": protocol.horizon,
        "zeros": series.zeros,
        "windows": {name: len(starts) for name, starts in split.parts().items()},
    }
    folder.write_json(
        files.SCORES,
        {"format": FORMAT, "protocol": described, "val": {"model": validated.scores}, **tested.metrics},
    )
