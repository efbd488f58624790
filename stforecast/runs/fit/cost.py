"""What a trained model costs to use and to train, beyond the seconds that its epochs took."""

import statistics
import time
import weakref

import numpy as np
import torch
from torch import Tensor

from stforecast.data.windows import Windows
from stforecast.errors import warn
from stforecast.models.forecaster import Forecaster
from stforecast.nn.randomness import seeded
from stforecast.runs.fit.problem import Problem
from stforecast.runs.use.scorer import forecast, on_device

MOST_TIMINGS, ENOUGH_SECONDS = 5, 1.0


def measure_cost(forecaster: Forecaster, problem: Problem, batch_size: int) -> dict[str, float]:
    """The fields of `Training`. It may change the model's running statistics, so it comes last.

    Whatever goes wrong here, the training is not lost to it.
    """
    config, windows, starts = problem.config, problem.windows(), problem.split.train
    cost: dict[str, float] = {}
    try:
        # Outside `seeded`, which slows each of torch's calls.
        cost["forecast_seconds"] = forecast_seconds(forecaster, windows, starts[-1])
        with seeded(config.train.seed, config.model.foreign):
            cost["step_bytes"] = step_bytes(forecaster, windows, np.resize(starts[-batch_size:], batch_size))
    except Exception as error:
        warn(f"The model's cost could not be measured. {type(error).__name__}: {error}")
    return cost


def forecast_seconds(forecaster: Forecaster, windows: Windows, start: int) -> float:
    """The median time from one window of all sensors to its calibrated quantiles."""
    batch = windows.inputs(np.array([start]))
    forecast(forecaster, batch)  # the first call of a new shape is slower
    timings: list[float] = []
    while len(timings) < MOST_TIMINGS and sum(timings) < ENOUGH_SECONDS:
        began = time.perf_counter()
        forecast(forecaster, batch)
        timings.append(time.perf_counter() - began)
    return statistics.median(timings)


def step_bytes(forecaster: Forecaster, windows: Windows, starts: np.ndarray) -> int:
    """The weights, their gradients, and the activations that a batch keeps for the backward pass.

    A process's peak would depend on the data in memory and on the runs before this one. This does not.
    """
    model = forecaster.model
    weights = [*model.parameters(), *model.buffers()]
    gradients = sum(each.nbytes for each in model.parameters() if each.requires_grad)
    tally = _StorageTally()
    for each in weights:
        tally.add(each)
    forecaster.train()
    # The hook keeps nothing, so this takes no more memory than a forecast of the batch.
    counting = torch.autograd.graph.saved_tensors_hooks(tally.add, lambda nothing: nothing)
    with torch.enable_grad(), torch.compiler.set_stance("force_eager"), counting:
        model(forecaster.scale(on_device(windows[starts], forecaster)))
    forecaster.eval()
    return tally.bytes + gradients


class _StorageTally:
    """Views of one tensor count once."""

    def __init__(self) -> None:
        self.bytes = 0
        self._seen: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def add(self, tensor: Tensor) -> None:
        if tensor.layout != torch.strided:  # a sparse one has no single storage
            tensor = tensor.detach().to_sparse_coo()._values()
        storage = tensor.untyped_storage()
        if storage not in self._seen:
            self._seen.add(storage)
            self.bytes += storage.nbytes()
