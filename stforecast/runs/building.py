"""From a run's config and record to its forecaster, untrained."""

from scipy import sparse
from torch import Tensor

from stforecast.config import Config
from stforecast.data.batch import Batch
from stforecast.data.scaling import slots_per_day, steps_per_day
from stforecast.models import find_model
from stforecast.models.base import Task
from stforecast.models.factories import Factory, find_factory
from stforecast.models.forecaster import Forecaster
from stforecast.models.randomness import seeded
from stforecast.models.user_model import UserModel
from stforecast.runs.record import Record


def task_of(config: Config, record: Record, adjacency: sparse.csr_array | None) -> Task:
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
    )


def build_forecaster(
    config: Config,
    record: Record,
    adjacency: sparse.csr_array | None,
    factory: str | Factory | None,
    sample: Batch[Tensor],
) -> Forecaster:
    """A user's own model comes from `factory`, and is tried on `sample`."""
    task = task_of(config, record, adjacency)
    with seeded(config.train.seed, config.model.foreign):
        if factory is None:
            model = find_model(config.model.name).build(task, config.model)
        else:
            model = UserModel(task, config.model, find_factory(factory))
        forecaster = Forecaster(
            model, record.mean, record.std, record.zeros == "missing", record.non_negative
        )
        if isinstance(model, UserModel):
            model.try_out(forecaster.scale(sample))
    return forecaster.eval()
