"""Every option of a run. The defaults are the default recipe. Light, because `--help` imports it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, PositiveInt, SerializeAsAny, field_validator, model_validator

from stforecast.data.options import GraphOptions, ReadOptions
from stforecast.errors import InputError
from stforecast.io.limits import MOST_STEPS
from stforecast.models import MODELS
from stforecast.models.custom.options import CustomModelOptions
from stforecast.models.lookup import find_model
from stforecast.models.options import DEFAULT_MODEL, ModelOptions
from stforecast.settings import PathText, Settings

ARGS = "model.args"  # the one setting that has keys of its own


class ProtocolConfig(Settings):
    """How a series is cut into windows and split."""

    window: int = Field(default=12, ge=1, le=MOST_STEPS, description="Steps that the model reads.")
    horizon: int = Field(default=12, ge=1, le=MOST_STEPS, description="Steps that it forecasts.")
    train: float | None = Field(
        default=None, gt=0, lt=1, description="Share of windows that train. Default: 0.7, or the catalogue's."
    )
    test: float | None = Field(
        default=None, gt=0, lt=1, description="Share of windows that test. Default: 0.2, or the catalogue's."
    )
    purge: Literal["auto"] | bool = Field(
        default="auto",
        description="Drop windows so that no target is in two splits. auto drops training windows, but keeps "
        "the published split for 12 steps in and 12 out; true drops them from training and validation.",
    )

    def fractions(self, published: tuple[float, float] | None = None) -> tuple[float, float]:
        train, test = published or (0.7, 0.2)
        train, test = self.train or train, self.test or test
        if train + test > 0.999:
            raise InputError(
                f"protocol.train ({train}) and protocol.test ({test}) leave no validation. Lower one."
            )
        return train, test


class ContextConfig(Settings):
    """What a forecast rests on besides its window."""

    history: str = Field(
        default="auto",
        description="How far back the model also reads, such as 7d, or none. "
        "auto is on where the horizon is six hours or more.",
    )
    holidays: PathText | None = Field(
        default=None, description="A country or subdivision, such as US or DE-NW, or a file of dates."
    )
    known: PathText | None = Field(
        default=None, description="A table of covariates known ahead, such as weather forecasts or events."
    )
    unit: str | None = Field(
        default=None,
        max_length=200,
        description="Of the readings, for reports: mph, say. For several targets, join theirs with +.",
    )


class TrainConfig(Settings):
    """The optimisation."""

    epochs: int = Field(
        default=5,
        ge=0,
        le=100_000,
        description="Passes over the training windows; 0 leaves the pretrained model as it is.",
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seed of everything random.")
    batch_size: int | None = Field(
        default=None, ge=1, description="Windows a step, on each device. Default: by the size of the network."
    )
    steps_per_epoch: int | None = Field(
        default=None,
        ge=1,
        description="End an epoch after this many steps. Default: by the data and the horizon.",
    )
    loss: Literal["mae", "mse", "huber"] = Field(
        default="mae", description="Of the point forecast, over the observed targets. Huber's threshold is 1."
    )
    loss_units: Literal["scaled", "data"] = Field(
        default="scaled", description="Whether the loss is of standardised errors, or in the data's units."
    )
    curriculum: int | None = Field(
        default=None,
        ge=1,
        description="Begin with the loss of the horizon's first step, and add a step every so many epochs.",
    )
    optimizer: Literal["muon", "adamw", "adam"] = Field(
        default="muon",
        description="Muon for the hidden matrices and AdamW for the rest, or AdamW or Adam for all.",
    )
    learning_rate: float = Field(default=4e-3, gt=0, description="Peak rate of AdamW or Adam.")
    epsilon: float = Field(default=1e-8, gt=0, description="Added to the denominator of AdamW or Adam.")
    muon_rate: float = Field(default=0.02, gt=0, description="Peak rate of Muon.")
    schedule: Literal["linear", "cosine", "milestones"] = Field(
        default="linear", description="How the rates fall after the warm-up: to 0, or at each milestone."
    )
    milestones: tuple[PositiveInt, ...] = Field(
        default=(), description="The epochs after which that schedule cuts the rates. With none, they stay."
    )
    milestone_factor: float = Field(
        default=0.1, gt=0, le=1, description="What each milestone multiplies them by."
    )
    warm_up: float = Field(
        default=0.02, ge=0, le=1, description="Share of the run over which the rates rise."
    )
    weight_decay: float = Field(
        default=0.1, ge=0, description="Decoupled weight decay or, with Adam, an L2 penalty."
    )
    clip: float | None = Field(default=1.0, gt=0, description="Largest norm of the gradient; null for any.")
    averaging: float = Field(
        default=0.1,
        ge=0,
        le=1,
        description="Share of the run that the weights are averaged over; 0 for none.",
    )
    patience: int | None = Field(
        default=10, ge=1, description="Stop after this many epochs without a better one; null never does."
    )
    members: int = Field(
        default=1, ge=1, le=100, description="Train so many models side by side, and forecast their mean."
    )
    probe: bool = Field(default=True, description="Probe the model's attention during and after training.")
    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="auto takes a GPU if there is one."
    )
    devices: int = Field(default=1, ge=1, le=64, description="GPUs, or CPU processes, to train on with DDP.")
    precision: Literal["auto", "float32", "bf16"] = Field(
        default="auto",
        description="Of training; auto takes bf16 where the processor has it and the model allows.",
    )
    compile: Literal["auto"] | bool = Field(
        default="auto", description="Compile the temporal blocks; auto does where the run is long enough."
    )

    @model_validator(mode="after")
    def _milestones_are_used(self) -> Self:
        if self.milestones and self.schedule != "milestones":
            raise ValueError(
                f"milestones have no effect on a {self.schedule} schedule. Set train.schedule=milestones, "
                "or train.milestones=[]."
            )
        return self


class DataConfig(Settings):
    """The part that `inspect` needs. It names no model, and so imports no torch."""

    data: ReadOptions = Field(default_factory=ReadOptions)
    graph: GraphOptions = Field(default_factory=GraphOptions)


class Config(DataConfig):
    protocol: ProtocolConfig = Field(default_factory=ProtocolConfig)
    context: ContextConfig = Field(default_factory=ContextConfig)
    model: SerializeAsAny[ModelOptions] = Field(default_factory=lambda: find_model(DEFAULT_MODEL).Options())
    train: TrainConfig = Field(default_factory=TrainConfig)

    @field_validator("model", mode="before")
    @classmethod
    def _as_its_models_options(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        return find_model(str(values.get("name", DEFAULT_MODEL))).Options.for_model(values)

    @model_validator(mode="after")
    def _learns_something(self) -> Self:
        if self.train.epochs == 0 and not find_model(self.model.name).is_pretrained:
            raise ValueError(
                f"train.epochs is 0, so {self.model.name} learns nothing. Give more, or --model pretrained."
            )
        return self

    @classmethod
    def dotted_keys(cls) -> list[str]:
        options: list[type[ModelOptions]] = [
            *(find_model(name).Options for name in MODELS),
            CustomModelOptions,
        ]
        return [*super().dotted_keys(), *(f"model.{key}" for each in options for key in each.model_fields)]

    @classmethod
    def hint(cls, key: str, values: Mapping[str, Any]) -> str:
        section, _, name = key.partition(".")
        if section == "args":
            return f"Did you mean 'model.{key}'? In Python, give it in `config`."
        if section == "model" and ":" in str(flatten(values).get("model.name")):
            return f"{super().hint(key, values)} For an argument of the factory, write {ARGS}.{name}."
        return super().hint(key, values)

    def flat(self) -> dict[str, Any]:
        """Every run of a model has the same keys, so `model.args` is one of them."""
        sections = self.model_dump(mode="json").items()
        return {f"{section}.{key}": value for section, values in sections for key, value in values.items()}

    def chosen(self) -> tuple[str, ...]:
        """The keys that differ from the defaults for this model."""
        defaults = resolve({"model.name": self.model.name}).flat()
        return tuple(key for key, value in self.flat().items() if value != defaults[key])


# Options common enough for a flag and a keyword of their own, by the key that each stands for.
SHORTHANDS = {
    **{name: f"data.{name}" for name in ReadOptions.model_fields},
    **{f"graph_{name}": f"graph.{name}" for name in GraphOptions.model_fields},
    "model": "model.name",
    "attention": "model.attention",
    "diagonal": "model.diagonal",
    "spare_key": "model.spare_key",
    "cure_layers": "model.cure_layers",
    "epochs": "train.epochs",
    "seed": "train.seed",
    "batch_size": "train.batch_size",
    "learning_rate": "train.learning_rate",
    "window": "protocol.window",
    "horizon": "protocol.horizon",
    "probe": "train.probe",
    **{name: f"context.{name}" for name in ContextConfig.model_fields},
}


def resolve(*layers: Mapping[str, Any], source: str = "settings") -> Config:
    """The model's own recipe, and then each of `layers` over it. Mistakes are blamed on `source`."""
    given: dict[str, Any] = {}
    for layer in layers:
        given |= {SHORTHANDS.get(key, key): value for key, value in flatten(layer).items()}
    base = find_model(str(given.get("model.name", DEFAULT_MODEL))).recipe
    return Config.parse(nest(flatten(base) | given), source)


