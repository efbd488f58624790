"""What a probe returns."""

import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from stforecast.diagnosis.show.heatmaps import draw
from stforecast.diagnosis.show.summary import as_html, as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Skipped:
    """A softmax that was not probed."""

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
    """One temporal attention and its block. Matrices are [query, key]; None is undefined or unmeasured.

    Each `uniform_` figure is what uniform attention gives under the same mask, in the same block.
    """

    name: str
    module: str
    verdict: str
    reason: str
    advice: str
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
        queries, keys = self.attention.shape
        return f"Layer({self.name!r}, {self.verdict}, query={queries}, key={keys})"


@dataclass(frozen=True, eq=False)
class Forecast:
    """The whole model. `influence` is [forecast step, input step]; `note` says why anything is None."""

    influence: np.ndarray | None = None
    standard_error: np.ndarray | None = None
    copy_distance: np.ndarray | None = None
    copy_correlation: np.ndarray | None = None
    note: str = ""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis:
    """A model's temporal attention layers in call order, the softmaxes left out, and its forecast."""

    model: str
    exact: bool
    layers: list[Layer]
    skipped: list[Skipped]
    forecast: Forecast
    note: str

    def to_dict(self) -> dict[str, Any]:
        """Every field as strict JSON: arrays become lists, and numbers that are not finite become None."""
        text = json.dumps({"format": 1, **asdict(self)}, default=np.ndarray.tolist)
        return json.loads(text, parse_constant=lambda _: None)

    def figure(self) -> "Figure":
        """Heat maps of each layer's attention and sensitivity, and of the forecast's influence."""
        return draw(self.to_dict())

    def __repr__(self) -> str:
        return as_text(self.to_dict())

    def _repr_html_(self) -> str:
        return as_html(self.to_dict())
