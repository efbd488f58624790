"""The study file, and the runs that it asks for."""

import hashlib
import itertools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WrapValidator, field_validator, model_validator

from stforecast.config import SHORTHANDS, Config, flatten, read_yaml, resolve
from stforecast.errors import InputError
from stforecast.formatting import dataset_name
from stforecast.runs.store.stored_settings import read_recipe
from stforecast.settings import PathText, Settings, SettingsError

MOST_RUNS = 10_000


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
    """docs/reports.md describes each key."""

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


@dataclass(frozen=True, eq=False)
class StudyDataset:
    name: str
    data: Any
    graph: Any


@dataclass(frozen=True)
class Job:
    """One run."""

    label: str
    folder: Path
    config: Config
    dataset: StudyDataset
    factory: Callable[..., Any] | None  # of a model that was given as an object


@dataclass(frozen=True)
class Candidate:
    """One point of a variant's grid. A variant without a grid has a single one."""

    label: str
    point: dict[str, Any]
    folder: Path
    config: Config
    given: frozenset[str]  # the keys that the study file sets
    dataset: StudyDataset
    factory: Callable[..., Any] | None

    def job(self, seed: int) -> Job:
        config = self.config.model_copy(update={"train": self.config.train.model_copy(update={"seed": seed})})
        label, folder = f"{self.label}, seed {seed}", self.folder / f"seed-{seed}"
        return Job(label, folder, config, self.dataset, self.factory)


@dataclass(frozen=True)
class Variant:
    """On one data set, where its grid is tuned."""

    name: str
    reference: str | None
    candidates: tuple[Candidate, ...]

    @property
    def dataset(self) -> StudyDataset:
        return self.candidates[0].dataset


@dataclass(frozen=True)
class Design:
    name: str
    out: Path
    datasets: tuple[StudyDataset, ...]
    lists_datasets: bool  # it has `datasets` in place of `data`, and its results go by their names
    seeds: tuple[int, ...]
    grid_seeds: tuple[int, ...]
    variants: tuple[Variant, ...]  # of each data set in turn

    @property
    def all_seeds(self) -> list[int]:
        """With those that only tune a grid."""
        return sorted({*self.seeds, *self.grid_seeds})

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for variant in self.variants for candidate in variant.candidates]


def read_design(
    study: Path | Mapping[str, Any], out: Path | None = None, trusted: tuple[str, ...] = ()
) -> Design:
    """Check every variant's settings before anything runs. A file may name only the `trusted` models."""
    if isinstance(study, Mapping):
        source, name = "the study", out.name if out else "study"
        file = StudyFile.of(study, source)
        trusted = (*trusted, *_texts(study))  # the caller's own words, unlike those of a recipe's file
    else:
        source, name = str(study), study.stem
        file = StudyFile.of(read_yaml(study), source)
    out = out or Path("runs", name)
    only_name = dataset_name(file.data) if isinstance(file.data, str) else "data"
    entries = file.datasets or {only_name: DatasetEntry(data=file.data, graph=file.graph)}
    datasets, variants = [], []
    for own_name, entry in entries.items():
        dataset = StudyDataset(own_name, entry.data, entry.graph)
        datasets.append(dataset)
        shared = _settings(file.config) | _settings(entry.config)
        for variant_name in file.variants:
            reference = _reference(file, variant_name, source)
            try:
                candidates = _candidates(file, variant_name, dataset, shared, out)
                _check_trusted(candidates, trusted)
            except InputError as error:
                problem = error.problem if isinstance(error, SettingsError) else error
                where = f" on {own_name}" if file.datasets else ""
                raise InputError(f"{source}: variant '{variant_name}'{where}: {problem}") from None
            variants.append(Variant(variant_name, reference, candidates))
    grid_seeds = file.grid_seeds or file.seeds
    return Design(name, out, tuple(datasets), bool(file.datasets), file.seeds, grid_seeds, tuple(variants))


def _texts(value: Any) -> list[str]:
    """All that lie in it, however deep."""
    if isinstance(value, Mapping):
        return _texts(list(value.values()))
    if isinstance(value, list | tuple):
        return [text for each in value for text in _texts(each)]
    return [value] if isinstance(value, str) else []


