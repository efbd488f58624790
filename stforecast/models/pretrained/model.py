"""The pretrained network as a model of one road network, which a run can fine-tune."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from stforecast.data.batch import LEVELS, Batch, QuantileForecast
from stforecast.data.neighbours import FEWEST_DAYS, SEARCH_ROWS, find_neighbours, road_neighbours
from stforecast.models.base import Cost, Model, Task
from stforecast.models.options import DiagonalOptions
from stforecast.models.pretrained.almanac import BLOCK, DAYS, RECENT, SPAN, Outlook, blocks_in
from stforecast.models.pretrained.covariates import Covariates
from stforecast.models.pretrained.like_days import LikeDays
from stforecast.models.pretrained.neighbourhood import Neighbourhood
from stforecast.models.pretrained.network import PretrainedNetwork
from stforecast.models.pretrained.weights import load_weights_into, read_architecture, weights_file
from stforecast.nn.attention import put_batch_last
from stforecast.settings import PathText

RANGE_ROWS = 150  # about so many, evenly spread, give a sensor's range
ROWS_AT_ONCE = 32_000  # of block by sensor
FLOATS_A_BLOCK = 12_000  # of activations, for one sensor


class PretrainedOptions(DiagonalOptions):
    """The pretrained model, fine-tuned."""

    weights: PathText | None = Field(
        default=None, description="A file from `stforecast pretrain`. Default: the weights in the package."
    )

    @property
    def file(self) -> Path:
        return weights_file(self.weights)


class Pretrained(Model):
    """Each target is forecast as a network of its own. All else that the task has is a covariate."""

    Options = PretrainedOptions
    recipe: ClassVar = {
        "train": {
            "epochs": 1,
            "optimizer": "adamw",
            "learning_rate": 1e-4,
            "muon_rate": 1e-3,
            "weight_decay": 0.0,
            "warm_up": 0.05,
            "probe": False,  # it would take longer than the fine-tuning, which hardly moves the attention
        }
    }
    tolerates_bf16 = forecasts_quantiles = reads_context = is_pretrained = True
    zero: Tensor  # [target]: a reading of 0, scaled
    ranges: Tensor  # [sensor, target, level]: the quantiles of its readings at any time

    def __init__(self, task: Task, options: PretrainedOptions) -> None:
        super().__init__(task)
        self.options = options
        self.network = PretrainedNetwork(task.pretrained or read_architecture(options.file))
        self.like_days = LikeDays(task)
        self.neighbourhood = Neighbourhood(task.sensors)
        self.covariates = (
            Covariates(task, self.network.sizes.width) if task.known or task.channels > 1 else None
        )
        self.register_buffer(
            "zero", torch.tensor(task.zero[: task.targets] or [0.0] * task.targets), persistent=False
        )
        normal = torch.special.ndtri(torch.tensor(LEVELS))
        self.register_buffer("ranges", normal.repeat(task.sensors, task.targets, 1))

    def forecast(self, batch: Batch[Tensor]) -> QuantileForecast[Tensor]:
        task = self.task
        history = self._history(batch)  # [batch * block * target, sensor, day, step]
        date = None if batch.date is None else batch.date[:, -1]
        outlook = self.like_days.outlook(batch.time_of_day[:, -1], batch.weekday[:, -1], date)
        outlook = Outlook._make(_for_each(each, task.targets) for each in outlook)
        covariates = None if self.covariates is None else self.covariates(batch, self.like_days.blocks)
        quantiles = self._by_step(self._in_parts(history, outlook, covariates))
        if self.covariates is not None:
            quantiles = quantiles * self.covariates.factor(batch)
        quantiles = quantiles + self.zero[:, None]
        # A sensor with no reading on any of these days may read whatever it ever has.
        unread = history.isnan().flatten(2).float().amin(-1)[..., None, None].expand(-1, -1, BLOCK, 1)
        return QuantileForecast(torch.where(self._by_step(unread) > 0, self.ranges, quantiles), LEVELS)

    def _in_parts(self, history: Tensor, outlook: Outlook, covariates: Tensor | None) -> Tensor:
        """A few blocks at a time, so that a long horizon on a large network fits in memory."""
        links = self.neighbourhood.links()
        if self.training or torch.compiler.is_exporting():
            return self.network(history, outlook, links, covariates)
        size = max(ROWS_AT_ONCE // self.task.sensors, 1)
        parts = []
        for first in range(0, len(history), size):
            some = slice(first, first + size)
            own_outlook = Outlook._make(each[some] for each in outlook)
            parts.append(
                self.network(
                    history[some], own_outlook, links, None if covariates is None else covariates[some]
                )
            )
        return torch.cat(parts)

    def _history(self, batch: Batch[Tensor]) -> Tensor:
        """Today's last readings are the window's, so that hiding or probing those reaches the model."""
        task, history = self.task, batch.history
        if history is None:
            shape = len(batch.readings), self.like_days.blocks * (1 + DAYS), SPAN, task.sensors, task.targets
            history = batch.readings.new_full(shape, torch.nan)
        history = history.unflatten(1, (-1, 1 + DAYS))  # [batch, block, day, step, sensor, target]
        window = batch.readings[:, None, None, -RECENT:, :, : task.targets]
        window = window.expand(-1, history.shape[1], -1, -1, -1, -1)
        today = torch.cat([history[:, :, :1, : SPAN - window.shape[3]], window], 3)
        by_sensor = [days.permute(0, 1, 5, 4, 2, 3) for days in (today, history[:, :, 1:])]
        return torch.cat(by_sensor, 4).sub_(self.zero[:, None, None, None]).flatten(0, 2)

    def _by_step(self, blocks: Tensor) -> Tensor:
        """`[batch * block * target, sensor, BLOCK, level]` to `[batch, horizon, sensor, target, level]`."""
        blocks = blocks.unflatten(0, (-1, self.like_days.blocks, self.task.targets))
        return blocks.permute(0, 1, 4, 3, 2, 5).flatten(1, 2)[:, : self.task.horizon]

    def load_pretrained(self) -> None:
        load_weights_into(self.network, self.options.file)

    def observe(self, rows: Iterable[Batch[Tensor]]) -> None:
        """Finds the neighbours and each sensor's range, from the roads and the latest of these rows."""
        task = self.task
        enough = max(SEARCH_ROWS, FEWEST_DAYS * task.steps_per_day)
        latest: deque[Batch[Tensor]] = deque()
        for stretch in rows:
            latest.append(stretch)
            if sum(each.weekday.shape[1] for each in list(latest)[1:]) >= enough:
                latest.popleft()
        targets = torch.cat([each.readings[0, :, :, : task.targets] for each in latest])
        self.ranges.copy_(_ranges(targets).nan_to_num())
        readings = targets[..., 0].sub_(self.zero[0]).numpy()
        time_of_day = np.concatenate([each.time_of_day[0] for each in latest])
        rests = np.isin(np.concatenate([each.weekday[0] for each in latest]), task.weekend)
        on_road = road_neighbours(task.adjacency, task.sensors)
        self.neighbourhood.take(find_neighbours(readings, time_of_day, rests, task.steps_per_day, on_road))

    def hidden_matrices(self) -> list[Tensor]:
        return self.network.hidden_matrices()

    def speed_up_training(self) -> None:
        put_batch_last(self)

    @staticmethod
    def history_plan(task: Task) -> LikeDays:
        return LikeDays(task)

    @staticmethod
    def cost(task: Task, options: Any) -> Cost:
        return Cost(FLOATS_A_BLOCK * task.sensors * task.targets * blocks_in(task.horizon))


def _ranges(readings: Tensor) -> Tensor:
    """From `[time, sensor, target]` to `[sensor, target, level]`. One with none gets all the others'."""
    levels = torch.tensor(LEVELS)
    some = readings[:: len(readings) // RANGE_ROWS | 1]
    own = some.nanquantile(levels, 0).movedim(0, -1)
    of_all = own.transpose(1, 2).flatten(0, 1).nanquantile(levels, 0).T
    return torch.where(own.isnan(), of_all, own)


def _for_each(values: Tensor, times: int) -> Tensor:
    """Each entry of the first axis, so many times in a row."""
    return values[:, None].expand(-1, times, *values.shape[1:]).flatten(0, 1)
