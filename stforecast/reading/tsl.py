"""The datasets of tsl (torch-spatiotemporal)."""

from typing import Any

import numpy as np
import pandas as pd


def is_tsl_dataset(source: object) -> bool:
    """Told by its methods, since tsl is optional and slow to import."""
    return not isinstance(source, pd.DataFrame) and all(
        hasattr(type(source), name) for name in ("dataframe", "get_connectivity")
    )


def tsl_name(dataset: Any) -> str:
    return f"the tsl dataset {dataset.name}"


def tsl_frame(dataset: Any) -> pd.DataFrame:
    """tsl fills gaps with made-up values, which only its mask gives away."""
    frame = dataset.dataframe()
    if dataset.mask is None:
        return frame
    mask = np.asarray(dataset.mask, bool).reshape(len(frame), dataset.n_nodes, -1)
    mask = np.broadcast_to(mask, (len(frame), dataset.n_nodes, dataset.n_channels))
    return frame.where(mask.reshape(frame.shape))
