"""Demonstrators that act on sample means. Each starts by pulling every arm once, in order."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from bayes_ilite.errors import InputError, require_share
from bayes_ilite.learner.maxima import gumbel_maxima
from bayes_ilite.simulation.protocol import History


def confidence_radius(pulls: ArrayLike, delta: float, noise_variance: float = 1.0) -> np.ndarray:
    """Hoeffding's r(n) = α √(2 ln(1/δ) / n): a sample mean is further off with probability at most 2δ."""
    return np.sqrt(2 * noise_variance * math.log(1 / require_share("delta", delta)) / np.asarray(pulls))


def _certain(arm: np.ndarray, arms: int) -> np.ndarray:
    return np.eye(arms)[arm]


@dataclass(frozen=True)
class _OnSampleMeans:
    noise_variance: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.noise_variance < math.inf:
            raise InputError(f"noise_variance must be a positive number, not {self.noise_variance!r}")

    def decide(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        unpulled, means = history.pulls == 0, history.sample_means
        first_pass = _certain(unpulled.argmax(axis=1), unpulled.shape[1])
        later = self._probabilities(means, np.maximum(history.pulls, 1), history)
        return np.where(unpulled.any(axis=1, keepdims=True), first_pass, later), means

    def _probabilities(self, means: np.ndarray, pulls: np.ndarray, history: History) -> np.ndarray:
        raise NotImplementedError


class Maillard(_OnSampleMeans):
    """Maillard sampling: p_a ∝ exp(−N_a Δ̂_a² / 2α²)."""

    def _probabilities(self, means: np.ndarray, pulls: np.ndarray, history: History) -> np.ndarray:
        return softmax(-pulls * (means.max(axis=1, keepdims=True) - means) ** 2 / (2 * self.noise_variance), axis=1)


class BoltzmannGumbel(_OnSampleMeans):
    """Boltzmann-Gumbel exploration: the greatest of μ̂_a + (α / √N_a) Z_a, with Z standard Gumbel."""

    def _probabilities(self, means: np.ndarray, pulls: np.ndarray, history: History) -> np.ndarray:
        return gumbel_maxima(means, np.sqrt(self.noise_variance / pulls))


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
    """Pulls the arm with the greatest μ̂_a + radius(N_a)."""

    def _probabilities(self, means: np.ndarray, pulls: np.ndarray, history: History) -> np.ndarray:
        return _certain((means + self.radius(pulls, history.horizon)).argmax(axis=1), means.shape[1])


class Elimination(_WithRadius):
    """Successive elimination: pulls each active arm once a pass, then drops those two radii below the best."""

    def _probabilities(self, means: np.ndarray, pulls: np.ndarray, history: History) -> np.ndarray:
        active = history.memory.setdefault("active", np.ones(means.shape, dtype=bool))
        least = np.where(active, history.pulls, np.inf).min(axis=1, keepdims=True)
        pass_done = (least > 0) & (least == np.where(active, history.pulls, 0).max(axis=1, keepdims=True))
        behind = np.where(active, means, -np.inf).max(axis=1, keepdims=True) - means
        active &= ~(pass_done & (behind >= 2 * self.radius(pulls, history.horizon)))
        return _certain(np.where(active, pulls, np.inf).argmin(axis=1), means.shape[1])
