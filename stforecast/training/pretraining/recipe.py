"""What to pretrain on, and how."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from stforecast.config import read_yaml
from stforecast.data.options import GraphOptions, ReadOptions
from stforecast.models.pretrained.sizes import Architecture
from stforecast.settings import PathText, Settings

CHAIN = "chain"
MEASURES = ("speed", "flow", "occupancy")


class NetworkSource(Settings):
    """One network of the corpus. `networks` is a list of these."""

    data: PathText | None = Field(default=None, description="A file or a folder of readings.")
    read: ReadOptions = Field(
        default_factory=ReadOptions, description="Its reading options, such as resample."
    )
    graph: PathText | None = Field(
        default=None, description=f"Its roads, or `{CHAIN}` if its sensors are in driving order."
    )
    read_graph: GraphOptions = Field(default_factory=GraphOptions, description="The options of its graph.")
    holidays: PathText | None = Field(default=None, description="A code such as DE-NW, or a file of dates.")
    counted: float = Field(
        default=1,
        gt=0,
        le=1,
        description="For counts, the probability that a vehicle is kept, for a quieter road.",
    )
    simulate: Literal["freeways", "streets", "transit"] | None = Field(
        default=None, description="In place of `data`, simulate such networks."
    )
    measure: Literal[*MEASURES] = Field(  # type: ignore[valid-type]
        default="flow", description="What is simulated."
    )
    minutes: tuple[Literal[1, 2, 3, 5, 10, 15, 20, 30, 60], ...] = Field(
        default=(5,), min_length=1, description="One network is simulated for each of these intervals."
    )
    copies: int = Field(default=1, ge=1, le=1000, description="Simulate so many for each, all different.")
    share: float = Field(default=1, gt=0, description="Its weight among the networks.")
    held_out: bool = Field(default=False, description="Only report the loss on it, and never train on it.")

    @property
    def simulations(self) -> int:
        return len(self.minutes) * self.copies if self.simulate else 0

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.data is None) == (self.simulate is None):
            raise ValueError("give each network either `data` or `simulate`.")
        return self


class Sampling(Settings):
    """How batches are drawn. All but the first three are probabilities, for each group of sensors."""

    groups: int = Field(
        default=256, ge=1, le=65536, description="Groups of 8 neighbouring sensors in a step."
    )
    focus: float = Field(default=1, ge=0, le=4, description="How strongly windows with jams are preferred.")
    holidays: float = Field(
        default=3, ge=1, le=100, description="How much likelier a holiday or its eve is drawn."
    )
    short_history: float = Field(default=0.25, ge=0, le=1, description="Of a history that is cut short.")
    later_block: float = Field(
        default=0.2, ge=0, le=0.5, description="Of a forecast past the first 12 steps."
    )
    no_graph: float = Field(default=0.3, ge=0, le=1, description="Of doing without the road graph.")
    outage: float = Field(default=0.03, ge=0, le=1, description="Of losing the last readings.")
    warp: float = Field(default=0.4, ge=0, le=1, description="Of raising the readings to a power near 1.")
    noise: float = Field(default=0.4, ge=0, le=1, description="Of making speeds noisier.")
    lost_days: float = Field(default=0.5, ge=0, le=1, description="Of losing some of the earlier days.")
    merge: float = Field(default=0.2, ge=0, le=1, description="Of adding another group's readings.")


class PretrainingRecipe(Settings):
    """The settings of `pretrain`."""

    networks: tuple[NetworkSource, ...] = Field(default=(), description="The corpus, besides any DATA.")
    model: Architecture = Field(default_factory=Architecture)
    sampling: Sampling = Field(default_factory=Sampling)
    weights: PathText | None = Field(
        default=None, description="Go on from this file, or from `shipped`. Default: from nothing."
    )
    hold_out: bool = Field(default=True, description="If false, the held-out networks are trained on too.")
    steps: int = Field(default=10_000, ge=1, description="Steps of training.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seed of everything random.")
    learning_rate: float = Field(default=3e-3, gt=0, description="Peak rate of AdamW.")
    muon_rate: float = Field(default=0.01, gt=0, description="Peak rate of Muon.")
    weight_decay: float = Field(default=0.06, ge=0, description="Decoupled weight decay.")
    dropout: float = Field(default=0.1, ge=0, lt=1, description="In the feed-forward layers.")
    median_weight: float = Field(default=0.2, ge=0, lt=1, description="The median's extra share of the loss.")
    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="auto takes a GPU if there is one."
    )
    compile: Literal["auto"] | bool = Field(
        default="auto", description="auto compiles the network for a long run on a CPU."
    )
    workers: int | None = Field(
        default=None,
        ge=0,
        le=256,
        description="Processes that simulate and draw batches. Default: up to 14 for a GPU.",
    )


def resolve_pretraining(
    config: str | Path | Mapping[str, Any] | None, overrides: Mapping[str, Any]
) -> PretrainingRecipe:
    """`overrides` has dotted keys, such as `model.width`."""
    is_file = isinstance(config, str | Path)
    given = read_yaml(Path(config)) if isinstance(config, str | Path) else dict(config or {})
    for key, value in overrides.items():
        section, dot, name = key.partition(".")
        before = given.get(section)
        given[section] = (
            (dict(before) if isinstance(before, Mapping) else {}) | {name: value} if dot else value
        )
    return PretrainingRecipe.parse(given, str(config) if is_file else "settings")
