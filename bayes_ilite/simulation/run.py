"""Run: a log together with the truth behind it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import known_values
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.steps import all_steps, gaps_from, step_references, step_table
from bayes_ilite.simulation.player import Player
from bayes_ilite.simulation.regressors import Held, beside_input, of_chosen, require_rows


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `simulate` and `replay` return.

    Attributes:
        log: The actions, and nothing that an observer would not see.
        beliefs: (step, arm) internal means that chose each action.
        probabilities: (step, arm) action probabilities.
        rewards: The reward of each of the log's rows; in a log of counts, the sum of its rewards.
        true_means: (episode, arm) means of the world, in the last step if they drift; None after `replay`.
        learner: The Learner that played, if it was one.
        drifting_means: (step, arm) means of the world, if they drift.
    """

    log: ActionLog
    beliefs: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    true_means: np.ndarray | None
    learner: Learner | None = None
    drifting_means: np.ndarray | None = None

    def gaps(self, reference: Any = None) -> pd.DataFrame:
        """The true internal gaps: round, arm, reference, gap, belief, probability."""
        references = self.log.layout.references(reference)
        values = {"gap": self.gap_array(references), "belief": self.beliefs, "probability": self.probabilities}
        return step_table(self.log, all_steps(self.log), references, **values)

    def regressors(self, *, reference: Any = None) -> pd.DataFrame:
        """The table of `Fit.regressors`, from the true beliefs, so its intervals have no width."""
        log, rows = self.log_with(rewards=True), np.arange(len(self.log.actions))
        require_rows(log)
        steps, references, sd = log.layout.step_of(rows), log.layout.references(reference), np.nan * self.beliefs
        if self.learner is not None and self.learner.parts.beliefs.has_sd:
            player = Player(self.learner, known_values(self.learner, log.arms, log.offered))
            held = player.remembers(log, log.layout.step_rows[:-1], np.nan_to_num(self.rewards))
            sd = self.learner.parts.beliefs.after(player.values, *held)[1]
        held_by_row = Held(*(values[steps, None] for values in (self.beliefs, sd, self.probabilities)))
        found = of_chosen(log, rows, held_by_row, step_references(log, steps, references), self.rewards)
        ends = ("", "_lower", "_upper")
        return beside_input(log, references, {name + end: x[:, 0] for name, x in found.items() for end in ends})

    def regret(self) -> pd.DataFrame:
        """Cumulative pseudo-regret within each episode: what always playing the best arm on offer would have added."""
        if self.true_means is None:
            raise InputError("regret needs the true means, which a replayed log does not have")
        log, steps = self.log, all_steps(self.log)
        episode = log.layout.episode_of(log.layout.batch_of_steps(steps))
        means = self.true_means[episode] if self.drifting_means is None else self.drifting_means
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
