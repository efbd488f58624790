"""Which sensors and which conditions bring a sink."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc, stdtr

from stforecast.diagnosis.find.discovery import Attention
from stforecast.diagnosis.measure.sinks import Maps
from stforecast.diagnosis.trace.gradients import sum_to
from stforecast.diagnosis.trace.inputs import CallArguments
from stforecast.errors import InputError

SENSOR, MISSING = "sensor", "missing readings"
_FALSE_ALARMS = 0.01  # the chance of naming a label of one condition that brings no sink
_LEAST_GAP = 0.1  # between two sink rates, to be worth a word
_MOST_NAMED = 5


class Conditions:
    """Labels of the sequences, each as an array that broadcasts to [window, sensor]."""

    def __init__(self, inputs: CallArguments, given: Mapping[str, Any] | None) -> None:
        self._inputs = inputs
        if not isinstance(given or {}, Mapping):
            raise InputError("conditions must map names to labels, such as {'rain': [False, True, False]}.")
        self._given = {str(name): self._checked(name, labels) for name, labels in (given or {}).items()}

    def _checked(self, name: str, labels: Any) -> np.ndarray:
        array = np.asarray(labels.cpu() if hasattr(labels, "cpu") else labels)
        shaped, inputs = array[:, None] if array.ndim == 1 else array, self._inputs
        sensors = [inputs.readings.shape[axis] for axis in inputs.sensor_axes]
        if shaped.ndim != 2 or len(shaped) not in (1, inputs.windows) or shaped.shape[1] not in (1, *sensors):
            raise InputError(
                f"conditions[{name!r}] has the shape {list(array.shape)}. Give a label for each of the "
                f"{inputs.windows} windows, as [window], or for each sensor too, as [window, sensor]."
            )
        return shaped

    def rates(self, attention: Attention, maps: Maps) -> tuple[dict[str, dict[str, float]], list[str]]:
        """The sink rate of each label, as a mean over the heads, and a sentence on those that stand out."""
        real = maps.real.any(1)
        sunk = maps.sunk.mean(1)[real]
        windows = self._places(attention).get(self._inputs.window_axis, np.zeros_like(real, dtype=np.int64))
        rates, sentences = {}, []
        for name, labels in self._by_sequence(attention).items():
            groups = pd.Series(sunk).groupby(labels[real], sort=True).agg(["mean", "size"])
            groups["chance"] = _chance_over_windows(sunk, labels[real], windows[real])
            rates[name] = {str(label): float(rate) for label, rate in groups["mean"].items()}
            sentences += _standing_out(name, groups)
        if attention.key_word == "sensor":  # here a sequence holds all sensors, and one of them is the sink
            counts = np.bincount(maps.key[maps.sunk_on_key], minlength=maps.received.mass.shape[-1])
            names = self._given.get(SENSOR, np.empty((1, 0)))[0]
            names = names if len(names) == len(counts) else range(len(counts))
            rates[SENSOR] = {
                str(name): float(n / maps.real.sum()) for name, n in zip(names, counts, strict=True)
            }
        return rates, sentences

    def _places(self, attention: Attention) -> dict[int, np.ndarray]:
        """By axis of the readings, where each sequence lies on it."""
        order = attention.order
        if not order:
            return {}
        grid = np.indices([self._inputs.readings.shape[axis] for axis in order]).reshape(len(order), -1)
        return dict(zip(order, grid, strict=True))

    def _by_sequence(self, attention: Attention) -> dict[str, np.ndarray]:
        inputs, order = self._inputs, attention.order
        if not order:
            return {}
        places = self._places(attention)
        labels = {}
        if (gaps := inputs.readings.isnan()).any():
            labels[MISSING] = np.where(sum_to(gaps.float(), order).flatten().cpu() > 0, "some", "none")
        sensor_axis = next((axis for axis in inputs.sensor_axes if axis in places), None)
        if sensor_axis is not None:
            labels[SENSOR] = places[sensor_axis]
        for name, array in self._given.items():
            index = []
            for axis, size in zip((inputs.window_axis, sensor_axis), array.shape, strict=True):
                if size == 1:
                    index.append(np.zeros_like(places[order[0]]))
                elif axis in places and inputs.readings.shape[axis] == size:
                    index.append(places[axis])
            if len(index) == 2:
                labels[name] = array[tuple(index)]
        return labels


def _chance_over_windows(sunk: np.ndarray, labels: np.ndarray, windows: np.ndarray) -> pd.Series:
    """By label, of a rate so far above the rest's, where the sensors of a window may all sink together.

    This is a one-sided t-test with errors clustered by window.
    """
    cells = pd.Series(sunk).groupby([labels, windows])
    table = cells.size().unstack(fill_value=0)
    size, total = table.to_numpy(), cells.sum().unstack(fill_value=0).to_numpy()  # [label, window]
    with np.errstate(divide="ignore", invalid="ignore"):
        rate, swing, own_windows = _rate_by_window(total, size)
        rest, rest_swing, rest_windows = _rate_by_window(total.sum(0) - total, size.sum(0) - size)
        error = np.sqrt(np.sum((swing - rest_swing) ** 2, 1))
        chance = stdtr(np.minimum(own_windows, rest_windows) - 1, (rest - rate) / error)
    return pd.Series(np.nan_to_num(chance, nan=1.0), table.index)


def _rate_by_window(total: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's rate, what each window adds to its error, and the number of its windows."""
    sequences = size.sum(1, keepdims=True)
    rate = total.sum(1, keepdims=True) / sequences
    return rate[:, 0], (total - rate * size) / sequences, np.count_nonzero(size, axis=1)


def _standing_out(name: str, groups: pd.DataFrame) -> list[str]:
    rate, size = groups["mean"], groups["size"]
    sunk = rate * size
    if len(groups) < 2:
        return []
    chance = bdtrc(np.round(sunk) - 1, size, sunk.sum() / size.sum())  # of so many, at the overall rate
    chance = np.maximum(chance, groups["chance"])  # each test is too bold where the other is not
    rest = (sunk.sum() - sunk) / (size.sum() - size)
    high = rate[(chance * len(groups) < _FALSE_ALARMS) & (rate - rest >= _LEAST_GAP)]
    if high.empty:
        return []
    listed = ", ".join(f"{label} ({each:.0%})" for label, each in high.nlargest(_MOST_NAMED).items())
    more = f" and {len(high) - _MOST_NAMED} more" if len(high) > _MOST_NAMED else ""
    elsewhere = sunk.drop(high.index).sum() / size.drop(high.index).sum()
    return [f"The sink rate is high for {name}: {listed}{more}, against {elsewhere:.0%} elsewhere."]
