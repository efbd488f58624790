"""One adapter for each way in which a library calls its models. All is in scaled units."""

import inspect
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from stforecast.data.batch import Batch
from stforecast.errors import InputError
from stforecast.models.base import OBSERVED, Stage, Task, filled, step_features, target_channels
from stforecast.models.custom.timestamps import Timestamps

# A model's arguments, in the forms that `probe` takes: one tensor, several in order, or several by name
Inputs = Tensor | tuple[Any, ...] | dict[str, Any]
Parameter = inspect.Parameter


class CallSettings(NamedTuple):
    """What the model was built for, and so must be called with."""

    channels: int
    label_len: int  # readings at the start of a decoder's input
    freq: str  # the Time-Series-Library's letter for the interval
    exog_size: int  # features of tsl's `u`


class CallForm(nn.Module):
    """Makes a batch into a model's arguments, and its output into medians."""

    layout: ClassVar[str]  # of the readings, for messages
    has_channel_axis: ClassVar[bool] = True
    reads_further_channels: ClassVar[bool] = False  # several targets, and further inputs
    reads_dates = False
    reads_graph = False

    def __init__(self, task: Task, settings: CallSettings, forward: inspect.Signature) -> None:
        super().__init__()
        if task.channels > 1 and not self.reads_further_channels:
            raise InputError(
                f"A model that takes {self.layout} reads one measure, and the data has {task.channels}. "
                "Give one --value-column, and no --input-columns."
            )
        self.task, self.settings = task, settings
        collecting = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
        self.named = {name: each for name, each in forward.parameters.items() if each.kind not in collecting}
        self.takes_any_keyword = takes_any_keyword(forward)

    def inputs(self, batch: Batch[Tensor], stage: Stage | None) -> Inputs:
        """`stage` is None outside training, and then the batch has no targets."""
        raise NotImplementedError

    def medians(self, output: Any, windows: int) -> Tensor:
        """`[batch, horizon, sensor, target]`."""
        forecast, task = forecast_in(output), self.task
        expected = [windows, task.horizon, task.sensors, *([task.targets] if self.has_channel_axis else [])]
        if not isinstance(forecast, Tensor) or list(forecast.shape) != expected:
            found = list(forecast.shape) if isinstance(forecast, Tensor) else f"a {type(forecast).__name__}"
            last_axis = f", {task.targets}" if self.has_channel_axis else ""
            raise InputError(
                f"The model must return [batch, horizon, sensor{last_axis}], here {expected}, but it "
                f"returned {found}. Check its sizes in model.args, or wrap it in a module that reshapes "
                "its output."
            )
        return forecast if self.has_channel_axis else forecast[..., None]

    def as_output(self, targets: Tensor) -> Tensor:
        """`[batch, horizon, sensor, target]` in the shape that the model returns."""
        return targets if self.has_channel_axis else targets[..., 0]

    def forecast_channels(self) -> list[int] | None:
        """The places of the targets among the channels that the model reads."""
        return list(range(self.task.targets)) if self.has_channel_axis else None

    def _targets(self, batch: Batch[Tensor]) -> Tensor:
        """Zeros where a model is not to see them, since some take their shape from this argument."""
        if batch.targets is not None:
            return filled(batch.targets)
        task = self.task
        return batch.readings.new_zeros(batch.readings.shape[0], task.horizon, task.sensors, task.targets)

    def _by_name(self, readings: Tensor, offered: Mapping[str, Any]) -> Inputs:
        """The readings go to `forward`'s first parameter, and of the rest whichever it names."""
        first, *others = list(self.named) or [""]
        for name in others:
            if name not in offered and self.named[name].default is Parameter.empty:
                raise InputError(
                    f"Its forward needs `{name}`, which is none of: {', '.join(offered)}. "
                    "Set model.call, or wrap it in a module that passes that argument."
                )
        asked = {name: offered[name] for name in others if name in offered}
        return {first: readings, **asked} if asked else readings

    def _asks_for(self, *names: str) -> list[str]:
        return [name for name in list(self.named)[1:] if name in names]

    def _for_each_sensor(self, features: Tensor) -> Tensor:
        """From `[batch, step, feature]`."""
        return features[:, :, None].expand(-1, -1, self.task.sensors, -1)


class PlainCall(CallForm):
    """`forward(x)`, with the tensor form of a batch and nothing else."""

    layout = "[batch, window, sensor, channel]"
    reads_further_channels = True

    def inputs(self, batch: Batch[Tensor], stage: Stage | None) -> Inputs:
        return self._window(batch)

    def forecast_channels(self) -> list[int] | None:
        places = target_channels(self.task.targets)
        return places if places[-1] < self.settings.channels else None

    def _window(self, batch: Batch[Tensor]) -> Tensor:
        channels, most = self.settings.channels, self.task.tensor_channels
        if channels > most:
            raise InputError(f"model.channels is {channels}, and the data gives {most}. Lower it.")
        return step_features(batch, [batch.time_of_day, batch.weekday])[..., :channels].contiguous()


