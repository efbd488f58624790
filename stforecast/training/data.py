"""The batches of training and validation."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from stforecast.data.batch import Batch
from stforecast.data.windows import Windows, validation_stride
from stforecast.training.plan import Plan


class WindowData(pl.LightningDataModule):
    """Gives each process its own share. An epoch's order follows from the seed and the epoch's number."""

    trainer: pl.Trainer

    def __init__(self, windows: Windows, train: np.ndarray, val: range, plan: Plan, seed: int) -> None:
        super().__init__()
        self.windows, self.train, self.val, self.plan, self.seed = windows, train, val, plan, seed

    def train_dataloader(self) -> "Batches":
        return Batches(self.windows, self._shuffled)

    def val_dataloader(self) -> "Batches":
        stride = validation_stride(len(self.val), len(self.windows.series.sensors))
        batches = self.windows.in_order(self.val[:: max(stride, self.plan.validation_stride)])
        if len(batches) >= self.plan.devices:  # or else each takes all, which gives the same mean
            batches = batches[self.trainer.global_rank :: self.plan.devices]
        return Batches(self.windows, lambda: batches)

    def _shuffled(self) -> np.ndarray:
        """All batches have one size, so that compiled code is reused. The windows left over vary."""
        shape = self.plan.steps_per_epoch, self.plan.devices, self.plan.batch_size
        order = np.random.default_rng([self.seed, self.trainer.current_epoch]).permutation(self.train)
        return order[: np.prod(shape)].reshape(shape)[:, self.trainer.global_rank]


class Batches:
    """Each is gathered in one indexing call. A `DataLoader` would also draw from the global generator."""

    def __init__(self, windows: Windows, starts: Callable[[], Sequence[np.ndarray] | np.ndarray]) -> None:
        self.windows, self.starts, self.count = windows, starts, len(starts())

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch[Tensor]]:
        for starts in self.starts():
            yield self.windows[starts].map(torch.from_numpy)
