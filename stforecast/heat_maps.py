"""What the probe's figure and the report share. It imports no torch, so that a report starts quickly."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

OCTAVES = {-3: "1/8", -2: "1/4", -1: "1/2", 0: "1", 1: "2", 2: "4", 3: "8"}  # as multiples of uniform


def sinks_first(verdicts: Sequence[str], most: int) -> list[int]:
    """With more to draw than room, the sunk ones must not be those left out."""
    return sorted(sorted(range(len(verdicts)), key=lambda at: not verdicts[at].endswith("sink"))[:most])


def draw_ratio(axes: Any, values: Any, uniform: Any, pixels: int = 4096, extent: Any = None) -> Any:
    """Grey where uniform attention gives nothing, or the value is unknown."""
    both = np.array([values, uniform], float)
    for axis, size in enumerate(both.shape[1:], 1):  # the ratio of two sums of cells is that of their means
        both = np.add.reduceat(both, np.arange(0, size, math.ceil(size / pixels)), axis)
    octaves = np.log2((both[0] / np.where(both[1] > 0, both[1], np.nan)).clip(1e-9))
    image = axes.imshow(octaves, "RdBu_r", extent=extent, origin="upper", aspect="auto", interpolation="none")
    image.set(cmap=image.cmap.with_extremes(bad="#b9bfc7"), clim=(min(OCTAVES), max(OCTAVES)))
    return image
