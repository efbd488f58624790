"""From a run's config and record to its forecaster, untrained."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from stforecast.config import Config
from stforecast.data.batch import Batch
from stforecast.data.history import HistoryPlan
from stforecast.data.scaling import slots_per_day, steps_per_day
from stforecast.errors import InputError
from stforecast.models.base import Model, Task
from stforecast.models.cure import cure
from stforecast.models.cure_options import CureOptions
from stforecast.models.ensemble import Ensemble
from stforecast.models.factories import Factory, find_factory
from stforecast.models.forecaster import Forecaster, KnownScale
from stforecast.models.lookup import find_model
from stforecast.models.user_model import UserModel
from stforecast.nn.randomness import seeded
from stforecast.runs.store.record import Record
from stforecast.runs.store.stored_models import model_class


def task_of(config: Config, record: Record, adjacency: sparse.csr_array | None) -> Task:
    context, untrained = record.context, {*record.untrained}
    return Task(
        sensors=len(record.sensors),
        window=config.protocol.window,
        horizon=config.protocol.horizon,
        channels=len(record.channels),
        adjacency=adjacency,
        steps_per_day=steps_per_day(record.freq),
        slots=slots_per_day(record.freq),
        daily=record.profile,
        weekly=record.weekly,
        yearly=context.yearly,
        targets=record.targets,
        lags=context.lags,
        like_days=context.like_days,
        pretrained=None if record.pretrained is None else record.pretrained.architecture,
        drifts=context.drifts,
        holidays=None if context.holidays is None else context.numbered_holidays(),
        weekend=context.weekend,
        known=0 if context.known is None else len(context.known.mean),
        untrained=tuple(place for place, sensor in enumerate(record.sensors) if sensor in untrained),
        by_sensor=config.model.sensor_scale and context.drifts,
        zero=tuple(-mean / std for mean, std in zip(record.mean, record.std, strict=True)),
    )


def history_plan(config: Config, record: Record) -> HistoryPlan | None:
    return find_model(config.model.name).history_plan(task_of(config, record, None))


def build_forecaster(
    config: Config,
    record: Record,
    adjacency: sparse.csr_array | None,
    factory: str | Factory | None,
    sample: Batch[Tensor] | None,
    *,
    fresh: bool = False,
) -> Forecaster:
    """A user's own model comes from `factory`. It is tried on `sample`, as is any model that gets a cure.

    A `fresh` one is to begin a training, so it takes up any pretrained weights.
    """
    task = task_of(config, record, adjacency)
    known = record.context.known
    scale = KnownScale() if known is None else KnownScale(known.low, known.high, known.mean, known.std)
    with seeded(config.train.seed, config.model.foreign):
        if factory is None:
            kind = model_class(config.model.name, record.legacy)
            members = [kind.build(task, config.model.as_built()) for _ in range(config.train.members)]
            model = members[0] if len(members) == 1 else Ensemble(members)
        elif config.train.members > 1:
            raise InputError("train.members works with the built-in models alone. Leave it out.")
        else:
            model = UserModel(task, config.model, find_factory(factory))
        forecaster = Forecaster(model, record.mean, record.std, record.bounds, scale)
        if isinstance(model, UserModel) and sample is not None:
            model.try_out(forecaster.scale(sample))
        if fresh:  # before the cure, which sets each spare key by the scores of its head
            model.load_pretrained()
        if isinstance(config.model, CureOptions) and sample is not None:
            cure(forecaster.eval(), config.model, sample, warns=fresh)
    return forecaster.eval()


@dataclass(frozen=True)
class ScaledRows:
    """Each pass reads the rows anew, since they may not fit in memory."""

    forecaster: Forecaster
    rows: Callable[[], Iterator[Batch[np.ndarray]]]

    def __iter__(self) -> Iterator[Batch[Tensor]]:
        return (self.forecaster.scale(each.map(torch.tensor)) for each in self.rows())


def show_training_rows(forecaster: Forecaster, rows: Callable[[], Iterator[Batch[np.ndarray]]]) -> None:
    for model in forecaster.model.modules() if isinstance(forecaster.model, Ensemble) else [forecaster.model]:
        if isinstance(model, Model):
            model.observe(ScaledRows(forecaster, rows))
