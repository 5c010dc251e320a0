"""Rows in groups and runs. A long log is nearly always in order or in reverse, so those cost least."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

Order = np.ndarray | slice


def starts(*keys: np.ndarray) -> np.ndarray:
    """Marks the first row, and each whose keys differ from those of the row before."""
    marks = np.zeros(len(keys[0]), dtype=bool)
    marks[:1] = True
    for key in keys:
        marks[1:] |= key[1:] != key[:-1]
    return marks


def sorting(*keys: np.ndarray) -> Order:
    """An index that sorts the rows by these keys, the first foremost, and keeps ties as they are."""
    tied, falls, rises = np.ones(len(keys[0]) - 1, dtype=bool), False, False
    for key in keys:
        falls = falls or bool((tied & (key[1:] < key[:-1])).any())
        rises = rises or bool((tied & (key[1:] > key[:-1])).any())
        tied &= key[1:] == key[:-1]
        if not tied.any():
            break
    if not falls:
        return slice(None)
    return np.lexsort(keys[::-1]) if rises or tied.any() else slice(None, None, -1)


def combined(keys: Sequence[np.ndarray]) -> np.ndarray:
    """Each row's rank, from 0, among the combinations of these whole numbers."""
    order = sorting(*keys)
    changes, ranks = starts(*(key[order] for key in keys)), np.empty(len(keys[0]), dtype=np.int32)
    changes[0] = False
    ranks[order] = np.cumsum(changes, dtype=np.int32)
    return ranks


def count(*keys: np.ndarray) -> int:
    """How many different combinations there are."""
    order = sorting(*keys)
    return int(np.count_nonzero(starts(*(key[order] for key in keys))))


def first_rows(ranks: np.ndarray) -> np.ndarray:
    """Where each rank first occurs."""
    changes = np.flatnonzero(starts(ranks))
    return changes[np.unique(ranks[changes], return_index=True)[1]]


def by_appearance(*keys: np.ndarray) -> np.ndarray:
    """As `combined`, ranked by where each combination first occurs."""
    return pd.factorize(combined(keys))[0]
