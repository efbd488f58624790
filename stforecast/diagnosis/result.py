"""What a probe returns, with the one writer and the one reader of its JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from stforecast.diagnosis.show.figure import as_figure
from stforecast.diagnosis.show.frame import as_frame
from stforecast.diagnosis.show.maps import MOST_SENSORS, pooled
from stforecast.diagnosis.show.text import as_html, as_text
from stforecast.diagnosis.values import Measurements
from stforecast.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAPS = ("attention", "uniform_attention", "head_attention")
_BY_HEAD = ("sink_rate", "first_key_rate", "uniform_first_key_rate", "spare_mass")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis(Measurements):
    """What `probe` returns. It prints as tables, and shows heat maps in a notebook.

    Attributes:
        model: The name of the model's class.
        exact: Whether the sensitivities were computed, and not estimated.
        layers: The temporal attention, in the order of its calls.
        spatial: The attention over sensors.
        skipped: The softmaxes that were not probed.
        forecast: The figures for the whole model.
        note: A remark on the whole diagnosis, such as that no attention was found.
        effect: With targets, the relative change in the error when all layers are made uniform at once.
        effect_interval: Its 95% confidence interval.
        median_effect: That change in the median window.
    """

    def to_dict(self) -> dict[str, Any]:
        """Every field as strict JSON: arrays become lists, and numbers that are not finite become None.

        A map over more than 128 sensors is reduced to the means of squares of cells.
        """
        fields = asdict(self)
        for layer in fields["spatial"]:
            layer.update({name: pooled(layer[name], MOST_SENSORS) for name in _MAPS})
        text = json.dumps({"format": 1, **fields}, default=np.ndarray.tolist)
        return json.loads(text, parse_constant=lambda _: None)

    def table(self, by: Literal["layer", "head"] = "layer") -> pd.DataFrame:
        """The verdicts and figures. What is unmeasured is NaN.

        Args:
            by: Whether there is a row for each `layer` or for each `head`.
        """
        return as_frame(self, by)

    def figure(self) -> "Figure":
        """Heat maps of each layer's attention and sensitivity, and of the forecast's influence."""
        return as_figure(self)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def read_diagnosis(document: Mapping[str, Any]) -> Diagnosis:
    """The inverse of `Diagnosis.to_dict`. A null is NaN in an array, and in a field that cannot be None."""
    try:
        return _reader().validate_python(dict(document))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"The diagnosis cannot be read at {place}: {first['msg']}.") from None


@cache
def _reader() -> TypeAdapter[Diagnosis]:
    return TypeAdapter(Diagnosis)


def completed(document: Mapping[str, Any]) -> dict[str, Any]:
    """A diagnosis's JSON whose layers may have only their mean maps. What they lack becomes unmeasured."""
    layers = []
    for layer in document["layers"]:
        unmeasured = {
            "size": np.shape(layer["attention"]),
            "unit": "step",
            "added_keys": [],
            "sink_rate_by": {},
            **dict.fromkeys(_BY_HEAD, [None] * len(layer["head_attention"])),
        }
        layers.append(unmeasured | layer)
    return {**document, "layers": layers}


def draw(diagnosis: Mapping[str, Any]) -> "Figure":
    """Draw `Diagnosis.to_dict()`, or any run's `probe.json`: a row for each layer, then the whole model.

    Attention is shown as a multiple of uniform attention on one fixed scale, so a flat map is white.

    Args:
        diagnosis: The result of `to_dict()`, or the parsed file.
    """
    return read_diagnosis(completed(diagnosis)).figure()
