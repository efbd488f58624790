"""A stored run's model and calibration, also in the forms that only older runs have."""

from typing import Any

import torch
from torch import Tensor, nn

from stforecast.data.batch import LOWER, MEDIAN, UPPER, Batch, QuantileForecast
from stforecast.models.base import Model, Task, step_features
from stforecast.models.graph_wavenet import GraphWaveNet
from stforecast.models.lookup import find_model
from stforecast.models.odds import Calibrator, Offsets
from stforecast.models.stid import STID, WIDTH
from stforecast.models.tts import TimeThenSpace
from stforecast.nn.randomness import seeded
from stforecast.runs.store.record import Legacy
from stforecast.runs.store.tables import Tables


class MedianTimeThenSpace(TimeThenSpace):
    """It forecasts no quantiles, and is trained with silent sensors but no late ones."""

    levels = (MEDIAN,)
    forecasts_quantiles = False

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.register_module("gaps", None)

    def _offsets(self, state: Tensor, more_gaps: Tensor | float) -> Tensor:
        return state.new_zeros(*state.shape[:2], self.task.targets, self.task.horizon, 1)

    @staticmethod
    def _still_sent(luck: Tensor, steps: int) -> Tensor:
        return luck >= 1


class STIDWithoutWeekday(STID):
    """It reads the weekday only through its embedding."""

    def __init__(self, task: Task, options: Any) -> None:
        super().__init__(task, options)
        self.series = nn.Linear(task.window * (task.channels + 2), WIDTH)

    def steps(self, batch: Batch[Tensor]) -> Tensor:
        return step_features(batch, [batch.time_of_day])


class UntransposedGraphWaveNet(GraphWaveNet):
    """It mixes by the transition matrices as the paper writes them."""

    @staticmethod
    def oriented(transitions: Any) -> Any:
        return transitions


LEGACY_MODELS: dict[str, type[Model]] = {
    "tts": MedianTimeThenSpace,
    "stid": STIDWithoutWeekday,
    "graph-wavenet": UntransposedGraphWaveNet,
}


class FixedWidth(Offsets):
    """One interval for each step ahead, whatever the sensor and the hour."""

    levels = (LOWER, MEDIAN, UPPER)
    half_width: Tensor  # [step, target]

    def __init__(self, half_width: Tensor) -> None:
        super().__init__()
        self.register_buffer("half_width", half_width)

    def forward(self, forecast: QuantileForecast[Tensor], batch: Batch[Tensor]) -> Tensor:
        return self.half_width[:, None, :, None] * torch.arange(-1, 2, device=self.half_width.device)


def model_class(name: str, legacy: Legacy) -> type[Model]:
    return LEGACY_MODELS[name] if legacy.model else find_model(name)


def stored_odds(model: Model, tables: Tables) -> Offsets:
    """With the calibration that the run has stored."""
    if "half_width" in tables.odds:
        odds: Offsets = FixedWidth(torch.zeros(model.task.horizon, model.task.targets))
    else:
        with seeded(0, foreign=False):
            odds = Calibrator(model)
    odds.load_state_dict({name: torch.tensor(values) for name, values in tables.odds.items()})
    return odds.eval()
