"""Where a run stands after a whole epoch: enough to go on as if it had never stopped."""

import io
import pickle
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from stforecast.runs.folder import CHECKPOINT, RunFolder


@dataclass
class Checkpoint:
    epochs: list[dict[str, float]] = field(default_factory=list)  # as `record.Epoch`
    best_epoch: int = 0  # counted from 1; 0 until an epoch has a finite validation error
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)
    updater: dict[str, Any] = field(default_factory=dict)
    ended: Literal["finished", "stopped early", "diverged"] | None = None
    compiled: bool = False

    def save(self, folder: RunFolder) -> None:
        buffer = io.BytesIO()
        torch.save(vars(self), buffer)
        folder.write(CHECKPOINT, buffer.getvalue())

    @classmethod
    def load(cls, folder: RunFolder) -> "Checkpoint":
        if not folder.has(CHECKPOINT):
            return cls()
        with folder.reading(CHECKPOINT):
            try:
                return cls(**torch.load(folder.path / CHECKPOINT, map_location="cpu", weights_only=True))
            except (pickle.UnpicklingError, EOFError):
                raise ValueError("it is cut off, or holds more than tensors and so could run code") from None
