"""The one LightningModule, which trains any forecaster."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from stforecast.data.windows import Windows
from stforecast.nn.forecaster import Forecaster
from stforecast.runs.folder import CHECKPOINT, RunFolder
from stforecast.runs.problem import Problem
from stforecast.runs.scoring import overall_mae
from stforecast.training.checkpoint import Checkpoint
from stforecast.training.optimizers import Updater
from stforecast.training.plan import Plan
from stforecast.training.seeding import seed_all
from stforecast.training.step import Step


class Learner(pl.LightningModule):
    """Goes on from the folder's checkpoint, and writes a new one after each epoch.

    Everything random in an epoch follows from the seed and the epoch's number, so a resumed run takes
    the same steps as an undisturbed one.
    """

    def __init__(self, forecaster: Forecaster, problem: Problem, plan: Plan, folder: RunFolder) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.forecaster, self.plan, self.folder = forecaster, plan, folder
        self.config, self.split = problem.config.train, problem.split
        self.windows = Windows(
            problem.series, problem.config.protocol.window, problem.config.protocol.horizon
        )
        self.state = Checkpoint.load(folder)
        self.step = Step(forecaster, plan.bf16, plan.lanes, plan.compile)
        self.watchers: list[Callable[[], None]] = []  # called once an epoch is validated and saved

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        self.updater = Updater(self.forecaster, self.config, self.config.epochs * self.plan.steps_per_epoch)
        if self.state.epochs:
            with self.folder.reading(CHECKPOINT):
                self.forecaster.load_state_dict(self.state.weights)
                self.updater.load_state_dict(self.state.updater)
        return self.updater.optimizers

    def train_dataloader(self) -> "_Epochs":
        return _Epochs(self)

    def on_train_epoch_start(self) -> None:
        seed_all(self.config.seed, len(self.state.epochs), self.global_rank)
        self.forecaster.train()
        self.totals = torch.zeros(2, dtype=torch.float64, device=self.device)
        self.began = time.perf_counter()

    def training_step(self, batch: tuple[Tensor, Tensor, Tensor]) -> None:
        error, count = self.step(*batch)
        # The mean is over every process's targets, and in scaled units, so that the clip means the same
        # for speeds and counts. The last factor passes on a NaN, which the gradient of `abs` would hide.
        targets = self.trainer.strategy.reduce(count.float(), reduce_op="mean").clamp(
            min=1 / self.plan.devices
        )
        self.manual_backward(error / (targets * self.forecaster.std[0]) * (1 + 0 * error.detach()))
        if self.updater.update():
            self.totals += torch.stack([error.detach(), count])
        else:
            self.state.ended = "diverged"
            self.trainer.should_stop = True

    def on_train_epoch_end(self) -> None:
        totals = self.trainer.strategy.reduce(self.totals, reduce_op="sum")
        if self.trainer.is_global_zero:
            if not self.state.ended:
                self._validate(float(totals[0] / totals[1].clamp(min=1)))
            self.state.weights, self.state.updater = self.forecaster.state_dict(), self.updater.state_dict()
            self.state.compiled = self.step.compiled
            self.state.save(self.folder)
            if self.state.ended != "diverged":
                for watcher in self.watchers:
                    watcher()
        self.state.epochs, self.state.ended = self.trainer.strategy.broadcast(
            (self.state.epochs, self.state.ended)
        )
        self.trainer.should_stop = self.state.ended is not None

    def _validate(self, train_mae: float) -> None:
        state = self.state
        with self.updater.averaged():
            val_mae = overall_mae(self.forecaster, self.windows, self.split.val)
            if not math.isfinite(val_mae):
                state.ended = "diverged"
                return
            if not state.epochs or val_mae < state.epochs[state.best_epoch - 1]["val_mae"]:
                state.best_epoch = len(state.epochs) + 1
                weights = self.forecaster.state_dict()
                state.best_weights = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        seconds = time.perf_counter() - self.began + (state.epochs[-1]["seconds"] if state.epochs else 0)
        state.epochs.append({"train_mae": train_mae, "val_mae": val_mae, "seconds": seconds})
        if len(state.epochs) == self.config.epochs:
            state.ended = "finished"
        elif len(state.epochs) - state.best_epoch >= self.config.patience:
            state.ended = "stopped early"


class _Epochs:
    """This process's batches of the coming epoch, each gathered in one indexing call.

    All have one size, so that compiled code is reused. The few windows left over differ in each epoch.
    """

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    def __len__(self) -> int:
        return self.learner.plan.steps_per_epoch

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        learner, plan = self.learner, self.learner.plan
        rng = np.random.default_rng([learner.config.seed, len(learner.state.epochs)])
        order = rng.permutation(len(learner.split.train))[: len(self) * plan.devices * plan.batch_size]
        for starts in order.reshape(len(self), plan.devices, plan.batch_size)[:, learner.global_rank]:
            yield tuple(map(torch.from_numpy, learner.windows[starts]))
