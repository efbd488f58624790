"""What a probe measures. The annotations also say how each field is read back from JSON."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, PlainValidator

# Strict JSON has null in place of a number that is not finite.
Real = Annotated[float, BeforeValidator(lambda number: math.nan if number is None else number)]
Array = Annotated[np.ndarray, PlainValidator(lambda lists: np.array(lists, dtype=float))]


def finite(number: float | None) -> float | None:
    """None for a figure that is undefined, whether it is None, NaN or infinite."""
    if number is None or not math.isfinite(number):
        return None
    return float(number)


@dataclass(frozen=True)
class Skipped:
    """A softmax that is not among the `layers`.

    Attributes:
        name: Its module's name in the model.
        reason: Why it was not probed.
    """

    name: str
    reason: str


@dataclass(frozen=True)
class Sweep:
    """How a block's sensitivity to other steps falls as the window grows.

    Attributes:
        lengths: The window lengths that the block accepted.
        off_diagonal_sensitivity: The mean at each length.
        exponent: Its log-log slope.
        note: What limited the fit, if anything.
    """

    lengths: tuple[int, ...]
    off_diagonal_sensitivity: tuple[Real, ...]
    exponent: float | None
    note: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Layer:
    """One attention and its block. Matrices are `[query, key]`; None is undefined or unmeasured.

    Each `uniform_` figure is what uniform attention gives under the same mask, in the same block.
    """

    name: str
    module: str
    verdict: str
    reason: str
    advice: str = ""
    cure_flags: str = ""  # those of `stforecast train` that follow the advice, if it gives a cure
    notes: tuple[str, ...] = ()
    size: tuple[int, int]  # queries and keys
    unit: str  # what the keys run over: each is a step, patch, token, day or sensor
    other_keys: str = ""  # what to call a key instead, where the keys are not all such units
    added_keys: tuple[int, ...]  # tokens that hold no readings, such as a register
    attention: Array
    uniform_attention: Array
    head_attention: Array
    head_verdicts: tuple[str, ...]
    diagonal_mass: float | None
    uniform_diagonal_mass: float | None
    entropy: Real
    uniform_entropy: Real
    top_step: int
    top_step_mass: Real
    uniform_top_step_mass: Real
    distance_from_uniform: Real
    # Each [head]
    sink_rate: Array
    weighted_sink_rate: Array | None = None  # with each weight times the norm of its value
    sink_value: Array | None = None  # the norm of a position sink's value, over that of the others
    first_key_rate: Array
    uniform_first_key_rate: Array
    spare_mass: Array
    sink_rate_by: dict[str, dict[str, Real]]  # by condition, then label
    # With targets: relative changes in the error, by "uniform" and "self" or by head, and their intervals
    effect: dict[str, float | None] | None = None
    effect_interval: dict[str, tuple[Real, Real] | None] | None = None
    median_effect: dict[str, float | None] | None = None  # the change in the median window
    head_effect: Array | None = None
    head_effect_interval: Array | None = None
    head_median_effect: Array | None = None
    head_self_effect: Array | None = None
    head_self_effect_interval: Array | None = None
    reliance: str | None = None
    # With Jacobians
    block: str | None = None  # the module whose sensitivity this is
    has_residual: bool | None = None
    sensitivity: Array | None = None
    standard_error: Array | None = None
    uniform_sensitivity: Array | None = None
    diagonal_sensitivity: float | None = None
    off_diagonal_sensitivity: float | None = None
    uniform_diagonal_sensitivity: float | None = None
    uniform_off_diagonal_sensitivity: float | None = None
    paths: dict[str, Array] = field(default_factory=dict)
    contributions: dict[str, Array] = field(default_factory=dict)
    sweep: Sweep | None = None

    @property
    def key_word(self) -> str:
        return self.other_keys or self.unit

    @property
    def mean_sink_rate(self) -> float | None:
        """Over the heads."""
        return finite(self.sink_rate.mean())

    def __repr__(self) -> str:
        queries, keys = self.size
        return f"Layer({self.name!r}, {self.verdict}, query={queries}, key={keys})"


@dataclass(frozen=True, eq=False)
class Hops:
    """A sensor's forecast's sensitivity to the readings of one other sensor, by the hops between them.

    Each array starts with the sensor itself, and is NaN where no pair lies at that distance.

    Attributes:
        upstream: To a sensor so many links before it.
        downstream: To one so many links after it.
        beyond: To one that is further away, or not linked at all.
        sensors: How many sensors' forecasts were differentiated.
    """

    upstream: Array
    downstream: Array
    beyond: Real
    sensors: int


@dataclass(frozen=True, eq=False)
class Forecast:
    """What the probe measures of the whole model.

    Attributes:
        influence: `[forecast step, input step]`: how much the reading of each input step moves the forecast.
        standard_error: Of that estimate.
        copy_distance: How far each forecast step is from the last reading.
        copy_correlation: Their correlation.
        note: Why anything is None.
        hops: The sensitivity to other sensors, if there is a graph.
    """

    influence: Array | None = None
    standard_error: Array | None = None
    copy_distance: Array | None = None
    copy_correlation: Array | None = None
    note: str = ""
    hops: Hops | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measurements:
    """The fields of a `Diagnosis`, which adds the ways to save and show them."""

    model: str
    exact: bool
    layers: list[Layer]
    skipped: list[Skipped]
    forecast: Forecast
    note: str
    spatial: list[Layer] = field(default_factory=list)  # over sensors, even if also named in `layers`
    # With targets, as a layer's: when all `layers` and all `spatial` are made uniform at once
    effect: dict[str, float | None] | None = None
    effect_interval: dict[str, tuple[Real, Real] | None] | None = None
    median_effect: dict[str, float | None] | None = None

    @property
    def temporal(self) -> list[Layer]:
        """The `layers`, less any over sensors that the user named."""
        return [layer for layer in self.layers if layer.unit != "sensor"]

    @property
    def over_sensors(self) -> list[Layer]:
        """As `spatial`. A diagnosis that an earlier release saved has the named ones in `layers` alone."""
        by_name = {layer.name: layer for layer in (*self.layers, *self.spatial) if layer.unit == "sensor"}
        return list(by_name.values())

    @property
    def all_layers(self) -> list[Layer]:
        return [*self.temporal, *self.over_sensors]