class TorchMtsCall(PlainCall):
    """`forward(x)`, and by name the targets, the horizon's calendar and how far training has come."""

    TARGETS = ("targets", "labels", "future_data", "y_true", "y")
    CALENDAR = ("future_calendar", "y_cov", "y_tod_dow")
    STEP = ("step", "batches_seen", "batch_seen")

    def inputs(self, batch: Batch[Tensor], stage: Stage | None) -> Inputs:
        offered: dict[str, Any] = dict.fromkeys(self.TARGETS + self.CALENDAR)
        for name in self._asks_for(*self.TARGETS):
            offered[name] = self._targets(batch)
        for name in self._asks_for(*self.CALENDAR):
            offered[name] = self._calendar_ahead(batch)
        step, epoch = stage or (0, 0)
        offered |= dict.fromkeys(self.STEP, step) | {"epoch": epoch}
        withheld: list[str] = []
        if batch.targets is None:
            withheld += self.TARGETS
        if stage is None:
            withheld += [*self.STEP, "epoch"]
        for name in self._asks_for(*withheld):
            if self.named[name].default is not Parameter.empty:  # by which the model knows that there is none
                del offered[name]
        return self._by_name(self._window(batch), offered)

    def _calendar_ahead(self, batch: Batch[Tensor]) -> Tensor:
        """As many features as the window has, and at least the time of day: MegaCRN reads it only here."""
        times, features = Timestamps.of(batch, self.task), max(min(self.settings.channels, OBSERVED) - 1, 1)
        calendar = torch.stack([times.time_of_day, times.weekday], -1)[:, self.task.window :, :features]
        return self._for_each_sensor(calendar).contiguous()


class _BasicTsCall(CallForm):
    # After the time of day, each counted from 0 and divided by its period
    PERIODS: ClassVar = {"weekday": 7, "day of the month": 31, "day of the year": 366}

    def __init__(self, task: Task, settings: CallSettings, forward: inspect.Signature) -> None:
        super().__init__(task, settings, forward)
        if settings.channels > 2 + len(self.PERIODS):
            raise InputError(f"model.channels is {settings.channels}, and BasicTS has 5. Lower it.")
        self.reads_dates = settings.channels > OBSERVED

    def _timestamps(self, batch: Batch[Tensor]) -> list[Tensor]:
        """Of the window and of the horizon, each `[batch, step, feature]`."""
        times, count = Timestamps.of(batch, self.task), self.settings.channels - 1
        periods = list(self.PERIODS.items())[: max(count - 1, 0)]
        features = [times.time_of_day, *(times.feature(name) / period for name, period in periods)]
        parts = torch.stack(features, -1)[..., :count].split([self.task.window, self.task.horizon], 1)
        return [part.contiguous() for part in parts]

    @staticmethod
    def _epoch(stage: Stage | None) -> int | None:
        return None if stage is None else stage.epoch


class BasicTs05Call(_BasicTsCall):
    """`forward(history_data, future_data, batch_seen, epoch, train)`."""

    layout = "BasicTS's [batch, window, sensor, channel]"

    def inputs(self, batch: Batch[Tensor], stage: Stage | None) -> Inputs:
        past, ahead = map(self._for_each_sensor, self._timestamps(batch))
        history = torch.cat([filled(batch.readings), past], -1)
        offered = {
            "future_data": torch.cat([self._targets(batch), ahead], -1),
            "batch_seen": None if stage is None else stage.step,
            "epoch": self._epoch(stage),
            "train": stage is not None,
        }
        if self.takes_any_keyword:
            return {next(iter(self.named), "history_data"): history, **offered}
        return self._by_name(history, offered)


class BasicTs1Call(_BasicTsCall):
    """`forward(inputs)`, and by name the targets, the timestamps and how far training has come."""

    layout = "[batch, window, sensor]"
    has_channel_axis = False

    def inputs(self, batch: Batch[Tensor], stage: Stage | None) -> Inputs:
        past, ahead = self._timestamps(batch)
        offered = {
            "targets": self._targets(batch)[..., 0],
            "inputs_timestamps": past,
            "targets_timestamps": ahead,
            "step": 0 if stage is None else stage.step,
            "epoch": self._epoch(stage),
            "train": stage is not None,
        }
        return self._by_name(filled(batch.readings[..., 0]), offered)


