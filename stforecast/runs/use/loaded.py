"""A finished run in memory: what its folder holds, with the model built and its weights loaded."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load

from stforecast.config import Config
from stforecast.data.options import ReadOptions
from stforecast.errors import InputError, warn
from stforecast.faults.screen import Screen
from stforecast.host import left_as_found
from stforecast.models.custom.code import code_of
from stforecast.models.factories import Factory
from stforecast.models.forecaster import Forecaster
from stforecast.runs.store.folder import TABLES, WEIGHTS, RunFolder
from stforecast.runs.store.identity import code_changes
from stforecast.runs.store.record import Record
from stforecast.runs.store.stored_models import FixedWidth, stored_odds
from stforecast.runs.store.tables import Tables
from stforecast.runs.store.weights import load_weights
from stforecast.runs.use.forecaster import build_forecaster


@dataclass(frozen=True, eq=False)
class ReadyModel:
    """All that it takes to forecast one network."""

    record: Record
    config: Config
    screen: Screen
    forecaster: Forecaster

    @property
    def fixed_width(self) -> bool:
        """Whether it has one interval for each step ahead, and no other quantiles."""
        return isinstance(self.forecaster.odds, FixedWidth)

    def read_options(self, given: dict[str, Any]) -> ReadOptions:
        """Those of training, with the `given` ones in their place."""
        if not given:
            return self.config.data
        return ReadOptions.parse(self.config.data.model_dump(exclude={"start"}) | given)


@dataclass(frozen=True, eq=False)
class LoadedRun(ReadyModel):
    """What the package works with. Users get it wrapped in a `Run`."""

    folder: RunFolder
    tables: Tables
    factory: str | Factory | None  # of a user's own model

    @classmethod
    @left_as_found()
    def open(cls, path: str | Path, model: str | Factory | None = None) -> Self:
        folder = RunFolder.open(path)
        record, config = folder.record, folder.config
        factory = _factory(path, config, model)
        changes = [] if factory is None else code_changes(record.code, code_of(factory))
        if changes:
            warn(
                f"{path}: it was trained with other code: {'; '.join(changes)}. Its forecasts may no longer "
                "be those that it was scored on. Restore that code, or train again."
            )
        arrays = folder.tables
        with folder.reading(TABLES):
            tables = Tables.from_arrays(arrays, record, config.protocol)
        sample = tables.sample.map(torch.tensor)
        forecaster = build_forecaster(config, record, tables.adjacency, factory, sample)
        with folder.reading(TABLES):
            forecaster.odds = stored_odds(forecaster.model, tables)
            if forecaster.model.outer_scale is not None:
                forecaster.model.outer_scale.restore(torch.tensor(tables.sensor_scale))
        load_weights(forecaster.model.module, folder.read(WEIGHTS, load), folder.path / WEIGHTS)
        return cls(record, config, tables.screen(record), forecaster, folder, tables, factory)

    @property
    def path(self) -> Path:
        return self.folder.path

    def weights_hash(self) -> str:
        return self.folder.read(WEIGHTS, lambda content: hashlib.sha256(content).hexdigest())


def _factory(path: str | Path, config: Config, model: str | Factory | None) -> str | Factory | None:
    name = config.model.name
    if not config.model.foreign:
        if model not in (None, name):
            raise InputError(f"{path}: its model is the built-in {name}. Leave out --model.")
        return None
    if model is None:
        raise InputError(
            f"{path}: it was trained with the model {name}, and a run never imports code by "
            "itself. If you trust that code, name it again with --model (in Python, model=)."
        )
    return model
