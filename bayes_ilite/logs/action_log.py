"""ActionLog: what the observer saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_ilite.errors import InputError, listing
from bayes_ilite.logs.labels import position_of

MISSED = -1


@dataclass(frozen=True, eq=False, repr=False)
class ActionLog:
    """A learner's choices, in order. Make one with `read_log` or a `from_*` method.

    `arms` holds the labels. `actions` holds each row's position in `arms`, or −1 for a missed round.
    A row is one round or, in a log of counts, all the pulls of one arm in one batch. A *step* is
    what a result has a value for: a round, or a batch in a log of counts.
    """

    arms: tuple[Any, ...]
    actions: np.ndarray
    forced: np.ndarray
    rounds: np.ndarray | None
    counts: np.ndarray | None
    # Offsets, with the total at the end: the first row of each batch, the first batch of each episode.
    batch_starts: np.ndarray
    episode_starts: np.ndarray
    batch_labels: pd.Index | None
    # A row an episode, with the `subject` and `episode` columns that the log has.
    episodes: pd.DataFrame
    probabilities: np.ndarray | None = None
    rewards: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_actions(
        cls,
        actions: ArrayLike | Sequence[Any],
        arms: Sequence[Any] | None = None,
        batch_size: int | Sequence[int] = 1,
        probabilities: ArrayLike | None = None,
        *,
        forced: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
    ) -> "ActionLog":
        """One episode from its arm labels in order, with None for a missed round.

        `probabilities` has a row a round and a column an arm, in the order of `arms` (else sorted).

        >>> ActionLog.from_actions(["b", "a", None, "b"], arms=["a", "b", "c"]).pulls().tolist()
        [[1, 2, 0]]
        """
        from bayes_ilite.logs.frames import log_from_actions

        return log_from_actions(actions, arms, batch_size, probabilities, forced, rewards)

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        columns: Mapping[str, Any] | None = None,
        arms: Sequence[Any] | None = None,
        batch_size: int | Sequence[int] = 1,
        layout: str | None = None,
        dayfirst: bool | None = None,
    ) -> "ActionLog":
        """A log from a DataFrame, which is left unchanged. The options are those of `read_log`."""
        from bayes_ilite.logs.cells import Source
        from bayes_ilite.logs.frames import log_from_frame

        return log_from_frame(frame, Source("the table", dayfirst=dayfirst), columns, arms, batch_size, layout)

    @classmethod
    def from_counts(cls, table: Any, *, arms: Sequence[Any] | None = None, dayfirst: bool | None = None) -> "ActionLog":
        """A log from a table with a row a batch and a column an arm. Its index, or a date column, names the batches."""
        from bayes_ilite.logs.frames import log_from_counts

        return log_from_counts(table, arms, dayfirst)

    @property
    def n_arms(self) -> int:
        return len(self.arms)

    @property
    def n_batches(self) -> int:
        return len(self.batch_starts) - 1

    @property
    def n_episodes(self) -> int:
        return len(self.episodes)

    @property
    def n_rounds(self) -> int:
        return len(self.actions) if self.counts is None else int(self.counts.sum())

    @property
    def step_name(self) -> str:
        return "round" if self.counts is None else "batch"

    def pulls(self) -> np.ndarray:
        """(episode, arm) pull counts, forced pulls included."""
        return self._episode_pulls.copy()

    def to_frame(self) -> pd.DataFrame:
        """The log as a long table that `from_frame` reads back."""
        batch = self._batch_of(np.arange(len(self.actions)))
        table = self.episodes.iloc[self._episode_of(batch)].reset_index(drop=True)
        if self.rounds is not None:
            table["round"] = self.rounds
        if self.batch_labels is not None:
            table["batch"] = self.batch_labels[batch]
        labels = pd.Index([*self.arms, None], dtype=object) if MISSED in self.actions else self._arm_index
        table["arm"] = labels[self.actions]
        if self.counts is not None:
            table["count"] = self.counts
        if self.forced.any():
            table["forced"] = self.forced.astype(int)
        if self.probabilities is not None:
            by_row = self.probabilities if self.counts is None else self.probabilities[batch]
            table = table.join(pd.DataFrame(by_row, columns=[f"p_{arm}" for arm in self.arms]))
        if self.rewards is not None:
            table["reward"] = self.rewards
        return table

    def __repr__(self) -> str:
        sizes = [f"{self.n_rounds:,} rounds"]
        if self.batch_labels is not None:
            sizes.append(f"{self.n_batches:,} batches")
        if "episode" in self.episodes:
            sizes.append(f"{self.n_episodes:,} episodes")
        if "subject" in self.episodes:
            sizes.append(f"{self.episodes['subject'].nunique():,} subjects")
        for name, rows in (("forced", self.forced), ("missed", self.actions == MISSED)):
            if rows.any():
                sizes.append(f"{rows.sum() if self.counts is None else self.counts[rows].sum():,} {name}")
        if self.probabilities is not None:
            sizes.append("with probabilities")
        pulls = [f"{arm} ({total:,})" for arm, total in zip(self.arms, self._episode_pulls.sum(0), strict=True)]
        arms = ", ".join(pulls[:10]) + (", ..." if len(pulls) > 10 else "")
        return "\n  ".join([f"ActionLog: {', '.join(sizes)}", f"{self.n_arms} arms (pulls): {arms}", *self.notes])

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{escape(repr(self))}</pre>"

    # The rest serves the package's other layers.

    @cached_property
    def _arm_index(self) -> pd.Index:
        mixed = len({type(arm) for arm in self.arms}) > 1
        return pd.Index(self.arms, dtype=object if mixed else None, tupleize_cols=False)

    @property
    def _step_starts(self) -> np.ndarray:
        """The first step of each episode, and the total."""
        return self.batch_starts[self.episode_starts] if self.counts is None else self.episode_starts

    @property
    def _step_labels(self) -> Any:
        return self.rounds if self.counts is None else self.batch_labels

    @cached_property
    def _episode_pulls(self) -> np.ndarray:
        return self._sum_rows(self.batch_starts[self.episode_starts], self.counts)

    @cached_property
    def _subjects(self) -> tuple[np.ndarray, pd.Index | None]:
        """Each episode's subject number, and the subjects' labels if the log has any."""
        if "subject" not in self.episodes:
            return np.zeros(self.n_episodes, dtype=np.int64), None
        numbers, labels = pd.factorize(self.episodes["subject"])
        return numbers.astype(np.int64), labels

    def _batch_of(self, rows: np.ndarray) -> np.ndarray:
        unbatched = self.n_batches == len(self.actions)
        return rows if unbatched else np.searchsorted(self.batch_starts, rows, side="right") - 1

    def _batch_of_steps(self, steps: np.ndarray) -> np.ndarray:
        return self._batch_of(steps) if self.counts is None else steps

    def _episode_of(self, batches: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.episode_starts, batches, side="right") - 1

    def _sum_rows(self, marks: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """(segment, arm) sums of `weights`, or numbers of rows, between consecutive row marks."""
        width, rows = self.n_arms + 1, slice(marks[0], marks[-1])
        slots = np.repeat(np.arange(len(marks) - 1) * width + 1, np.diff(marks))
        slots += self.actions[rows]
        sums = np.bincount(slots, None if weights is None else weights[rows], (len(marks) - 1) * width)
        return sums.reshape(-1, width)[:, 1:].astype(np.int64 if weights is None else np.result_type(weights, 1))

    def _known_before(self, batches: np.ndarray, delay: int, weights: np.ndarray | None = None) -> np.ndarray:
        """(batch, arm) pulls, or sums of `weights`, whose rewards had arrived when sorted `batches` began."""
        episode = self._episode_of(batches)
        seen = self.batch_starts[np.maximum(batches - delay, self.episode_starts[episode])]
        weights = self.counts if weights is None else weights
        if episode[0] == episode[-1]:
            first = self.batch_starts[self.episode_starts[episode[0]]]
            return np.cumsum(self._sum_rows(np.concatenate([[first], seen]), weights), axis=0)
        firsts = self.batch_starts[self.episode_starts[episode]]
        marks = np.union1d(firsts, seen)
        totals = np.cumsum(self._sum_rows(np.concatenate([marks[:1], marks]), weights), axis=0)
        return totals[np.searchsorted(marks, seen)] - totals[np.searchsorted(marks, firsts)]

    def _free_rows(self, warmup: int) -> np.ndarray:
        """Rows that are evidence: chosen by the policy, so not missed, forced or in the warm-up."""
        free = (self.actions != MISSED) & ~self.forced
        if warmup:
            ends = np.minimum(self.episode_starts[:-1] + warmup, self.episode_starts[1:])
            for first, last in zip(self.batch_starts[self.episode_starts[:-1]], self.batch_starts[ends], strict=True):
                free[first:last] = False
        return free if self.counts is None else free & (self.counts > 0)

    def _free_weights(self, warmup: int) -> np.ndarray:
        """How many choices that are evidence each row holds."""
        return self._free_rows(warmup) * (1 if self.counts is None else self.counts)

    def _step_counts(self, weights: np.ndarray | None) -> np.ndarray:
        """(step, arm) sums of the rows' weights."""
        return self._sum_rows(np.arange(len(self.actions) + 1) if self.counts is None else self.batch_starts, weights)

    def _stated_probabilities(self, warmup: int, purpose: str) -> np.ndarray:
        """(step, arm) logged probabilities, with NaN where the policy was not in charge."""
        if self.probabilities is None:
            raise InputError(f"{purpose} needs a p_<arm> column for each arm, and the log has none")
        free = self._free_rows(warmup)
        free = free if self.counts is None else np.logical_or.reduceat(free, self.batch_starts[:-1])
        return self.probabilities if free.all() else np.where(free[:, None], self.probabilities, np.nan)

    def _references(self, reference: Any) -> np.ndarray:
        """Each episode's reference arm: the one named, else the most pulled, the first on a tie."""
        if reference is None:
            return self._episode_pulls.argmax(axis=1)
        return np.full(self.n_episodes, position_of(reference, self.arms, "reference", "arms"))

    def _episode_number(self, episode: Any, subject: Any) -> int:
        chosen = np.ones(self.n_episodes, dtype=bool)
        for name, label in (("subject", subject), ("episode", episode)):
            if label is not None:
                if name not in self.episodes:
                    raise InputError(f"{name}={label!r} was given, but the log has no {name} column")
                known = self.episodes[name][chosen].unique().tolist()
                chosen &= (self.episodes[name] == known[position_of(label, known, name, f"{name}s")]).to_numpy()
        if chosen.sum() > 1:
            open_names = [name for name, values in self.episodes[chosen].items() if values.nunique() > 1]
            examples = " and ".join(f"{name}= ({listing(self.episodes[name].unique(), 3)})" for name in open_names)
            raise InputError(f"the log has {self.n_episodes:,} episodes: pick one with {examples}")
        return int(chosen.argmax())

    def _part(self, batches: np.ndarray) -> "ActionLog":
        """The log of these sorted batches, which must be a leading stretch of each episode they touch."""
        sizes = np.diff(self.batch_starts)[batches]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.repeat(self.batch_starts[batches] - starts[:-1], sizes) + np.arange(starts[-1])
        kept, firsts = np.unique(self._episode_of(batches), return_index=True)

        def take(values: Any, positions: np.ndarray) -> Any:
            return None if values is None else values[positions]

        return replace(
            self,
            **{name: take(getattr(self, name), rows) for name in ("actions", "forced", "rounds", "counts", "rewards")},
            batch_starts=starts,
            episode_starts=np.append(firsts, len(batches)),
            batch_labels=take(self.batch_labels, batches),
            episodes=self.episodes.iloc[kept].reset_index(drop=True),
            probabilities=take(self.probabilities, rows if self.counts is None else batches),
            notes=(),
        )

    def _before(self, batch: int) -> "ActionLog":
        """A one-episode log as it stood when `batch` began: that batch is there, with its choices unseen."""
        part = self._part(np.arange(batch + 1))
        end = part.batch_starts[-2] + 1
        cut = {name: getattr(part, name) for name in ("actions", "forced", "rounds", "counts", "rewards")}
        cut = {name: None if values is None else values[:end].copy() for name, values in cut.items()}
        cut["actions"][-1], cut["forced"][-1] = MISSED, False
        probabilities = (
            part.probabilities if part.probabilities is None or part.counts is not None else part.probabilities[:end]
        )
        return replace(part, **cut, probabilities=probabilities, batch_starts=np.append(part.batch_starts[:-1], end))


def require_log(log: Any) -> None:
    if not isinstance(log, ActionLog):
        raise InputError(
            f"expected an ActionLog, not a {type(log).__name__}: make one with read_log, "
            "ActionLog.from_frame, from_actions or from_counts, or take a simulated run's .log"
        )
