"""Layout: how a log's rows, steps, batches, episodes and subjects relate, and the tallies that follow."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError, listing
from bayes_ilite.logs.conditions import Condition, read_condition
from bayes_ilite.logs.data import MISSED, LogData
from bayes_ilite.logs.labels import position_of, step_label
from bayes_ilite.logs.warmup import NO_WARMUP, Warmup


@dataclass(frozen=True, eq=False)
class Layout:
    """What the package's other layers ask of a log. Everything is a position from 0, never a label."""

    log: LogData
    _warm_rows: dict[Warmup, np.ndarray] = field(default_factory=dict)
    _conditions: dict[str, Condition] = field(default_factory=dict)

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

    @property
    def step_rows(self) -> np.ndarray:
        """The first row of each step, and the total."""
        return np.arange(len(self.log.actions) + 1) if self.log.counts is None else self.log.batch_starts

    @cached_property
    def piece_starts(self) -> np.ndarray:
        """The first row of each *piece*, a part of a batch in which the offer stands; and the total."""
        offered = self.log.offered
        if offered is None:
            return self.log.batch_starts
        changes = 1 + np.flatnonzero((offered[1:] != offered[:-1]).any(axis=1))
        return np.union1d(self.log.batch_starts, self.step_rows[changes])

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

    @cached_property
    def previous_arms(self) -> np.ndarray:
        """By row: the arm that was last pulled before it in its episode, or MISSED."""
        log, rows = self.log, np.arange(len(self.log.actions))
        last = np.append(-1, np.maximum.accumulate(np.where(log.actions == MISSED, -1, rows))[:-1])
        firsts = log.batch_starts[log.episode_starts]
        return np.where(last >= firsts[:-1].repeat(np.diff(firsts)), log.actions[last], MISSED)

    def condition(self, name: str) -> Condition:
        if name not in self._conditions:
            self._conditions[name] = read_condition(self.log, name, self.episode_of_rows)
        return self._conditions[name]

    def episode_of_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.episode_of(self.batch_of(rows))

    def batch_of(self, rows: np.ndarray) -> np.ndarray:
        unbatched = self.log.n_batches == len(self.log.actions)
        return rows if unbatched else np.searchsorted(self.log.batch_starts, rows, side="right") - 1

    def step_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.log.counts is None else self.batch_of(rows)

    def offered_at(self, rows: np.ndarray) -> np.ndarray | None:
        """(row, arm) marks; None if every arm always was."""
        return None if self.log.offered is None else self.log.offered[self.step_of(rows)]

    def name_row(self, row: int) -> str:
        """Its step and episode, for a message."""
        rows = np.array([row])
        keys = self.log.episodes.iloc[self.episode_of(self.batch_of(rows))[0]].items()
        step = step_label(self.step_labels[self.step_of(rows)[0]])
        return f"{self.log.step_name} {step}" + "".join(f" of {name} {label}" for name, label in keys)

    def in_episode(self, episode: int) -> str:
        """Its labels, to follow a noun in a message."""
        return "".join(f" in {name} {label}" for name, label in self.log.episodes.iloc[episode].items())

    def batch_of_steps(self, steps: np.ndarray) -> np.ndarray:
        return self.batch_of(steps) if self.log.counts is None else steps

    def episode_of(self, batches: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.log.episode_starts, batches, side="right") - 1

    def played(self, batches: np.ndarray) -> np.ndarray:
        """How many batches of its episode came before each."""
        return batches - self.log.episode_starts[self.episode_of(batches)]

    def sum_rows(self, marks: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """(segment, arm) sums of `weights`, or numbers of rows, between consecutive row marks."""
        rows, arms = slice(marks[0], marks[-1]), self.log.n_arms
        actions, marks = self.log.actions[rows], marks - marks[0]
        if weights is not None and weights.dtype != bool:
            return _by_segment(actions, marks, arms, weights[rows])[:, 1:].astype(np.result_type(weights, 1))
        actions = actions if weights is None else np.where(weights[rows], actions, MISSED)
        # A long log is nearly all its last leader's, so it is far quicker to count the other rows.
        leader = actions[-1] if len(actions) else MISSED
        others = np.flatnonzero(actions != leader)
        counts = _by_segment(actions[others], np.searchsorted(others, marks), arms, None)
        counts[:, leader + 1] = np.diff(marks) - counts.sum(axis=1)
        return counts[:, 1:].astype(np.int64)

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

    def warm_rows(self, warmup: Warmup) -> np.ndarray:
        """Marks the rows in which the learner plays uniformly."""
        if warmup not in self._warm_rows:
            firsts = self.piece_starts[:-1]
            batches = self.batch_of(firsts)
            rewarded = self.known_before(batches, warmup.delay) if warmup.pulls else np.zeros(1)
            holds = warmup.holds(self.played(batches), rewarded, self.offered_at(firsts))
            self._warm_rows[warmup] = holds.repeat(np.diff(self.piece_starts))
        return self._warm_rows[warmup]

    def free_rows(self, warmup: Warmup = NO_WARMUP) -> np.ndarray:
        """Rows that are evidence: not missed, forced, in the warm-up, or with only one arm on offer."""
        free = (self.log.actions != MISSED) & ~self.log.forced
        if warmup.batches or warmup.pulls:
            free &= ~self.warm_rows(warmup)
        if self.log.offered is not None:
            free &= (self.log.offered.sum(axis=1) > 1).repeat(np.diff(self.step_rows))
        return free if self.log.counts is None else free & (self.log.counts > 0)

    def free_weights(self, warmup: Warmup = NO_WARMUP) -> np.ndarray:
        """How many choices that are evidence each row holds; marks, if that is never more than one."""
        return self.free_rows(warmup) if self.log.counts is None else self.free_rows(warmup) * self.log.counts

    def free_steps(self, warmup: Warmup) -> np.ndarray:
        free = self.free_rows(warmup)
        return free if self.log.counts is None else np.logical_or.reduceat(free, self.log.batch_starts[:-1])

    def step_counts(self, weights: np.ndarray | None) -> np.ndarray:
        """(step, arm) sums of the rows' weights."""
        return self.sum_rows(self.step_rows, weights)

    def stated_probabilities(self, warmup: Warmup, purpose: str) -> np.ndarray:
        """(step, arm) logged probabilities, with NaN where the policy was not in charge."""
        if self.log.probabilities is None:
            raise InputError(f"{purpose} needs a p_<arm> column for each arm, and the log has none")
        free = self.free_steps(warmup)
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


def _by_segment(actions: np.ndarray, marks: np.ndarray, arms: int, weights: np.ndarray | None) -> np.ndarray:
    """(segment, 1 + arm) sums, with the missed rows' first."""
    slots = np.repeat(np.arange(len(marks) - 1) * (arms + 1) + 1, np.diff(marks))
    slots += actions
    return np.bincount(slots, weights, (len(marks) - 1) * (arms + 1)).reshape(-1, arms + 1)
