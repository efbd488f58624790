"""What a probe returns."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from stforecast.diagnosis.show.heatmaps import draw
from stforecast.diagnosis.show.summary import as_html, as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def off_diagonal_mean(matrix: np.ndarray) -> float:
    return float(matrix[~np.eye(len(matrix), dtype=bool)].mean())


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
        return {"format": 1, **_plain(self)}

    def figure(self) -> "Figure":
        """Heat maps of each layer's attention and sensitivity, and of the forecast's influence."""
        return draw(self.to_dict())

    def __repr__(self) -> str:
        return as_text(self.to_dict())

    def _repr_html_(self) -> str:
        return as_html(self.to_dict())


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
