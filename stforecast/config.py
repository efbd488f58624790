"""Every option of a run. The defaults are the default recipe. Light, because `--help` imports it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, field_validator, model_validator

from stforecast.data.options import GraphOptions, ReadOptions
from stforecast.errors import InputError
from stforecast.settings import Settings

MOST_STEPS = 2016  # in a window or a horizon: a week of 5-minute readings
DEFAULT_STRENGTH = {"none": 0.0, "mask": 0.0, "dropout": 0.5, "penalty": 2.0}

# What a model changes in the default recipe: the peers train as they are usually trained.
_PEER = {"optimizer": "adamw", "batch_size": 32, "weight_decay": 0.01, "averaging": 0, "clip": 5}
RECIPES: dict[str, dict[str, Any]] = {
    "tts": {},
    "stid": {"train": {**_PEER, "epochs": 40, "learning_rate": 4e-3}},
    "graph-wavenet": {"train": {**_PEER, "epochs": 20, "learning_rate": 4e-3}},
}
FOREIGN_RECIPE = {"train": {**_PEER, "epochs": 10, "learning_rate": 1e-3}}


def diagonal_strength(diagonal: str, strength: float | None) -> float:
    if diagonal not in DEFAULT_STRENGTH:
        raise InputError(f"Unknown diagonal '{diagonal}'. Choose from {', '.join(DEFAULT_STRENGTH)}.")
    if strength is None:
        return DEFAULT_STRENGTH[diagonal]
    if diagonal == "dropout" and not 0 <= strength <= 1:
        raise InputError(f"The strength of dropout is a probability, from 0 to 1, not {strength}.")
    if not strength >= 0:
        raise InputError(f"The strength is subtracted from a score, so it must be 0 or more, not {strength}.")
    return strength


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
    purge: bool = Field(default=False, description="Drop windows so that no target is in two splits.")

    def fractions(self, published: tuple[float, float] | None = None) -> tuple[float, float]:
        train, test = published or (0.7, 0.2)
        train, test = self.train or train, self.test or test
        if train + test > 0.999:
            raise InputError(
                f"protocol.train ({train}) and protocol.test ({test}) leave no validation. Lower one."
            )
        return train, test


class ModelConfig(Settings):
    """The model. Keys after `strength` shape `tts` alone."""

    name: str = Field(default="tts", description="tts, stid, graph-wavenet, or your own as MODULE:FACTORY.")
    diagonal: Literal["none", "mask", "dropout", "penalty"] = Field(
        default="none", description="What is done to a step's attention to itself."
    )
    strength: float | None = Field(
        default=None, description="The penalty (default 2), or the dropout probability (default 0.5)."
    )
    attention: Literal["sdpa", "clock", "clock-causal"] = Field(
        default="sdpa", description="How one step scores another."
    )
    residual: bool = Field(default=True, description="Keep the residual around attention.")
    constant_variance: bool = Field(default=False, description="Give a clock one variance at every step.")
    width: int = Field(default=16, ge=2, le=4096, description="Channels for each step of a window.")
    heads: int = Field(default=2, ge=1, description="Attention heads; must divide `width`.")
    blocks: int = Field(default=1, ge=1, le=100, description="Temporal attention blocks.")
    feedforward: int = Field(default=32, ge=1, le=16384, description="Inner channels of a temporal block.")
    hidden: int = Field(default=64, ge=2, le=4096, description="Channels for each sensor, after time.")
    space: Literal["diffusion", "gcn"] = Field(
        default="diffusion", description="Directed diffusion, with and against the traffic, or GCN."
    )
    graph_layers: int = Field(default=3, ge=0, le=100, description="Graph convolution layers.")
    learned_graph: int = Field(
        default=16, ge=0, le=1024, description="Rank of the learned adjacency; 0 turns it off."
    )
    embeddings: bool = Field(default=True, description="Embed the sensor, time of day and day of week.")
    profile: bool = Field(default=True, description="Read each sensor's usual readings around this time.")
    dropout: float = Field(
        default=0.2,
        ge=0,
        lt=1,
        description="Chance in training of hiding an embedding; half that for a window.",
    )

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in RECIPES and ":" not in name:
            raise ValueError(f"unknown model '{name}'. Choose from {', '.join(RECIPES)}, or MODULE:FACTORY.")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        diagonal_strength(self.diagonal, self.strength)
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        if self.name != "tts":
            for key, field in type(self).model_fields.items():
                applies = key == "name" or (self.foreign and key in ("diagonal", "strength"))
                if not applies and getattr(self, key) != field.default:
                    raise ValueError(f"'{key}' has no effect on {self.name}. Leave it out.")
        return self

    @property
    def foreign(self) -> bool:
        return self.name not in RECIPES


class TrainConfig(Settings):
    """The optimisation."""

    epochs: int = Field(default=6, ge=1, le=100_000, description="Passes over the training windows.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seed of everything random.")
    batch_size: int | None = Field(
        default=None, ge=1, description="Windows a step, on each device. Default: by the size of the network."
    )
    steps_per_epoch: int | None = Field(
        default=None,
        ge=1,
        description="End an epoch after this many steps. Default: when every window is seen.",
    )
    optimizer: Literal["muon", "adamw"] = Field(
        default="muon", description="Muon for the hidden matrices and AdamW for the rest, or AdamW for all."
    )
    learning_rate: float = Field(default=4e-3, gt=0, description="Peak rate of AdamW.")
    muon_rate: float = Field(default=0.02, gt=0, description="Peak rate of Muon.")
    schedule: Literal["linear", "cosine"] = Field(
        default="linear", description="How the rates fall to 0, after rising for a tenth of the run."
    )
    weight_decay: float = Field(default=0.1, ge=0, description="Decoupled weight decay.")
    clip: float = Field(default=1.0, gt=0, description="Largest norm of the gradient.")
    averaging: float = Field(
        default=0.1,
        ge=0,
        le=1,
        description="Share of the run that the weights are averaged over; 0 for none.",
    )
    patience: int = Field(default=10, ge=1, description="Stop after this many epochs without a better one.")
    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="auto takes a GPU if there is one."
    )
    devices: int = Field(default=1, ge=1, le=64, description="GPUs, or CPU processes, to train on with DDP.")
    precision: Literal["auto", "float32", "bf16"] = Field(
        default="auto", description="Of training; auto takes bf16 where the processor has it and it pays."
    )
    compile: Literal["auto"] | bool = Field(
        default="auto", description="Compile the temporal blocks; auto does where the run is long enough."
    )


class Config(Settings):
    data: ReadOptions = Field(default_factory=ReadOptions)
    graph: GraphOptions = Field(default_factory=GraphOptions)
    protocol: ProtocolConfig = Field(default_factory=ProtocolConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    train: TrainConfig = Field(default_factory=TrainConfig)

    def flat(self) -> dict[str, Any]:
        return flatten(self.model_dump(mode="json"))


# Options common enough for a flag and a keyword of their own, by the key that each stands for.
SHORTHANDS = {
    **{name: f"data.{name}" for name in ReadOptions.model_fields},
    **{f"graph_{name}": f"graph.{name}" for name in GraphOptions.model_fields},
    "model": "model.name",
    "attention": "model.attention",
    "diagonal": "model.diagonal",
    "epochs": "train.epochs",
    "seed": "train.seed",
    "batch_size": "train.batch_size",
    "window": "protocol.window",
    "horizon": "protocol.horizon",
}


def resolve(recipe: str | Path | Mapping[str, Any] | None = None, *overrides: Mapping[str, Any]) -> Config:
    """The model's own recipe, then `recipe` (a YAML file or a mapping), then each of `overrides`."""
    source = "settings"
    if isinstance(recipe, str | Path):
        source, recipe = str(recipe), read_yaml(Path(recipe))
    given: dict[str, Any] = {}
    for layer in (recipe or {}, *overrides):
        given |= {SHORTHANDS.get(key, key): value for key, value in flatten(layer).items()}
    base = RECIPES.get(str(given.get("model.name", "tts")), FOREIGN_RECIPE)
    return Config.parse(_nest(flatten(base) | given), source)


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
    """`KEY=VALUE` texts to overrides. Values stay text for their field to convert, but for null and lists."""
    parsed: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as train.epochs=20.")
        if "." not in key and key not in SHORTHANDS:
            Config.parse({key: {}}, f"--set {assignment}")  # names the nearest key
            raise InputError(f"--set {assignment}: {key} is a section. Name a key in it, as {key}.KEY=VALUE.")
        if value.startswith("[") and value.endswith("]"):
            parsed[key] = [item.strip() for item in value[1:-1].split(",") if item.strip()]
        else:
            parsed[key] = None if value == "null" else value
    return parsed


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and not prefix:
            flat |= flatten(value, f"{key}.")
        elif value is not None or prefix or key not in Config.model_fields:  # YAML's empty section is None
            flat[f"{prefix}{key}"] = value
    return flat


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, dot, name = key.partition(".")
        if dot and section in Config.model_fields and isinstance(nested.setdefault(section, {}), dict):
            nested[section][name] = value
        else:
            nested[key] = value
    return nested
