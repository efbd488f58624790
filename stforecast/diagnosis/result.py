"""What a probe returns."""

import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from stforecast.diagnosis.show.heatmaps import draw
from stforecast.diagnosis.show.summary import as_html, as_text
from stforecast.heat_maps import pooled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAPS, _MOST_SENSORS = ("attention", "uniform_attention", "head_attention"), 128


@dataclass(frozen=True)
class Skipped:
    """A softmax that is not among the `layers`."""

    name: str
    reason: str


@dataclass(frozen=True)
class Sweep:
    """The mean off-diagonal sensitivity at each length that the block accepted, and its log-log slope."""

    lengths: tuple[int, ...]
    off_diagonal_sensitivity: tuple[float, ...]
    exponent: float | None
    note: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Layer:
    """One attention and its block. Matrices are [query, key]; None is undefined or unmeasured.

    Each `uniform_` figure is what uniform attention gives under the same mask, in the same block.
    """

    name: str
    module: str
    verdict: str
    reason: str
    advice: str = ""
    notes: tuple[str, ...] = ()
    size: tuple[int, int]  # queries and keys
    unit: str  # what a key is: a step, patch, token or sensor
    added_keys: tuple[int, ...]  # the first or last, if it is a token that the model adds
    attention: np.ndarray
    uniform_attention: np.ndarray
    head_attention: np.ndarray
    head_verdicts: tuple[str, ...]
    diagonal_mass: float | None
    uniform_diagonal_mass: float | None
    entropy: float
    uniform_entropy: float
    top_step: int
    top_step_mass: float
    uniform_top_step_mass: float
    distance_from_uniform: float
    # Each [head]
    sink_rate: np.ndarray
    weighted_sink_rate: np.ndarray | None = None  # with each weight times the norm of its value
    sink_value: np.ndarray | None = None  # the norm of a position sink's value, over that of the others
    first_key_rate: np.ndarray
    uniform_first_key_rate: np.ndarray
    spare_mass: np.ndarray
    sink_rate_by: dict[str, dict[str, float]]  # by condition, then label
    # With targets: relative changes in the error, by "uniform" and "self" or by head, and their intervals
    effect: dict[str, float | None] | None = None
    effect_interval: dict[str, tuple[float, float] | None] | None = None
    head_effect: np.ndarray | None = None
    head_effect_interval: np.ndarray | None = None
    head_self_effect: np.ndarray | None = None
    head_self_effect_interval: np.ndarray | None = None
    reliance: str | None = None
    # With Jacobians
    block: str | None = None  # the module whose sensitivity this is
    has_residual: bool | None = None
    sensitivity: np.ndarray | None = None
    standard_error: np.ndarray | None = None
    uniform_sensitivity: np.ndarray | None = None
    diagonal_sensitivity: float | None = None
    off_diagonal_sensitivity: float | None = None
    uniform_diagonal_sensitivity: float | None = None
    uniform_off_diagonal_sensitivity: float | None = None
    paths: dict[str, np.ndarray] = field(default_factory=dict)
    contributions: dict[str, np.ndarray] = field(default_factory=dict)
    sweep: Sweep | None = None

    def __repr__(self) -> str:
        queries, keys = self.size
        return f"Layer({self.name!r}, {self.verdict}, query={queries}, key={keys})"


@dataclass(frozen=True, eq=False)
class Hops:
    """A sensor's forecast's sensitivity to the readings of one other sensor, by the hops between them.

    Each array starts with the sensor itself, and is NaN where no pair lies at that distance.
    """

    upstream: np.ndarray
    downstream: np.ndarray
    beyond: float  # further away, or not linked at all
    sensors: int  # whose forecasts were differentiated


@dataclass(frozen=True, eq=False)
class Forecast:
    """The whole model. `influence` is [forecast step, input step]; `note` says why anything is None."""

    influence: np.ndarray | None = None
    standard_error: np.ndarray | None = None
    copy_distance: np.ndarray | None = None
    copy_correlation: np.ndarray | None = None
    note: str = ""
    hops: Hops | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis:
    """A model's temporal attention in call order, its other softmaxes, and its forecast."""

    model: str
    exact: bool
    layers: list[Layer]
    skipped: list[Skipped]
    forecast: Forecast
    note: str
    spatial: list[Layer] = field(default_factory=list)  # those of the skipped that attend over sensors
    # With targets, as a layer's: when all `layers` and all `spatial` are made uniform at once
    effect: dict[str, float | None] | None = None
    effect_interval: dict[str, tuple[float, float] | None] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Every field as strict JSON: arrays become lists, and numbers that are not finite become None.

        A map over more than 128 sensors is reduced to the means of squares of cells.
        """
        fields = asdict(self)
        for layer in fields["spatial"]:
            layer.update({name: pooled(layer[name], _MOST_SENSORS) for name in _MAPS})
        text = json.dumps({"format": 1, **fields}, default=np.ndarray.tolist)
        return json.loads(text, parse_constant=lambda _: None)

    def figure(self) -> "Figure":
        """Heat maps of each layer's attention and sensitivity, and of the forecast's influence."""
        return draw(self.to_dict())

    def __repr__(self) -> str:
        return as_text(self.to_dict())

    def _repr_html_(self) -> str:
        return as_html(self.to_dict())
