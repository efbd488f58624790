"""The table of errors by horizon, before it is given a form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from stforecast.evaluation.metrics import METRICS, Scores

UNDEFINED = "n/a"


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]


def shown_steps(horizon: int) -> list[int]:
    """A quarter, a half and all of the horizon: steps 3, 6 and 12 of the usual 12."""
    return sorted({max(horizon // 4, 1), max(horizon // 2, 1), horizon})


def step_label(step: int, freq_seconds: float | None) -> str:
    return f"step {step}" if freq_seconds is None else f"step {step} ({step * freq_seconds / 60:g} min)"


def figure(value: float | None, digits: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:.{digits}f}"


def score_table(forecasters: Mapping[str, Scores], freq_seconds: float | None) -> Table:
    """A row for each metric and forecaster, and a column for each shown step."""
    steps = shown_steps(len(next(iter(forecasters.values()))["mae"]))
    rows = [
        [
            "MAPE %" if metric == "mape" else metric.upper(),
            name,
            *(figure(scores[metric][step - 1]) for step in steps),
            figure(scores["overall"][metric]),
        ]
        for metric in METRICS
        for name, scores in forecasters.items()
    ]
    return Table(["", "", *(step_label(step, freq_seconds) for step in steps), "overall"], rows)


def inert(text: str) -> str:
    """For CSV: an apostrophe before what a spreadsheet would run as a formula. A plain number is none."""
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-]?\d+(\.\d+)?", text)
    return f"'{text}" if formula else text
