"""What reports call the measures, the baselines, the steps and the protocol."""

from typing import NamedTuple

from stforecast.evaluation.scores import ScoredProtocol
from stforecast.formatting import format_duration


class Baseline(NamedTuple):
    style: str  # of its line
    meaning: str


class Measure(NamedTuple):
    label: str
    percent: bool = False  # a share, shown in percent. The lowest is not the best


BASELINES = {
    "last_value": Baseline("--", "repeating the latest reading"),
    "historical_average": Baseline(":", "the usual reading for the time of day"),
    "week_ago": Baseline("-", "the reading of a week before"),
}
INTERVALS = {
    "interval_score": Measure("interval score"),
    "crps": Measure("CRPS"),
    "coverage": Measure("covered %", percent=True),
    "width": Measure("width"),
}
JAMS = {
    "brier": Measure("Brier score"),
    "onset_brier": Measure("Brier score from free flow"),
    "onset_rate": Measure("onsets %", percent=True),
    "caught": Measure("onsets foreseen %", percent=True),
    "precision": Measure("alarms right %", percent=True),
}
ODDS = INTERVALS | JAMS
BORROWED = (
    "The model forecasts one number, and stforecast fitted the quantiles to its errors afterwards. "
    "So the scores of its intervals and of jams are not the model's own."
)
FITTED_RANGE = "The model forecasts one number, and stforecast fitted a range to its errors afterwards."
NO_UNIT = "In the data's units."
BORROWED_MARK = "†"
BORROWED_NOTE = f"{BORROWED_MARK} {BORROWED}"


def is_percent(measure: str) -> bool:
    return measure in ODDS and ODDS[measure].percent


def metric_label(measure: str) -> str:
    if measure in ODDS:
        return ODDS[measure].label
    return "MAPE %" if measure == "mape" else measure.upper()


def sheet_heading(measure: str) -> str:
    return f"{measure} %" if is_percent(measure) else measure


def step_label(step: int | None, freq_seconds: float | None) -> str:
    if step is None:
        return "overall"
    return f"step {step}" if freq_seconds is None else f"step {step} ({format_duration(step * freq_seconds)})"


def spaced(key: str) -> str:
    return key.replace("_", " ")


def data_label(name: str, simulated: bool) -> str:
    return f"{name} (simulated data, not real traffic)" if simulated else name


def in_unit(title: str, unit: str | None) -> str:
    return f"{title}, in {unit}" if unit else title


def with_unit(figure: str, unit: str | None) -> str:
    return f"{figure} {unit}" if unit else figure


def protocol_label(protocol: ScoredProtocol) -> str:
    windows = protocol.windows
    return (
        f"window {protocol.window}, horizon {protocol.horizon}, zeros {protocol.zeros}; "
        f"{windows.train:,} training, {windows.val:,} validation and {windows.test:,} test windows"
    )
