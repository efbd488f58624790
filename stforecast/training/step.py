"""The loss of one batch, by the fast paths that the plan chose."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from stforecast.errors import InputWarning
from stforecast.nn.forecaster import Forecaster
from stforecast.nn.tts import TimeThenSpace


def absolute_error(forecast: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Its sum over the observed targets, and their count. A forecast that is not finite spoils the sum."""
    observed = ~targets.isnan()
    return ((forecast - targets.nan_to_num()).abs() * observed).sum(), observed.sum()


class Step:
    """Only training takes the fast paths. Scores and forecasts never depend on a compiler or on bf16."""

    def __init__(self, forecaster: Forecaster, bf16: bool, compile: bool) -> None:
        self.forecaster, self.bf16 = forecaster, bf16
        self.compiled = None
        if compile and isinstance(forecaster.model, TimeThenSpace):
            self.compiled = torch.compile(forecaster.model.over_time, dynamic=False)

    def __call__(self, readings: Tensor, calendar: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        try:
            with torch.autocast(readings.device.type, torch.bfloat16, enabled=self.bf16), self._compiled():
                forecast = self.forecaster(readings, calendar, targets)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            cause = str(error).strip().splitlines()[0]
            warnings.warn(f"Training uncompiled, which is slower: {cause}", InputWarning, stacklevel=1)
            self.compiled = None
            return self(readings, calendar, targets)
        return absolute_error(forecast, targets)

    @contextmanager
    def _compiled(self) -> Iterator[None]:
        own = vars(self.forecaster.model)
        if self.compiled is not None:
            own["over_time"] = self.compiled
        try:
            yield
        finally:
            own.pop("over_time", None)
