"""From a run's config and record to its model."""

from collections.abc import Callable

import torch
from scipy import sparse
from torch import Tensor, nn

from stforecast.config import Config
from stforecast.data.scaling import slots_per_day, steps_per_day
from stforecast.diagnosis import regularize
from stforecast.nn.calendar import DailyProfile
from stforecast.nn.forecaster import Forecaster
from stforecast.nn.graph_wavenet import GraphWaveNet
from stforecast.nn.stid import STID
from stforecast.nn.tts import TimeThenSpace
from stforecast.runs.record import Record
from stforecast.training.foreign import Factory, blaming, call_factory, find_factory, named_arguments

USUAL_CHANNELS = 3  # the scaled reading, the time of day and the weekday


def _sizes(config: Config, record: Record) -> tuple[int, int, int, int]:
    """Sensors, window, horizon, and channels: the usual ones, the observed flag and any further inputs."""
    channels = USUAL_CHANNELS + len(record.channels)
    return len(record.sensors), config.protocol.window, config.protocol.horizon, channels


def _time_then_space(config: Config, record: Record, adjacency: sparse.csr_array | None) -> nn.Module:
    profile = None
    if config.model.profile and record.profile:
        freq = record.freq
        profile = DailyProfile(len(record.sensors), slots_per_day(freq), steps_per_day(freq), record.weekly)
    return TimeThenSpace(
        *_sizes(config, record), adjacency, config.model, weekly=record.weekly, profile=profile
    )


MODELS: dict[str, Callable[[Config, Record, sparse.csr_array | None], nn.Module]] = {
    "tts": _time_then_space,
    "stid": lambda config, record, adjacency: STID(*_sizes(config, record), slots_per_day(record.freq)),
    "graph-wavenet": lambda config, record, adjacency: GraphWaveNet(*_sizes(config, record), adjacency),
}


def build_forecaster(
    config: Config,
    record: Record,
    adjacency: sparse.csr_array | None,
    factory: str | Factory | None,
    sample: tuple[Tensor, Tensor],
) -> Forecaster:
    """An untrained forecaster. A foreign model is tried on `sample`, a few windows' readings and calendar."""
    sensors, window, horizon, channels = _sizes(config, record)
    if factory is None:
        model = MODELS[config.model.name](config, record, adjacency)
    else:
        factory = find_factory(factory)
        if "channels" not in named_arguments(factory):
            channels = USUAL_CHANNELS
        offered = {
            "sensors": lambda: sensors,
            "window": lambda: window,
            "horizon": lambda: horizon,
            "channels": lambda: channels,
            "adjacency": lambda: dense_adjacency(adjacency, sensors),
        }
        model = call_factory(factory, config.model.name, offered)
    zeros_missing = record.zeros == "missing"
    forecaster = Forecaster(
        model, horizon, channels, record.mean, record.std, zeros_missing, record.non_negative
    )
    if factory is not None:
        inputs = forecaster.features(*sample)
        remedy = f"It must take [batch, window, sensor, channel], here {list(inputs.shape)}."
        with blaming(config.model.name, "the model", remedy), torch.no_grad():
            forecaster.eval()(*sample)
        if config.model.diagonal != "none":
            forecaster.model = regularize(model, inputs, config.model.diagonal, config.model.strength)
    return forecaster


def dense_adjacency(adjacency: sparse.csr_array | None, sensors: int) -> Tensor:
    """What a factory is given. With no graph, each sensor is linked to itself alone."""
    return torch.eye(sensors) if adjacency is None else torch.tensor(adjacency.toarray(), dtype=torch.float32)
