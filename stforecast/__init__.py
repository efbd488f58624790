"""Spatio-temporal traffic forecasting, with a probe for attention sinks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stforecast.errors import InputError, InputWarning
from stforecast.host import left_as_found
from stforecast.version import __version__ as __version__

if TYPE_CHECKING:
    from stforecast import nn
    from stforecast.api.pretraining import pretrain
    from stforecast.api.reports import report
    from stforecast.api.run import Run, load
    from stforecast.api.scoring import score
    from stforecast.api.training import train
    from stforecast.api.zero_shot import forecast
    from stforecast.backtesting import backtest
    from stforecast.diagnosis import probe, regularize
    from stforecast.reading.health import health
    from stforecast.studies.study import Study, study

__all__ = [
    "InputError",
    "InputWarning",
    "Run",
    "Study",
    "backtest",
    "forecast",
    "health",
    "load",
    "nn",
    "pretrain",
    "probe",
    "regularize",
    "report",
    "score",
    "study",
    "train",
]

# Imported on first use, because torch takes seconds and `--help` must not.
_HOMES = {
    "train": "api.training",
    "load": "api.run",
    "forecast": "api.zero_shot",
    "pretrain": "api.pretraining",
    "backtest": "backtesting",
    "health": "reading.health",
    "report": "api.reports",
    "score": "api.scoring",
    "study": "studies.study",
    "Study": "studies.study",
    "Run": "api.run",
    "probe": "diagnosis",
    "regularize": "diagnosis",
}


@left_as_found()
def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"stforecast.{_HOMES[name]}"), name)
    if name in ("nn", "diagnosis"):
        return import_module(f"stforecast.{name}")
    raise AttributeError(f"module 'stforecast' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
