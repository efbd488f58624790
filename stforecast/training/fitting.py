"""Running Lightning's trainer on a problem, in this process or in several."""

import os
from contextlib import closing
from multiprocessing.queues import SimpleQueue

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import Tensor

from stforecast.data.windows import Windows, row_chunks
from stforecast.errors import InputError, Terminated
from stforecast.nn.forecaster import Forecaster
from stforecast.nn.tts import TimeThenSpace
from stforecast.runs.folder import RunFolder
from stforecast.runs.problem import Problem
from stforecast.training.foreign import Factory
from stforecast.training.memory import explaining_memory
from stforecast.training.models import build_forecaster
from stforecast.training.module import Learner
from stforecast.training.plan import Plan
from stforecast.training.quiet import quiet
from stforecast.training.seeding import seed_all
from stforecast.training.watching import Board, ProgressBar

PROBE_CELLS = 20_000  # of window by sensor, in the windows that a run is probed on
MOST_PROBE_WINDOWS = 32


def sample_windows(problem: Problem) -> tuple[Tensor, Tensor]:
    """The readings and calendar of validation windows, evenly spread."""
    protocol, val = problem.config.protocol, problem.split.val
    count = min(max(PROBE_CELLS // (protocol.window * len(problem.record.sensors)), 1), MOST_PROBE_WINDOWS)
    starts = np.unique(np.linspace(val[0], val[-1], count).astype(int))
    readings, calendar, _ = Windows(problem.series, protocol.window, protocol.horizon)[starts]
    return torch.tensor(readings), torch.tensor(calendar)


def initial_forecaster(problem: Problem, factory: str | Factory | None) -> Forecaster:
    seed_all(problem.config.train.seed)
    forecaster = build_forecaster(
        problem.config, problem.record, problem.adjacency, factory, sample_windows(problem)
    )
    if not any(parameter.requires_grad for parameter in forecaster.parameters()):
        raise InputError(
            f"{problem.config.model.name}: the model has no parameter to train. Give one that has."
        )
    if isinstance(forecaster.model, TimeThenSpace) and forecaster.model.profile is not None:
        seen, calendar = problem.series.values[: problem.split.training_rows, :, 0], problem.series.calendar()
        for rows in row_chunks(seen):
            forecaster.model.profile.observe(
                forecaster.scale(torch.tensor(seen[rows])), torch.tensor(calendar[rows])
            )
    return forecaster


def fit(forecaster: Forecaster, problem: Problem, plan: Plan, folder: RunFolder, progress: bool) -> None:
    """Train until the folder's checkpoint says that the run has ended."""
    learner = Learner(forecaster, problem, plan, folder)
    readings, calendar = sample_windows(problem)
    board = Board(learner, forecaster.features(readings[:4], calendar[:4]))
    learner.watchers.append(board.epoch_done)
    callbacks: list[pl.Callback] = []
    if progress:
        callbacks.append(bar := ProgressBar(learner))
        learner.watchers.append(bar.epoch_done)
    # Left to itself, Lightning would take a scheduler's variables for a request to train across nodes.
    environment = LightningEnvironment()
    unused = problem.config.model.foreign
    with quiet("pytorch_lightning", "lightning_fabric", "torch"), closing(board):
        trainer = pl.Trainer(
            accelerator=plan.device,
            devices=plan.devices,
            strategy="auto"
            if plan.devices == 1
            else DDPStrategy(broadcast_buffers=False, find_unused_parameters=unused),
            plugins=[environment],
            max_epochs=-1,
            callbacks=callbacks,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
        )
        try:
            trainer.fit(learner)
        except SystemExit as stop:
            # Lightning turns Ctrl-C and SIGTERM into an exit, which is not a library's to take.
            if isinstance(stop, SIGTERMException | Terminated):
                raise Terminated from None
            raise KeyboardInterrupt from None


def fit_in_processes(
    problem: Problem, plan: Plan, folder: RunFolder, factory: str | Factory | None, progress: bool
) -> None:
    """`fit` through DDP. Each process builds its own model, and only the first one writes."""
    errors = torch.multiprocessing.get_context("spawn").SimpleQueue()
    threads = max(torch.get_num_threads() // plan.devices, 1)
    shared = LightningEnvironment().main_port, threads, errors, problem, plan, folder, factory, progress
    processes = torch.multiprocessing.start_processes(_process, shared, plan.devices, join=False)
    try:
        with quiet("pytorch_lightning", "lightning_fabric", "torch"):
            while not processes.join():
                pass
    except torch.multiprocessing.ProcessExitedException as error:
        cause = f"A training process stopped ({error}). If memory ran out, lower train.devices."
        raise InputError(cause if errors.empty() else errors.get()) from None
    finally:
        for process in processes.processes:
            process.kill()
            process.join()


def _process(
    rank: int,
    port: int,
    threads: int,
    errors: SimpleQueue,
    problem: Problem,
    plan: Plan,
    folder: RunFolder,
    factory: str | Factory | None,
    progress: bool,
) -> None:
    os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    torch.set_num_threads(threads)
    try:
        with explaining_memory():
            fit(initial_forecaster(problem, factory), problem, plan, folder, progress and rank == 0)
    except InputError as error:
        errors.put(str(error))
        raise SystemExit(1) from None
