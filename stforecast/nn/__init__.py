"""Layers, as plain torch modules. They know no files, pandas or Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stforecast.models.tts import TimeThenSpace
    from stforecast.nn.attention import TemporalAttention

__all__ = ["TemporalAttention", "TimeThenSpace"]

# Imported on first use, because `--help` reads `options` and must not wait for torch.
_HOMES = {"TemporalAttention": "nn.attention", "TimeThenSpace": "models.tts"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stforecast.nn' has no attribute '{name}'")
    return getattr(import_module(f"stforecast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
