"""Layout: how a log's rows, steps, batches, episodes and subjects relate, and the tallies that follow."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError, listing
from bayes_ilite.logs.data import MISSED, LogData
from bayes_ilite.logs.labels import position_of


@dataclass(frozen=True, eq=False)
class Layout:
    """What the package's other layers ask of a log. Everything is a position from 0, never a label."""

    log: LogData

    @cached_property
    def arm_index(self) -> pd.Index:
        mixed = len({type(arm) for arm in self.log.arms}) > 1
        return pd.Index(self.log.arms, dtype=object if mixed else None, tupleize_cols=False)

    @property
    def step_starts(self) -> np.ndarray:
        """The first step of each episode, and the total."""
        return self.log.batch_starts[self.log.episode_starts] if self.log.counts is None else self.log.episode_starts

    @property
    def step_labels(self) -> Any:
        return self.log.rounds if self.log.counts is None else self.log.batch_labels

    @cached_property
    def episode_pulls(self) -> np.ndarray:
        return self.sum_rows(self.log.batch_starts[self.log.episode_starts], self.log.counts)

    @cached_property
    def subjects(self) -> pd.Index | None:
        """The subjects' labels, if the log has any."""
        return pd.Index(self.log.episodes["subject"].unique()) if "subject" in self.log.episodes else None

    @property
    def n_subjects(self) -> int:
        return 1 if self.subjects is None else len(self.subjects)

    @cached_property
    def episode_subject(self) -> np.ndarray:
        """Each episode's position in `subjects`."""
        if self.subjects is None:
            return np.zeros(self.log.n_episodes, dtype=np.int64)
        return self.subjects.get_indexer(self.log.episodes["subject"]).astype(np.int64)

    def batch_of(self, rows: np.ndarray) -> np.ndarray:
        unbatched = self.log.n_batches == len(self.log.actions)
        return rows if unbatched else np.searchsorted(self.log.batch_starts, rows, side="right") - 1

    def batch_of_steps(self, steps: np.ndarray) -> np.ndarray:
        return self.batch_of(steps) if self.log.counts is None else steps

    def episode_of(self, batches: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.log.episode_starts, batches, side="right") - 1

    def sum_rows(self, marks: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """(segment, arm) sums of `weights`, or numbers of rows, between consecutive row marks."""
        width, rows = self.log.n_arms + 1, slice(marks[0], marks[-1])
        slots = np.repeat(np.arange(len(marks) - 1) * width + 1, np.diff(marks))
        slots += self.log.actions[rows]
        sums = np.bincount(slots, None if weights is None else weights[rows], (len(marks) - 1) * width)
        return sums.reshape(-1, width)[:, 1:].astype(np.int64 if weights is None else np.result_type(weights, 1))

    def known_before(self, batches: np.ndarray, delay: int, weights: np.ndarray | None = None) -> np.ndarray:
        """(batch, arm) pulls, or sums of `weights`, whose rewards had arrived when sorted `batches` began."""
        episode = self.episode_of(batches)
        seen = self.log.batch_starts[np.maximum(batches - delay, self.log.episode_starts[episode])]
        weights = self.log.counts if weights is None else weights
        if episode[0] == episode[-1]:
            first = self.log.batch_starts[self.log.episode_starts[episode[0]]]
            return np.cumsum(self.sum_rows(np.concatenate([[first], seen]), weights), axis=0)
        firsts = self.log.batch_starts[self.log.episode_starts[episode]]
        marks = np.union1d(firsts, seen)
        totals = np.cumsum(self.sum_rows(np.concatenate([marks[:1], marks]), weights), axis=0)
        return totals[np.searchsorted(marks, seen)] - totals[np.searchsorted(marks, firsts)]

    def free_rows(self, warmup: int) -> np.ndarray:
        """Rows that are evidence: chosen by the policy, so not missed, forced or in the warm-up."""
        free = (self.log.actions != MISSED) & ~self.log.forced
        if warmup:
            ends = np.minimum(self.log.episode_starts[:-1] + warmup, self.log.episode_starts[1:])
            for first, last in zip(
                self.log.batch_starts[self.log.episode_starts[:-1]], self.log.batch_starts[ends], strict=True
            ):
                free[first:last] = False
        return free if self.log.counts is None else free & (self.log.counts > 0)

    def free_weights(self, warmup: int) -> np.ndarray:
        """How many choices that are evidence each row holds."""
        return self.free_rows(warmup) * (1 if self.log.counts is None else self.log.counts)

    def step_counts(self, weights: np.ndarray | None) -> np.ndarray:
        """(step, arm) sums of the rows' weights."""
        return self.sum_rows(
            np.arange(len(self.log.actions) + 1) if self.log.counts is None else self.log.batch_starts, weights
        )

    def stated_probabilities(self, warmup: int, purpose: str) -> np.ndarray:
        """(step, arm) logged probabilities, with NaN where the policy was not in charge."""
        if self.log.probabilities is None:
            raise InputError(f"{purpose} needs a p_<arm> column for each arm, and the log has none")
        free = self.free_rows(warmup)
        free = free if self.log.counts is None else np.logical_or.reduceat(free, self.log.batch_starts[:-1])
        return self.log.probabilities if free.all() else np.where(free[:, None], self.log.probabilities, np.nan)

    def references(self, reference: Any) -> np.ndarray:
        """Each episode's reference arm: the one named, else the most pulled, the first on a tie."""
        if reference is None:
            return self.episode_pulls.argmax(axis=1)
        return np.full(self.log.n_episodes, position_of(reference, self.log.arms, "reference", "arms"))

    def episode_number(self, episode: Any, subject: Any) -> int:
        chosen = np.ones(self.log.n_episodes, dtype=bool)
        for name, label in (("subject", subject), ("episode", episode)):
            if label is not None:
                if name not in self.log.episodes:
                    raise InputError(f"{name}={label!r} was given, but the log has no {name} column")
                known = self.log.episodes[name][chosen].unique().tolist()
                chosen &= (self.log.episodes[name] == known[position_of(label, known, name, f"{name}s")]).to_numpy()
        if chosen.sum() > 1:
            open_names = [name for name, values in self.log.episodes[chosen].items() if values.nunique() > 1]
            examples = " and ".join(f"{name}= ({listing(self.log.episodes[name].unique(), 3)})" for name in open_names)
            raise InputError(f"the log has {self.log.n_episodes:,} episodes: pick one with {examples}")
        return int(chosen.argmax())
