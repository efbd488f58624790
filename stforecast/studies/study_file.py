"""The keys of a study's file, and the checks that need no run's settings."""

from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WrapValidator, field_validator, model_validator

from stforecast.config import SHORTHANDS, Config
from stforecast.errors import InputError
from stforecast.settings import PathText, Settings


def _listed_once(seeds: Any, validate: Callable[[Any], tuple[int, ...]]) -> tuple[int, ...]:
    if not isinstance(seeds, list | tuple):
        raise ValueError(f"list them, as in [0, 1, 2], instead of {seeds!r}.")
    if len(set(seeds := validate(seeds))) < len(seeds):
        raise ValueError("a seed is listed twice, which would count one run as two. Remove one.")
    return seeds


Seed = Annotated[int, Field(ge=0, lt=2**32)]
Seeds = Annotated[tuple[Seed, ...], Field(min_length=1), WrapValidator(_listed_once)]


def _place_or_object(value: Any) -> Any:
    if isinstance(value, Mapping | bool):
        raise ValueError(
            f"give one file, folder or name instead of {value!r}. List several under `datasets`."
        )
    return str(value) if isinstance(value, PurePath | int | float) else value


Input = Annotated[Any, BeforeValidator(_place_or_object)]  # from Python, also a DataFrame or a matrix
Recipe = dict[str, Any] | PathText | None  # settings, or the file that holds them


class DatasetEntry(Settings):
    data: Input = None
    graph: Input = None
    config: Recipe = None


class StudyFile(DatasetEntry):
    """docs/reference/studies.md describes each key."""

    datasets: dict[str, DatasetEntry] | None = Field(default=None, min_length=1)
    variants: dict[str, dict[str, Any] | None] = Field(min_length=1)
    seeds: Seeds = (0, 1, 2, 3, 4)
    grid_seeds: Seeds | None = None
    reference: str | None = None

    @field_validator("datasets", mode="before")
    @classmethod
    def _data_alone_as_an_entry(cls, entries: Any) -> Any:
        if not isinstance(entries, Mapping):
            return entries
        return {name: each if isinstance(each, Mapping) else {"data": each} for name, each in entries.items()}

    @model_validator(mode="after")
    def _has_its_data(self) -> Self:
        if (self.data is None) == (self.datasets is None):
            raise ValueError("give either `data` or, for several data sets, `datasets`.")
        if self.datasets and self.graph is not None:
            raise ValueError("each data set has its own `graph`. Move it there.")
        for name, entry in (self.datasets or {}).items():
            if entry.data is None or isinstance(entry.data, list):
                raise ValueError(f"the data set '{name}' needs `data`: one file, folder or name.")
        if isinstance(self.data, list):
            raise ValueError("`data` is one file, folder or name. List several under `datasets`.")
        for names in (self.datasets, self.variants) if self.datasets else ():
            if len({name.lower() for name in names}) < len(names):
                raise ValueError(
                    f"two of {', '.join(names)} differ only in case, as folders may not. Rename one."
                )
        return self

    @classmethod
    def of(cls, content: Mapping[str, Any], source: str) -> Self:
        for key in content:
            if key not in ("seed", *cls.model_fields) and key in (*SHORTHANDS, *Config.dotted_keys()):
                raise InputError(
                    f"{source}: '{key}' is a setting of a run. Move it under `config` or a variant."
                )
        return cls.parse(content, source)

    def reference_of(self, variant: str, source: str) -> str | None:
        """The variant that this one is compared with, if any."""
        common = self.reference or next(iter(self.variants))
        own = (self.variants[variant] or {}).get("reference", common)
        own = variant if own is None else str(own)
        for each in common, own:
            if each not in self.variants:
                raise InputError(
                    f"{source}: the reference '{each}' is no variant. Choose from {', '.join(self.variants)}."
                )
        return None if own == variant else own
