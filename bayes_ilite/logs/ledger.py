"""Ledger: a log's pulls and its known rewards, arm by arm.

A *track* is one arm in one episode. It opens with an empty *entry*, and has another for each batch with a pull of it.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.data import MISSED

# More than any log's batches.
_SPAN = 2**32


def checked_rewards(log: ActionLog, rewards: np.ndarray, successes: bool, may_be_empty: bool) -> np.ndarray:
    """By row, with 0 where nothing was pulled. Empty ones are NaN."""
    pulls = np.where(log.actions == MISSED, 0, 1 if log.counts is None else log.counts)
    rewards = np.where(pulls > 0, rewards, 0.0)
    wrong = np.isinf(rewards) | (np.isnan(rewards) & (not may_be_empty))
    wrong |= successes & ((rewards < 0) | (rewards > pulls))
    if wrong.any():
        row = int(wrong.argmax())
        where = f"{log.layout.name_row(row)}, for arm {log.arms[log.actions[row]]},"
        remedy = "; correct it, or leave it empty if it is not known" * may_be_empty
        raise InputError(f"the reward at {where} is not a number{' of successes' * successes}{remedy}")
    return rewards


class Recall(NamedTuple):
    """By (choice, arm): the last entry whose rewards had arrived, and the number of updates since."""

    entry: np.ndarray
    age: np.ndarray


@dataclass(frozen=True, eq=False)
class Ledger:
    """The arrays are by entry, in order of track and batch; an opening entry has its episode's first batch.

    Of an entry's `pulls`, `known` have known rewards. These come from so many `rows`, add up to `sums`, and
    have the sum of squares `scatter` about their average.
    """

    arms: int
    track: np.ndarray
    batch: np.ndarray
    pulls: np.ndarray
    known: np.ndarray
    rows: np.ndarray
    sums: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, log: ActionLog, rewards: np.ndarray | None) -> "Ledger":
        """`rewards` are by row, and NaN where hidden."""
        layout, counts = log.layout, np.ones(len(log.actions)) if log.counts is None else log.counts
        rows = np.flatnonzero((log.actions != MISSED) & (counts > 0))
        batch, span = layout.batch_of(rows), log.n_batches + 1
        openings = np.arange(log.n_episodes * log.n_arms) * span
        pulled = (layout.episode_of(batch) * log.n_arms + log.actions[rows]) * span + batch + 1
        keys, entry = np.unique(np.append(pulled, openings), return_inverse=True)
        entry, counts, (track, place) = entry[: len(rows)], counts[rows], np.divmod(keys, span)
        earned = np.full(len(rows), np.nan) if rewards is None else rewards[rows]
        seen, earned = ~np.isnan(earned), np.nan_to_num(earned)
        pulls, known, n_rows, sums = (np.bincount(entry, x, len(keys)) for x in (counts, counts * seen, seen, earned))
        squares = seen * counts * (earned / counts - (sums / np.maximum(known, 1))[entry]) ** 2
        batch = np.where(place > 0, place - 1, log.episode_starts[track // log.n_arms])
        return cls(log.n_arms, track, batch, pulls, known, n_rows, sums, np.bincount(entry, squares, len(keys)))

    @cached_property
    def opens(self) -> np.ndarray:
        return self.pulls == 0

    @cached_property
    def hidden(self) -> np.ndarray:
        return self.pulls - self.known

    @cached_property
    def elapsed(self) -> np.ndarray:
        """The updates since the track's entry before."""
        return np.where(self.opens, 0.0, np.diff(self.batch, prepend=0))

    @cached_property
    def starts(self) -> np.ndarray:
        """Each track's first entry, and the total."""
        return np.append(np.flatnonzero(self.opens), len(self.track))

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.track * _SPAN + np.where(self.opens, 0, self.batch + 1)

    @cached_property
    def episodes(self) -> np.ndarray:
        return self.track[self.starts[: -1 : self.arms]] // self.arms

    def span(self, first: int, last: int) -> slice:
        """The entries of the episodes from `first` up to, but without, `last`."""
        return slice(*self.starts[[first * self.arms, last * self.arms]])

    def __getitem__(self, span: slice) -> "Ledger":
        return replace(self, **{field.name: getattr(self, field.name)[span] for field in fields(self)[1:]})

    def recall(self, episodes: np.ndarray, batches: np.ndarray, delay: int) -> Recall:
        """For choices in these batches."""
        arrived = batches[:, None] - 1 - delay
        tracks = episodes[:, None] * self.arms + np.arange(self.arms)
        entry = np.searchsorted(self._keys, tracks * _SPAN + np.maximum(arrived + 1, 0), side="right") - 1
        return Recall(entry, np.maximum(arrived - self.batch[entry], 0.0))
