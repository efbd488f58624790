"""The runs that a study's file asks for: one for each data set, variant, point of a grid and seed."""

import hashlib
import itertools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stforecast.config import SHORTHANDS, Config, flatten, read_yaml, resolve
from stforecast.errors import InputError
from stforecast.formatting import dataset_name
from stforecast.runs.store.stored_settings import read_recipe
from stforecast.settings import SettingsError
from stforecast.studies.study_file import DatasetEntry, StudyFile

MOST_RUNS = 10_000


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
            reference = file.reference_of(variant_name, source)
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
