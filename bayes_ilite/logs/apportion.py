"""From shares to whole counts."""

from typing import Any

import numpy as np


def apportion(shares: np.ndarray, sizes: Any, tie_breaks: Any = 0.0) -> np.ndarray:
    """(row, arm) counts that add up to each row's size, by largest remainder."""
    counts = np.floor(shares * sizes).astype(np.int64)
    rank = np.argsort(np.argsort(counts - shares * sizes + tie_breaks, axis=1), axis=1)
    return counts + (rank < sizes - counts.sum(axis=1, keepdims=True))
