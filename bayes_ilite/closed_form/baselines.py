"""Estimators of the *true* gaps for deterministic demonstrators, after Guo et al. (2021)."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog, require_log
from bayes_ilite.logs.data import MISSED
from bayes_ilite.logs.steps import step_table
from bayes_ilite.simulation.demonstrators import UCB, Elimination

__all__ = ["elimination_gaps", "ucb_gaps"]


def ucb_gaps(log: ActionLog, demonstrator: UCB | None = None) -> pd.DataFrame:
    """arm, reference, gap: C(N_a) − C(N_reference), with the counts just before the arm's last pull.

    NaN for an arm pulled at most once, whose index was never compared.
    """
    radius = (demonstrator or UCB()).radius

    def gap(actions: np.ndarray, arm: int, reference: int) -> float:
        before = actions[: np.flatnonzero(actions == arm).max(initial=0)]
        pulls = np.array([np.sum(before == arm), np.sum(before == reference)])
        return -np.diff(radius(pulls, len(actions)))[0] if pulls.all() else np.nan

    return _by_episode(log, gap)


def elimination_gaps(log: ActionLog, demonstrator: Elimination | None = None) -> pd.DataFrame:
    """arm, reference, gap: 2C(N_a) at the pass that dropped the arm; NaN if it was never seen to be dropped."""
    radius = (demonstrator or Elimination()).radius

    def gap(actions: np.ndarray, arm: int, reference: int) -> float:
        pulls = np.flatnonzero(actions == arm)
        # An active arm's turn comes between any two pulls of the reference.
        dropped = len(pulls) and np.sum(actions[pulls[-1] :] == reference) > 1
        return 2 * float(radius(len(pulls), len(actions))) if dropped else np.nan

    return _by_episode(log, gap)


def _by_episode(log: ActionLog, gap: Callable[[np.ndarray, int, int], float]) -> pd.DataFrame:
    require_log(log)
    if log.counts is not None or log.n_batches < len(log.actions):
        raise InputError("the baselines need a log with one update a round, not batches or counts")
    if log.offered is not None:
        raise InputError("the baselines need every arm to be on offer throughout")
    references = log.layout.references(None)
    episodes = np.split(log.actions, log.layout.step_starts[1:-1])
    gaps = [
        [0.0 if arm == reference else gap(actions[actions != MISSED], arm, reference) for arm in range(log.n_arms)]
        for actions, reference in zip(episodes, references, strict=True)
    ]
    return step_table(log, log.layout.step_starts[:-1], references, gap=gaps).drop(columns="round")
