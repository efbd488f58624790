"""What the trainer asks of any model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from stforecast.data.batch import Batch, QuantileForecast
from stforecast.data.history import DayLags, HistoryPlan
from stforecast.data.week import WEEKEND
from stforecast.errors import InputError
from stforecast.models.options import ModelOptions
from stforecast.models.pretrained.sizes import Architecture
from stforecast.nn.scale import SensorScale

# The tensor form of a batch is `[batch, window, sensor, channel]`. These channels come first, and then
# any other targets and further inputs.
READING, TIME_OF_DAY, WEEKDAY, OBSERVED = range(4)
NAMED_CHANNELS = 4
CONTEXT = ("date", "history", "known")  # the fields of a batch that its tensor form has no channel for

# How the published baselines and users' models train, where the default recipe is made for our own.
PLAIN_TRAINING = {"optimizer": "adamw", "batch_size": 32, "weight_decay": 0.01, "averaging": 0, "clip": 5}
PLAIN_TRAINING |= {"warm_up": 0.1}


@dataclass(frozen=True)
class Task:
    """What a model is built for."""

    sensors: int
    window: int
    horizon: int
    channels: int = 1  # of readings: the targets, and further inputs
    adjacency: sparse.csr_array | None = None
    steps_per_day: float = 288
    slots: int = 288  # of the day, in a table by time of day
    daily: bool = False  # training is long enough to compare one day with another
    weekly: bool = False  # and to tell the weekdays apart
    yearly: bool = False  # and the seasons
    targets: int = 1
    lags: tuple[int, ...] = ()  # rows back to each earlier day of the history
    like_days: int = 0  # or else the rows back within which the calendar chooses such days
    pretrained: Architecture | None = None  # the shape of the weights that training begins with
    drifts: bool = True  # the readings' level may change with the season, as that of counts does
    holidays: Mapping[str, Sequence[int]] | None = None  # the dates of each, in days since 1970
    known: int = 0  # features that are known ahead
    untrained: tuple[int, ...] = ()  # sensors that have next to no training readings
    weekend: tuple[int, ...] = WEEKEND  # Monday is 0, and the main day of rest comes last
    by_sensor: bool = False  # each sensor is read on a scale of its own
    zero: tuple[float, ...] = ()  # a reading of 0 in each channel, scaled

    @property
    def has_context(self) -> bool:
        return bool(self.lags or self.known or self.holidays is not None)

    @property
    def tensor_channels(self) -> int:
        return NAMED_CHANNELS + self.channels - 1


class Cost(NamedTuple):
    """Lower bounds for a training step, known before the model is built."""

    floats_per_window: int = 0  # of activations
    floats: int = 0  # of weights, gradients and optimiser state
    compilable_work: int = 0  # multiply-adds for each window, in `worth_compiling`


class Stage(NamedTuple):
    """How far training has come, for a model that weans itself off the targets."""

    step: int = 0  # batches before this one
    epoch: int = 1


class Model(nn.Module):
    """A subclass is built as `cls(task, options)`, and writes `forecast`. All else has a default."""

    Options: ClassVar[type[ModelOptions]] = ModelOptions
    recipe: ClassVar[dict[str, Any]] = {}  # what it changes in the default settings
    tolerates_bf16 = False
    forecasts_quantiles = False  # or else it forecasts a median, and is given quantiles after training
    reads_context = False  # history, holidays and inputs known ahead
    is_pretrained = False  # training begins with weights that are already good
    most_sensors: ClassVar[int | None] = None  # for a model whose cost grows with their square
    stage = Stage()  # the trainer sets it before each step
    _draws_no_random_numbers = True  # in eval mode, which tells the probe to leave the generators alone

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    @classmethod
    def build(cls, task: Task, options: Any) -> Self:
        return cls(task, options)  # type: ignore[call-arg]

    @staticmethod
    def history_plan(task: Task) -> HistoryPlan | None:
        return DayLags(task.lags, task.window, task.horizon) if task.lags else None

    @staticmethod
    def cost(task: Task, options: Any) -> Cost:
        return Cost()

    def forecast(self, batch: Batch[Tensor]) -> QuantileForecast[Tensor]:
        """Both are in scaled units."""
        raise NotImplementedError

    def forward(self, x: Any, **context: Tensor) -> Any:
        """A `Batch` to its forecast, or its tensor form to medians `[batch, horizon, sensor, target]`.

        With the tensor form, `context` holds the batch's `date`, `history` and `known`. One that is left
        out counts as missing.
        """
        if isinstance(x, Batch):
            return self.forecast(x)
        return self.forecast(self.from_tensor(x)._replace(**context)).median

    def load_pretrained(self) -> None:
        """Before a new run's training, take up the weights that it begins with."""

    def observe(self, rows: Iterable[Batch[Tensor]]) -> None:
        """Before training, see the scaled training rows: stretches of them, each as one long window.

        `rows` can be gone through more than once.
        """

    def doubts(self) -> list[str]:
        """What to warn the user of, before training."""
        return []

    def error_units(self) -> Tensor | float:
        """What the loss measures errors in, as a multiple of the scaled units: `[sensor, target]`."""
        return 1.0

    def hidden_matrices(self) -> list[Tensor]:
        """For Muon: the weights between hidden layers, and not those of the input or the output."""
        return linear_weights(self)[1:-1]

    def speed_up_training(self) -> None:
        """Turn on the fast paths that suit our trainer alone."""

    def worth_compiling(self) -> list[nn.Module]:
        return []

    @property
    def module(self) -> nn.Module:
        """What `Run.model` gives, and whose weights a run stores."""
        return self

    @property
    def outer_scale(self) -> SensorScale | None:
        """One that is applied around `module`, and so is stored beside its weights."""
        return None

    @property
    def reads_dates(self) -> bool:
        return self.task.holidays is not None

    def module_inputs(self, batch: Batch[Tensor]) -> Any:
        """What `module` takes, for the probe: one tensor or, with a context, several by name."""
        context = {name: getattr(batch, name) for name in CONTEXT if getattr(batch, name) is not None}
        return {"x": self.to_tensor(batch), **context} if context else self.to_tensor(batch)

    def module_targets(self, batch: Batch[Tensor]) -> Tensor | None:
        """The batch's targets, as `module` would return them."""
        return batch.targets

    def forecast_channels(self) -> list[int] | None:
        """Of the readings in `module_inputs`."""
        return target_channels(self.task.targets)

    def with_module(self, module: nn.Module) -> "Model":
        """This model, with a twin of its `module` in its place."""
        assert isinstance(module, Model)
        return module

    def to_tensor(self, batch: Batch[Tensor]) -> Tensor:
        return step_features(batch, [batch.time_of_day, batch.weekday])

    def from_tensor(self, x: Tensor) -> Batch[Tensor]:
        self.check_shape(x, self.task.tensor_channels)
        reading = torch.where(x[..., OBSERVED] > 0, x[..., READING], torch.nan)
        readings = torch.cat([reading[..., None], x[..., NAMED_CHANNELS:]], -1)
        task, span = self.task, self.task.window + self.task.horizon
        history = None
        plan = self.history_plan(task)
        if plan is not None:
            shape = plan.offsets(*np.zeros((3, 1), np.float32)).shape[1:]
            history = x.new_full((x.shape[0], *shape, task.sensors, task.targets), torch.nan)
        return Batch(
            readings,
            x[:, :, 0, TIME_OF_DAY],
            x[:, :, 0, WEEKDAY],
            history=history,
            known=x.new_full((x.shape[0], span, 1, task.known), torch.nan) if task.known else None,
        )

    def check_shape(self, x: Tensor, channels: int) -> None:
        if x.shape[1:] != (expected := (self.task.window, self.task.sensors, channels)):
            raise InputError(
                f"The model takes [batch, {', '.join(map(str, expected))}], not {list(x.shape)}."
            )


def target_channels(targets: int) -> list[int]:
    """Their places in the tensor form."""
    return [READING, *range(NAMED_CHANNELS, NAMED_CHANNELS + targets - 1)]


def step_features(batch: Batch[Tensor], times: list[Tensor]) -> Tensor:
    """`[batch, window, sensor, feature]`: the reading, `times`, whether it was observed, further inputs."""
    reading, further = batch.readings[..., :1], batch.readings[..., 1:]
    times = [each[..., None, None].expand_as(reading) for each in times]
    return torch.cat([filled(reading), *times, (~reading.isnan()).to(reading.dtype), filled(further)], -1)


def filled(scaled: Tensor) -> Tensor:
    """A missing value becomes 0, which is the mean."""
    return torch.where(scaled.isnan(), 0, scaled)


def linear_weights(model: nn.Module, but: Iterable[nn.Module | None] = ()) -> list[Tensor]:
    return [layer.weight for layer in model.modules() if isinstance(layer, nn.Linear) and layer not in but]


def point_forecast(medians: Tensor, targets: int = 1) -> QuantileForecast[Tensor]:
    """From `[batch, horizon * target, sensor]`."""
    return QuantileForecast(medians.unflatten(1, (-1, targets)).transpose(2, 3)[..., None])
