"""The range that a forecast cannot leave."""

from typing import Any, NamedTuple

import numpy as np


class Bounds(NamedTuple):
    """Each is a number, or an array `[target]`."""

    low: Any = -np.inf
    high: Any = np.inf

    def of_target(self, target: int) -> "Bounds":
        return Bounds(self.low[target], self.high[target])

    def clip(self, values: np.ndarray) -> np.ndarray:
        """The targets, if there are several, are the last axis."""
        return values.clip(self.low, self.high).astype(values.dtype, copy=False)

    def clip_quantiles(self, quantiles: np.ndarray) -> np.ndarray:
        """`[..., target, level]`."""
        return self.clip(quantiles.swapaxes(-1, -2)).swapaxes(-1, -2)


UNBOUNDED = Bounds()
