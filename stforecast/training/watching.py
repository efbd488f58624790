"""What a user sees of a run while it trains: the progress bar and TensorBoard."""

import sys
from contextlib import suppress
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm.auto import tqdm

from stforecast.diagnosis import probe
from stforecast.errors import InputError
from stforecast.io.writing import writable
from stforecast.runs.folder import TENSORBOARD
from stforecast.training.module import Learner

PIXELS = 192  # across an attention map


class ProgressBar(pl.Callback):
    """One bar for the whole run, so that the time left is the run's. In a log, a line for each epoch."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    def on_train_start(self, *_: Any) -> None:
        updater = self.learner.updater
        self.bar = tqdm(
            total=updater.steps,
            initial=updater.step,
            desc="training",
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left",
            smoothing=0.05,
            leave=False,
            disable=None,
        )

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def epoch_done(self) -> None:
        epochs, total = self.learner.state.epochs, self.learner.config.epochs
        last = epochs[-1]
        took = last["seconds"] - (epochs[-2]["seconds"] if len(epochs) > 1 else 0)
        self.bar.write(
            f"epoch {len(epochs):>{len(str(total))}}/{total}  train MAE {last['train_mae']:.3f}  "
            f"val MAE {last['val_mae']:.3f}  {tqdm.format_interval(took * (total - len(epochs)))} left",
            file=sys.stderr,
        )

    def teardown(self, *_: Any, **__: Any) -> None:
        self.bar.close()


class Board:
    """The curves, and each temporal layer's attention map, after every epoch."""

    def __init__(self, learner: Learner, inputs: Tensor) -> None:
        self.learner, self.inputs = learner, inputs
        self.writer: SummaryWriter | None = None  # opened on first use, so by the one process that writes

    def epoch_done(self) -> None:
        learner = self.learner
        epoch, logs = len(learner.state.epochs), learner.folder.path / TENSORBOARD
        try:
            layers = probe(learner.forecaster.model, self.inputs.to(learner.device), jacobians=False).layers
        except InputError:  # the probe at the end of the run says why
            layers = []
        with writable(logs):
            writer = self.writer = self.writer or SummaryWriter(str(logs))
            writer.add_scalar("mae/train", learner.state.epochs[-1]["train_mae"], epoch)
            writer.add_scalar("mae/val", learner.state.epochs[-1]["val_mae"], epoch)
            writer.add_scalar("learning_rate", learner.updater.optimizers[0].param_groups[0]["lr"], epoch)
            for layer in layers:
                if layer.diagonal_mass is not None:
                    writer.add_scalar(f"diagonal_mass/{layer.name}", layer.diagonal_mass, epoch)
                # Uniform attention is mid-grey, and twice that or more is white.
                shades = torch.tensor(layer.attention * layer.attention.shape[1] / 2).clamp(0, 1)
                zoom = torch.ones(2 * [max(PIXELS // len(shades), 1)])
                writer.add_image(
                    f"attention/{layer.name}", shades.contiguous().kron(zoom), epoch, dataformats="HW"
                )
            writer.flush()

    def close(self) -> None:
        if self.writer is not None:
            with suppress(OSError):  # `epoch_done` has reported it
                self.writer.close()
