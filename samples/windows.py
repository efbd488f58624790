"""Some repositories hold only their training windows. The series is put together again from those."""

import numpy as np


def join_windows(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """From `[window, step, ...]` to `[step, ...]`. Each window must start one step after the one before."""
    windows = np.concatenate([inputs, targets], axis=1)
    if not np.array_equal(windows[1:, :-1], windows[:-1, 1:]):
        raise ValueError("the windows do not follow each other step by step")
    return np.concatenate([windows[:-1, 0], windows[-1]])
