"""LogData: a log's arrays, as the readers make them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.logs.given import Given

MISSED = -1


@dataclass(frozen=True, eq=False, repr=False)
class LogData:
    """The fields of an ActionLog, which explains them."""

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
    # What each ReadingWarning said.
    doubts: tuple[str, ...] = ()
    # The order of the fields in the file's dates, such as "%d %m %Y", for dates that are asked for later.
    date_form: str | None = None
    # (step, arm) marks; None if every arm always was.
    offered: np.ndarray | None = None
    # Whether the counts are only the `probabilities` times each batch's traffic.
    of_weights: bool = False
    # The table that it was read from, if any.
    given: Given | None = None
    # Rows that are `forced` only as the first pulls of a learner without a prior.
    first_pass: np.ndarray | None = None
    # How its round numbers show that pulls are missing, if they do and the user has not said otherwise.
    missing_pulls: str = ""

    @property
    def n_arms(self) -> int:
        return len(self.arms)

    @property
    def n_batches(self) -> int:
        return len(self.batch_starts) - 1

    @property
    def has_batches(self) -> bool:
        """Whether some batch holds several choices."""
        return self.n_batches < self.n_rounds

    @property
    def n_episodes(self) -> int:
        return len(self.episodes)

    @property
    def n_rounds(self) -> int:
        return len(self.actions) if self.counts is None else int(self.counts.sum())

    @property
    def step_name(self) -> str:
        return "round" if self.counts is None else "batch"
