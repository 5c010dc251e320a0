"""A learner's beliefs given its pulls and rewards, as (..., arm) arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.formulas import beta_moments, gaussian_update
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parameters import Parameters, median_vector, natural


def fixed_parameters(learner: Learner, arms: Sequence[Any], purpose: str) -> Parameters:
    """The learner's numbers. What describes only the world may stay Unknown."""
    vague = [name for name in learner._unknowns() if name not in ("world_variance", "base_rate")]
    if vague:
        raise InputError(f"{purpose} needs a number for {listing(vague)}, not an Unknown")
    return natural(median_vector(learner, arms))


def posterior_covariance(learner: Learner, pulls: np.ndarray) -> np.ndarray:
    """Σ_t under a correlated prior (equation 2)."""
    data = np.divide(pulls, learner._known_noise)[..., None] * np.eye(pulls.shape[-1])
    return np.linalg.inv(np.linalg.inv(learner.prior_covariance) + data)


def correlated_update(learner: Learner, pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `gaussian_update`, with a matrix of weights: row a weighs every arm's sample mean (equation 3)."""
    covariance = posterior_covariance(learner, pulls)
    return covariance * np.divide(pulls, learner._known_noise)[..., None, :], np.sqrt(
        np.diagonal(covariance, 0, -2, -1)
    )


def gaussian_beliefs(
    learner: Learner, prior_mean: np.ndarray, numbers: Parameters, pulls: np.ndarray, surprise: Any
) -> tuple[np.ndarray, np.ndarray]:
    """μ and σ, where `surprise` is each arm's sample mean minus its prior mean."""
    if learner.prior_covariance is None:
        weight, sd = gaussian_update(pulls, numbers.prior_variance, numbers.noise_variance)
        return prior_mean + weight * surprise, sd
    weights, sd = correlated_update(learner, pulls)
    return prior_mean + (weights * surprise[..., None, :]).sum(axis=-1), sd


class Beliefs:
    """A learner's prior laid out over a log's arms."""

    def __init__(self, learner: Learner, arms: Sequence[Any]) -> None:
        self.learner = learner
        self.prior_mean = learner._per_arm("prior_mean", arms)
        self.prior_successes = learner._per_arm("prior_successes", arms)
        self.prior_failures = learner._per_arm("prior_failures", arms)

    def beta(self, pulls: Any, successes: Any) -> tuple[Any, Any]:
        return self.prior_successes + successes, self.prior_failures + pulls - successes

    def after(self, numbers: Parameters, pulls: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """μ and σ after these pulls, whose rewards add up to `sums`."""
        if self.learner.rewards == "bernoulli":
            return beta_moments(*self.beta(pulls, sums))
        surprise = sums / np.maximum(pulls, 1) - self.prior_mean
        return gaussian_beliefs(self.learner, self.prior_mean, numbers, pulls, surprise)
