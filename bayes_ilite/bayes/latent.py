"""From latent values to beliefs, for NumPy arrays, PyTensor variables and compiled code alike.

A latent value is an arm's sample mean less the world's centre, in units of one reward's noise: α
for Gaussian rewards, and the scale of `angle` for Bernoulli ones.
"""

from typing import Any

import numpy as np

from bayes_ilite.learner.beliefs import Beliefs, gaussian_beliefs
from bayes_ilite.learner.formulas import (
    angle,
    angle_spread,
    beta_angle,
    beta_moments,
    rate_of,
    shared,
    successes_at,
)
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parameters import Parameters, has_own_world

# Where the true means come from.
LEARNERS_PRIOR, OWN_VARIANCE, CORRELATED, RATES = range(4)


def world_kind(learner: Learner) -> int:
    if learner.rewards == "bernoulli":
        return RATES
    if has_own_world(learner):
        return OWN_VARIANCE
    return LEARNERS_PRIOR if learner.prior_covariance is None else CORRELATED


@shared
def world_sd(kind: int, noise_variance: Any, world_variance: Any, base_rate: Any, prior_variance: Any) -> Any:
    """The prior standard deviation of a true mean's latent value."""
    if kind == RATES:
        return angle_spread(world_variance, base_rate)
    return np.sqrt((world_variance if kind == OWN_VARIANCE else prior_variance) / noise_variance)


def world_root(learner: Learner, numbers: Parameters, arms: int) -> Any:
    """(..., arm, arm) factors that turn standard normals into the true means' latent values."""
    if world_kind(learner) == CORRELATED:
        return np.linalg.cholesky(np.divide(learner.prior_covariance, learner._known_noise))
    parts = (numbers.noise_variance, numbers.world_variance, numbers.base_rate, numbers.prior_variance)
    return world_sd(world_kind(learner), *parts)[..., None] * np.eye(arms)


@shared
def bernoulli_belief(sample_angle: Any, pulls: Any, prior_successes: Any, prior_failures: Any, as_angle: bool) -> Any:
    """A Beta belief's mean and σ: of the rate or, for a policy that only compares draws, of its angle."""
    successes = successes_at(sample_angle, pulls)
    if as_angle:
        return beta_angle(prior_successes + successes, prior_failures + pulls - successes)
    return beta_moments(prior_successes + successes, prior_failures + pulls - successes)


def believed(beliefs: Beliefs, numbers: Parameters, pulls: np.ndarray, latent: Any, for_policy: bool) -> Any:
    """The learner's (..., arm) means and σ, or what its policy is given: tempered, and perhaps as angles."""
    learner = beliefs.learner
    if learner.rewards == "bernoulli":
        prior, as_angle = (
            (beliefs.prior_successes, beliefs.prior_failures),
            for_policy and learner._link is None,
        )
        mean, sd = bernoulli_belief(angle(numbers.base_rate) + latent, pulls, *prior, as_angle)
    else:
        mean, sd = gaussian_beliefs(
            learner, beliefs.prior_mean, numbers, pulls, np.sqrt(numbers.noise_variance) * latent
        )
    return mean, sd * numbers.temperature if for_policy else sd


def true_means(beliefs: Beliefs, numbers: Parameters, latent: np.ndarray) -> np.ndarray:
    if beliefs.learner.rewards == "bernoulli":
        return rate_of(angle(numbers.base_rate) + latent)
    return beliefs.prior_mean + np.sqrt(numbers.noise_variance) * latent
