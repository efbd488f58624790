"""The batches of training and validation."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from stforecast.data.batch import Batch
from stforecast.data.windows import Windows, validation_stride
from stforecast.training.plan import Plan
from stforecast.training.ranks import ALONE, Ranks


class WindowData(pl.LightningDataModule):
    """Gives each process its own share. An epoch's order follows from the seed and the epoch's number."""

    trainer: pl.Trainer

    def __init__(
        self, windows: Windows, train: np.ndarray, val: range, plan: Plan, seed: int, ranks: Ranks = ALONE
    ) -> None:
        super().__init__()
        self.windows, self.train, self.val, self.plan, self.seed = windows, train, val, plan, seed
        self.ranks = ranks

    def train_dataloader(self) -> "Batches":
        return Batches(self.windows, self._shuffled)

    def val_dataloader(self) -> Iterable[Batch[Tensor]]:
        """Each window goes to one process. One that gets none needs a batch too, with nothing to count."""
        stride = validation_stride(len(self.val), len(self.windows.series.sensors))
        if starts := self.ranks.share(self.val[:: max(stride, self.plan.validation_stride)]):
            return Batches(self.windows, lambda: self.windows.in_order(starts))
        batch = self.windows[np.array(self.val[:1])].map(torch.from_numpy)
        assert batch.targets is not None
        blank = [batch._replace(targets=batch.targets * torch.nan)]  # a bare list would be a list of loaders
        return DataLoader(blank, None, generator=torch.Generator())  # type: ignore[arg-type]

    def _shuffled(self) -> np.ndarray:
        """All batches have one size, so that compiled code is reused. The windows left over vary."""
        shape = self.plan.steps_per_epoch, self.plan.devices, self.plan.batch_size
        order = np.random.default_rng([self.seed, self.trainer.current_epoch]).permutation(self.train)
        return order[: np.prod(shape)].reshape(shape)[:, self.ranks.rank]


class Batches:
    """Each is gathered in one indexing call. A `DataLoader` would also draw from the global generator."""

    def __init__(self, windows: Windows, starts: Callable[[], Sequence[np.ndarray] | np.ndarray]) -> None:
        self.windows, self.starts, self.count = windows, starts, len(starts())

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch[Tensor]]:
        for starts in self.starts():
            yield self.windows[starts].map(torch.from_numpy)