def resolve_data(flags: Mapping[str, Any]) -> DataConfig:
    return DataConfig.parse(nest({SHORTHANDS[name]: value for name, value in flags.items()}))


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a YAML file.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(
            f"{path}: not plain YAML ({' '.join(str(error).split())}). Mend that line."
        ) from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: it holds no settings. Write lines of `key: value`.")
    return content


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts to overrides of a run's settings."""
    parsed = split_assignments(assignments)
    for key in parsed:
        if "." not in key and key not in SHORTHANDS:
            Config.parse({key: {}}, f"--set {key}")  # names the nearest key
            raise InputError(f"--set {key}: {key} is a section. Name a key in it, as {key}.KEY=VALUE.")
    return parsed


def split_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Values stay text for their field to convert, but for null and lists. `model.args` are YAML."""
    parsed: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as train.epochs=20.")
        if key == ARGS or key.startswith(f"{ARGS}."):
            parsed[key] = _argument(assignment, value)
        elif value.startswith("[") and value.endswith("]"):
            parsed[key] = [item.strip() for item in value[1:-1].split(",") if item.strip()]
        else:
            parsed[key] = None if value == "null" else value
    return parsed


def _argument(assignment: str, text: str) -> Any:
    if not text:
        raise InputError(f"--set {assignment}: it has no value. In a shell, put '$sensors' in single quotes.")
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        raise InputError(f"--set {assignment}: the value is not plain YAML. Put text in quotes.") from None


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and (not prefix or f"{prefix}{key}" == ARGS):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value is not None or prefix or key not in Config.model_fields:  # YAML's empty section is None
            flat[f"{prefix}{key}"] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, dot, name = key.partition(".")
        if key.startswith(f"{ARGS}.") and isinstance(nested.setdefault("model", {}), dict):
            args = nested["model"].get("args") or {}
            if isinstance(args, Mapping):  # or else it is refused in its turn
                nested["model"]["args"] = {**args, key.removeprefix(f"{ARGS}."): value}
        elif dot and section in Config.model_fields and isinstance(nested.setdefault(section, {}), dict):
            nested[section][name] = value
        else:
            nested[key] = value
    return nested