class TimeSeriesLibraryCall(CallForm):
    """`forward(x_enc, x_mark_enc, x_dec, x_mark_dec)`. It never gives the targets."""

    layout = "[batch, window, sensor] and its marks"
    has_channel_axis = False
    reads_dates = True
    # Each mark's highest value, which becomes 0.5 as 0 becomes -0.5. An interval has the last so many.
    MARKS: ClassVar = {
        "second": 59,
        "minute": 59,
        "hour": 23,
        "weekday": 6,
        "day of the month": 30,
        "day of the year": 365,
    }
    MARKS_AT: ClassVar = {"s": 6, "t": 5, "h": 4, "d": 3, "b": 3}

    def __init__(self, task: Task, settings: CallSettings, forward: inspect.Signature) -> None:
        super().__init__(task, settings, forward)
        if not isinstance(settings.freq, str) or settings.freq not in self.MARKS_AT:
            raise InputError(f"model.args.freq is {settings.freq!r}. Choose from {', '.join(self.MARKS_AT)}.")
        if not isinstance(settings.label_len, int) or not 0 <= settings.label_len <= task.window:
            raise InputError(
                f"model.args.label_len is {settings.label_len!r}. Give from 0 to the window, {task.window}."
            )
        self.steps_before = 0  # that the model returns before the horizon, as a decoder may

    def inputs(self, batch: Batch[Tensor], stage: Stage | None) -> Inputs:
        times, window = Timestamps.of(batch, self.task), self.task.window
        used = list(self.MARKS.items())[-self.MARKS_AT[self.settings.freq] :]
        marks = torch.stack([times.feature(name) / highest - 0.5 for name, highest in used], -1)
        readings, start = filled(batch.readings[..., 0]), window - self.settings.label_len
        decoder_input = nn.functional.pad(readings[:, start:], (0, 0, 0, self.task.horizon))
        return readings, marks[:, :window].contiguous(), decoder_input, marks[:, start:].contiguous()

    def medians(self, output: Any, windows: int) -> Tensor:
        forecast = forecast_in(output)
        if isinstance(forecast, Tensor) and forecast.ndim == 3:
            self.steps_before = forecast.shape[1] - self.task.horizon
            forecast = forecast[:, -self.task.horizon :]
        return super().medians(forecast, windows)

    def as_output(self, targets: Tensor) -> Tensor:
        return nn.functional.pad(targets[..., 0], (0, 0, self.steps_before, 0), value=torch.nan)


class TslCall(CallForm):
    """`forward(x)` with the readings alone, and by name the graph and the time of day."""

    layout = "tsl's [batch, window, sensor, channel]"
    reads_further_channels = True
    EXOGENOUS = 2  # the sine and the cosine of the time of day
    edge_index: Tensor
    edge_weight: Tensor

    def __init__(self, task: Task, settings: CallSettings, forward: inspect.Signature) -> None:
        super().__init__(task, settings, forward)
        if settings.exog_size not in (0, self.EXOGENOUS):
            raise InputError(f"model.args.exog_size is {settings.exog_size!r}. Give 2, or 0 for no `u`.")
        self.reads_graph = "edge_index" in self.named
        # tsl reads A[i, j] as an edge from j to i.
        adjacency = sparse.identity(task.sensors) if task.adjacency is None else task.adjacency
        edges = sparse.csr_array(adjacency.T).sorted_indices().tocoo()
        self.register_buffer("edge_index", torch.tensor(np.stack([edges.row, edges.col])).long(), False)
        self.register_buffer("edge_weight", torch.tensor(edges.data).float(), False)

    def inputs(self, batch: Batch[Tensor], stage: Stage | None) -> Inputs:
        angle = 2 * math.pi * batch.time_of_day
        offered = {
            "edge_index": self.edge_index,
            "edge_weight": self.edge_weight,
            "u": torch.stack([angle.sin(), angle.cos()], -1) if self.settings.exog_size else None,
        }
        return self._by_name(filled(batch.readings), offered)


FORMS: dict[str, type[CallForm]] = {
    "torch-mts": TorchMtsCall,
    "basicts-0.5": BasicTs05Call,
    "basicts-1": BasicTs1Call,
    "time-series-library": TimeSeriesLibraryCall,
    "tsl": TslCall,
    "plain": PlainCall,
}


def likely_forms(forward: inspect.Signature, takes_config: bool) -> list[str]:
    """Those to try, in this order. `takes_config` is whether the factory has such a parameter."""
    names = list(forward.parameters)
    first, others = names[:1], set(names[1:])
    if others & {"x_mark_enc", "x_dec", "x_mark_dec"}:
        return ["time-series-library"]
    if others & {"edge_index", "edge_weight", "u"}:
        return ["tsl"]
    if others & {"inputs_timestamps", "targets_timestamps"}:
        return ["basicts-1"]
    # Torch-MTS kept these names in the models that it took over, but they cannot take all five keywords.
    if first == ["history_data"] and (takes_any_keyword(forward) or others & {"epoch", "train"}):
        return ["basicts-0.5"]
    # The names leave open whether the readings have an axis of channels.
    if first == ["inputs"] or takes_config:
        return ["torch-mts", "basicts-1"]
    return ["torch-mts"]


def takes_any_keyword(signature: inspect.Signature) -> bool:
    return any(each.kind is Parameter.VAR_KEYWORD for each in signature.parameters.values())


def call(model: nn.Module, inputs: Inputs) -> Any:
    if isinstance(inputs, dict):
        return model(**inputs)
    return model(*inputs) if isinstance(inputs, tuple) else model(inputs)


def forecast_in(output: Any) -> Any:
    """A model may return more, such as its attention: after the forecast, or beside its `prediction`."""
    if isinstance(output, Mapping):
        return output.get("prediction", output)
    return output[0] if isinstance(output, tuple | list) and output else output
