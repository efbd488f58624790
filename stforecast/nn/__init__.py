"""Plain torch modules. They know no files, pandas or Lightning."""

from stforecast.nn.attention import TemporalAttention
from stforecast.nn.tts import TimeThenSpace

__all__ = ["TemporalAttention", "TimeThenSpace"]
