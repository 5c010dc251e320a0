"""A column of the log as a condition: one level for each episode."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_ilite import limits
from bayes_ilite.errors import InputError, listing
from bayes_ilite.logs.data import LogData
from bayes_ilite.logs.given import LEFT_OUT
from bayes_ilite.logs.labels import case_twins, natural_key, plain


class Condition(NamedTuple):
    """Its levels in order, and each episode's position among them."""

    levels: list[Any]
    of_episode: np.ndarray


def read_condition(log: LogData, name: str, row_episode: Callable[[np.ndarray], np.ndarray]) -> Condition:
    """Empty cells take the level of the others in their episode."""
    episode, cells = _cells(log, name, row_episode)
    codes, labels = pd.factorize(cells.map(plain, na_action="ignore").astype(object).mask(lambda x: x == ""))
    episode, codes = episode[codes >= 0], codes[codes >= 0]
    chosen = np.full(log.n_episodes, -1)
    chosen[episode] = codes

    def where(number: Any) -> str:
        return ", ".join(f"{key} {label}" for key, label in log.episodes.iloc[int(number)].items()) or "the log"

    if (differs := chosen[episode] != codes).any():
        raise InputError(
            f"by={name!r} needs one level in each episode, and it changes within {where(episode[differs.argmax()])}; "
            "if the learner starts afresh with each level, make that column part of the episode"
        )
    if (chosen < 0).any():
        raise InputError(f"column {name!r} is empty throughout {where(chosen.argmin())}; fill it in")
    if twins := case_twins(labels.tolist()):
        raise InputError(f"{twins[0]!r} and {twins[1]!r} in column {name!r} differ only by case; use one spelling")
    ranked = getattr(cells.dtype, "ordered", False)
    key = list(map(plain, cells.cat.categories)).index if ranked else natural_key
    levels = sorted(map(plain, labels), key=key)
    return Condition(levels, pd.Index(levels, dtype=object).get_indexer(labels)[chosen])


def _cells(log: LogData, name: str, row_episode: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, pd.Series]:
    """Each cell's episode, and the cells."""
    given = log.given
    if given is not None and (cells := given.column(name)) is not None:
        used = given.rows != LEFT_OUT
        return row_episode(given.rows[used]), cells[used]
    if name in log.episodes:
        return np.arange(log.n_episodes), log.episodes[name]
    if given is None:
        raise InputError(
            f"by={name!r} names no column of the log: only one that was read from a table of up to "
            f"{limits.KEPT_ROWS:,} rows has other columns"
        )
    raise InputError(f"by={name!r} names no column of the log; they are {listing(given.cells.columns, 20)}")
