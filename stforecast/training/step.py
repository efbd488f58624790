"""The loss of one batch, by the fast paths that the plan chose."""

import math
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from stforecast.errors import InputWarning
from stforecast.nn.forecaster import Forecaster
from stforecast.nn.lanes import over_time
from stforecast.nn.tts import TimeThenSpace

# Sequences times steps times width. Past the first, a layer's output is far larger than a processor's cache.
PIECES_FROM = 2_000_000
PIECE, COMPILED_PIECE = 1_000_000, 112_000  # each call costs compiled code less
VECTOR = 16  # floats


def in_pieces(work: Callable[[Tensor], Tensor], sequences: Tensor, count: int) -> Tensor:
    """`work` on about `count` pieces, padded to one size so that it is compiled once."""
    size = VECTOR * math.ceil(len(sequences) / count / VECTOR)
    padded = torch.nn.functional.pad(sequences, (0, 0, 0, 0, 0, -len(sequences) % size))
    return torch.cat([work(piece) for piece in padded.split(size)])[: len(sequences)]


def absolute_error(forecast: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Its sum over the observed targets, and their count. A forecast that is not finite spoils the sum."""
    observed = ~targets.isnan()
    return ((forecast - targets.nan_to_num()).abs() * observed).sum(), observed.sum()


class Step:
    """Only training takes the fast paths. Scores and forecasts never depend on a compiler or on bf16."""

    def __init__(self, forecaster: Forecaster, bf16: bool, lanes: bool, compile: bool) -> None:
        self.forecaster, self.bf16, self.lanes, self.compiled = forecaster, bf16, lanes, False
        self.over_time: Callable[[TimeThenSpace, Tensor], Tensor] | None = None
        if isinstance(forecaster.model, TimeThenSpace):
            self.uncompiled = over_time if lanes else TimeThenSpace.over_time
            self.over_time = torch.compile(self.uncompiled, dynamic=False) if compile else self.uncompiled
            self.compiled = compile

    def __call__(self, readings: Tensor, calendar: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        forecaster = self.forecaster
        with torch.autocast(readings.device.type, torch.bfloat16, enabled=self.bf16):
            if self.over_time is None:
                return absolute_error(forecaster(readings, calendar), targets)
            own = forecaster.scale(torch.cat([readings[..., 0], targets], 1))
            return absolute_error(forecaster(readings, calendar, own=own, over_time=self._over_time), targets)

    def _over_time(self, model: TimeThenSpace, steps: Tensor) -> Tensor:
        cells = len(steps) * model.position.numel()
        if not self.lanes or cells < PIECES_FROM:
            return self._attempt(model, steps)
        count = math.ceil(cells / (COMPILED_PIECE if self.compiled else PIECE))
        return in_pieces(partial(self._attempt, model), steps, count)

    def _attempt(self, model: TimeThenSpace, steps: Tensor) -> Tensor:
        assert self.over_time is not None
        try:
            return self.over_time(model, steps)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            cause = str(error).strip().splitlines()[0]
            warnings.warn(f"Training uncompiled, which is slower: {cause}", InputWarning, stacklevel=1)
            self.over_time, self.compiled = self.uncompiled, False
            return self.over_time(model, steps)
