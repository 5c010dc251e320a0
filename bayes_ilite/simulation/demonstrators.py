"""Demonstrators that act on sample means. Each starts by pulling every arm once, in order."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_ilite.errors import InputError, require_positive, require_share
from bayes_ilite.learner.candidates import one_of
from bayes_ilite.learner.learner import Learner, require_learner
from bayes_ilite.learner.values import known_values
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.simulation.player import Player, untried_first
from bayes_ilite.simulation.protocol import History


def confidence_radius(pulls: ArrayLike, delta: float, noise_variance: float = 1.0) -> np.ndarray:
    """Hoeffding's r(n) = α √(2 ln(1/δ) / n): a sample mean is further off with probability at most 2δ."""
    return np.sqrt(2 * noise_variance * math.log(1 / require_share("delta", delta)) / np.asarray(pulls))


@dataclass(frozen=True)
class _OnSampleMeans:
    noise_variance: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "noise_variance", require_positive("noise_variance", self.noise_variance))

    def decide(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        return _player(self, history.horizon, history.pulls.shape[1]).decide(history)

    def learner(self, horizon: int) -> Learner:
        """For the package's other layers."""
        return Learner(**self._rule(horizon), prior_variance=math.inf, noise_variance=self.noise_variance)

    def _rule(self, horizon: int) -> dict[str, Any]:
        raise InputError(f"no Learner plays as {type(self).__name__} does, so it can only be simulated")


class Maillard(_OnSampleMeans):
    """Maillard sampling: the policy "maillard" without a prior."""

    def _rule(self, horizon: int) -> dict[str, Any]:
        return {"policy": "maillard"}


@dataclass(frozen=True)
class BoltzmannGumbel(_OnSampleMeans):
    """Boltzmann-Gumbel exploration: the policy "gumbel" without a prior.

    It pulls the arm with the greatest μ̂_a + constant · α Z_a / √N_a, where α is the sd of the noise.
    """

    constant: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "constant", require_positive("Boltzmann-Gumbel's constant", self.constant))

    def _rule(self, horizon: int) -> dict[str, Any]:
        return {"policy": "gumbel", "temperature": self.constant}


@dataclass(frozen=True)
class _WithRadius(_OnSampleMeans):
    exponent: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exponent is not None:
            require_share("exponent", self.exponent)

    def radius(self, pulls: ArrayLike, horizon: int) -> np.ndarray:
        """Hoeffding's radius at δ = 1/T², or with an `exponent` β, Guo et al.'s α √(2 (T^β − 1) / (β n))."""
        if self.exponent is None:
            return confidence_radius(pulls, 1 / max(horizon, 2) ** 2, self.noise_variance)
        return np.sqrt(2 * self.noise_variance * (horizon**self.exponent - 1) / (self.exponent * np.asarray(pulls)))


class UCB(_WithRadius):
    """Pulls the arm with the greatest μ̂_a + radius(N_a): the policy "greedy" with a bonus that the horizon sets."""

    def _rule(self, horizon: int) -> dict[str, Any]:
        return {"policy": "greedy", "bonus": float(self.radius(1, horizon)) / math.sqrt(self.noise_variance)}


class Elimination(_WithRadius):
    """Successive elimination: pulls each active arm once a pass, then drops those two radii below the best."""

    def decide(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        means, pulls = history.sample_means, np.maximum(history.pulls, 1)
        kept = history.memory.setdefault("kept", np.ones(means.shape, dtype=bool))
        offered = True if history.offered is None else history.offered
        # If only dropped arms are on offer, they get another chance.
        kept |= offered & ~(kept & offered).any(axis=1, keepdims=True)
        active = kept & offered
        least = np.where(active, history.pulls, np.inf).min(axis=1, keepdims=True)
        pass_done = (least > 0) & (least == np.where(active, history.pulls, 0).max(axis=1, keepdims=True))
        behind = np.where(active, means, -np.inf).max(axis=1, keepdims=True) - means
        kept &= ~(active & pass_done & (behind >= 2 * self.radius(pulls, history.horizon)))
        due = np.eye(means.shape[1])[np.where(kept & offered, pulls, np.inf).argmin(axis=1)]
        return untried_first(due, np.where(offered, history.pulls, 1)), means


@lru_cache
def _player(demonstrator: _OnSampleMeans, horizon: int, arms: int) -> Player:
    learner = demonstrator.learner(horizon)
    return Player(learner, known_values(learner, range(arms)))


def _horizons(log: ActionLog) -> set[int]:
    rows = log.batch_starts[log.episode_starts]
    return set((np.diff(rows) if log.counts is None else np.add.reduceat(log.counts, rows[:-1])).tolist())


def as_learner(given: Any, log: ActionLog | None = None) -> Learner:
    """The Learner that a demonstrator of this module is on this log, or that a list of either stands for.

    Without a log, only the kind of learner is right: UCB's radius is that of the shortest horizon.
    """
    if isinstance(given, list | tuple):
        return one_of([as_learner(member, log) for member in given], log)
    if not isinstance(given, _OnSampleMeans):
        require_learner(given)
        return given
    learners = {given.learner(horizon) for horizon in ({2} if log is None else _horizons(log))}
    if len(learners) > 1:
        raise InputError(
            "this UCB's radius depends on the horizon, and the log's episodes differ in length; "
            "use Learner('greedy', prior_variance=math.inf, bonus=...)"
        )
    return learners.pop()
