"""Run: a log together with the truth behind it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.steps import all_steps, gaps_from, step_references, step_table


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `simulate` and `replay` return.

    Attributes:
        log: The actions, and nothing that an observer would not see.
        beliefs: (step, arm) internal means that chose each action.
        probabilities: (step, arm) action probabilities.
        rewards: The reward of each of the log's rows; in a log of counts, the sum of its rewards.
        true_means: (episode, arm) means of the world; None after `replay`.
    """

    log: ActionLog
    beliefs: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    true_means: np.ndarray | None

    def gaps(self, reference: Any = None) -> pd.DataFrame:
        """The true internal gaps: round, arm, reference, gap, belief, probability."""
        references = self.log.layout.references(reference)
        values = {"gap": self.gap_array(references), "belief": self.beliefs, "probability": self.probabilities}
        return step_table(self.log, all_steps(self.log), references, **values)

    def regret(self) -> pd.DataFrame:
        """Cumulative pseudo-regret within each episode: what always playing the best arm on offer would have added."""
        if self.true_means is None:
            raise InputError("regret needs the true means, which a replayed log does not have")
        log, steps = self.log, all_steps(self.log)
        episode = log.layout.episode_of(log.layout.batch_of_steps(steps))
        means = self.true_means[episode]
        best = means.max(axis=1, keepdims=True, initial=-np.inf, where=True if log.offered is None else log.offered)
        lost = (log.layout.step_counts(log.counts) * (best - means)).sum(axis=1)
        keys = step_table(log, steps, None).iloc[:: log.n_arms].loc[:, : log.step_name].reset_index(drop=True)
        return keys.assign(regret=pd.Series(lost).groupby(episode).cumsum())

    def log_with(self, *, probabilities: bool = False, rewards: bool = False) -> ActionLog:
        """The log as an observer would have it who also saw the probabilities or the rewards."""
        return replace(
            self.log,
            probabilities=self.probabilities if probabilities else None,
            rewards=self.rewards if rewards else None,
        )

    def __repr__(self) -> str:
        return f"Run with the true beliefs behind this {self.log!r}"

    def gap_array(self, references: np.ndarray) -> np.ndarray:
        """For the package's other layers: (step, arm) gaps from each episode's reference."""
        return gaps_from(self.beliefs, step_references(self.log, all_steps(self.log), references))
