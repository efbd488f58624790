"""The options of a custom model. Light, because `--help` imports it."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any, Literal

from pydantic import Field, field_validator

from stforecast.models.options import DiagonalOptions

CALLS = ("torch-mts", "basicts-0.5", "basicts-1", "time-series-library", "tsl", "plain")
EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+")  # PyYAML takes 1e-3 for text


class CustomModelOptions(DiagonalOptions):
    """A [custom model](custom-models.md): your own, or a published one."""

    args: dict[str, Any] = Field(
        default_factory=dict,
        description="Keywords for the factory, each set as model.args.NAME. A value such as $sensors stands "
        "for that size of the data.",
    )
    call: Literal["auto", *CALLS] = Field(  # type: ignore[valid-type]
        default="auto", description="How the model is called. auto goes by the names of forward's parameters."
    )
    channels: int | None = Field(
        default=None,
        ge=1,
        description="How many channels it reads, of the reading, the time of day, the weekday and so on. "
        "Default: 3, or all if the factory names `channels`.",
    )
    scaling: Literal["network", "sensor"] = Field(
        default="network",
        description="Standardise its readings by the network's mean and spread, or by each sensor's own.",
    )
    teacher_forcing: bool = Field(
        default=True, description="In training, give the targets to a model whose forward asks for them."
    )
    init: Literal["own", "xavier"] = Field(
        default="own",
        description="xavier draws all weights anew, as some authors' training scripts do. own keeps the "
        "model's, and draws only those that it left uninitialised.",
    )

    @classmethod
    def instead_of(cls, key: str) -> str:
        return f"Leave it out or, for an argument of the factory, write model.args.{key}."

    @field_validator("args")
    @classmethod
    def _are_plain_keywords(cls, args: dict[str, Any]) -> dict[str, Any]:
        for name in args:
            if not name.isidentifier():
                raise ValueError(f"'{name}' cannot be a keyword. Give a nested mapping as one value.")
        return {name: _plain(name, args[name]) for name in sorted(args)}

    def __hash__(self) -> int:
        return hash((self.name, *self.args))


def _plain(name: str, value: Any) -> Any:
    """As it will be read back from the run's `config.yaml`."""
    if isinstance(value, str) and EXPONENT.fullmatch(value):
        value = float(value)
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, list | tuple):
        return [_plain(name, item) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(name, item) for key, item in value.items()}
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    raise ValueError(
        f"{name} is a {type(value).__name__} that a run cannot store. Give finite numbers, text, lists or "
        "mappings, and bind anything else to the factory with functools.partial."
    )