def _reference(file: StudyFile, variant: str, source: str) -> str | None:
    common = file.reference or next(iter(file.variants))
    own = (file.variants[variant] or {}).get("reference", common)
    own = variant if own is None else str(own)
    for each in common, own:
        if each not in file.variants:
            raise InputError(
                f"{source}: the reference '{each}' is no variant. Choose from {', '.join(file.variants)}."
            )
    return None if own == variant else own


def _settings(recipe: Any) -> dict[str, Any]:
    if isinstance(recipe, str | Path):
        return _dotted(read_recipe(recipe))
    if not isinstance(recipe, Mapping | None):
        raise InputError("`config` holds settings, or the path of a YAML file of them.")
    return _dotted(recipe or {})


def describe_point(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())


def _dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {SHORTHANDS.get(key, key): value for key, value in flatten(settings).items()}


def _points(grid: Any, seeds: int) -> list[dict[str, Any]]:
    axes: dict[str, Any] = _dotted(grid) if isinstance(grid, Mapping) else {"": None}
    if not all(isinstance(values, list) and values for values in axes.values()):
        raise InputError("a grid lists the values of each key, as in `grid: {model.strength: [1, 2]}`.")
    for key, values in axes.items():
        if key.partition(".")[0] in ("data", "protocol"):
            raise InputError(
                f"a grid over {key} would compare errors on different targets. Make each value a variant."
            )
        if len(set(map(str, values))) < len(values):
            raise InputError(f"its grid lists a value of {key} twice. Remove one.")
    if (runs := math.prod(map(len, axes.values())) * seeds) > MOST_RUNS:
        raise InputError(f"its grid takes {runs:,} runs, and the limit is {MOST_RUNS:,}. List fewer values.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _candidates(
    file: StudyFile, name: str, dataset: StudyDataset, shared: dict[str, Any], out: Path
) -> tuple[Candidate, ...]:
    changes = dict(file.variants[name] or {})
    changes.pop("reference", None)
    grid, recipe = changes.pop("grid", None) or {}, changes.pop("config", None)
    for key in "data", "graph":
        if not isinstance(changes.get(key, {}), Mapping):
            raise InputError(f"it sets `{key}`, which all variants share. List several under `datasets`.")
    settings = shared | _settings(recipe) | _dotted(changes)
    factory = settings["model.name"] if callable(settings.get("model.name")) else None
    if factory is not None:
        from stforecast.models.factories import factory_name  # a worker must not import torch so early

        settings["model.name"] = factory_name(factory)
    label, folder = name, out / "runs" / _folder_name(name)
    if file.datasets:
        label = f"{name} on {dataset.name}"
        folder = out.joinpath("runs", *(_folder_name(each, capitals=True) for each in (dataset.name, name)))

    def candidate(point: dict[str, Any]) -> Candidate:
        if "train.seed" in point or settings.get("train.seed") not in (None, 0):
            raise InputError("it sets train.seed, which the study does. List the seeds under `seeds`.")
        config, given = resolve(settings, point), frozenset(settings | point)
        if not point:
            return Candidate(label, point, folder, config, given, dataset, factory)
        text = describe_point(point)
        own_folder = folder / _folder_name(text.replace(", ", ","))
        own_factory = None if "model.name" in point else factory
        return Candidate(f"{label} ({text})", point, own_folder, config, given, dataset, own_factory)

    return tuple(map(candidate, _points(grid, len(file.grid_seeds or file.seeds))))


def _check_trusted(candidates: tuple[Candidate, ...], trusted: tuple[str, ...]) -> None:
    for model in (candidate.config.model for candidate in candidates if candidate.factory is None):
        if model.foreign and model.name not in trusted:
            raise InputError(
                f"it names the model {model.name}, and a file never imports code by itself. "
                "If you trust that code, name it again with --model (in Python, model=)."
            )


def _folder_name(name: str, capitals: bool = False) -> str:
    """The name itself where every file system takes it; else what is left of it, kept distinct by a hash.

    `capitals` may stay among names that are known to differ in more than their case.
    """
    safe = re.sub(r"[^A-Za-z0-9_=,.+-]+", "-", name if capitals else name.lower())[:80].strip("-.")
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return name if safe == name != "" else f"{safe}-{digest}".lstrip("-")
