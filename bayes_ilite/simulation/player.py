"""A Learner as a demonstrator, and the worlds that it may meet."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_ilite.learner.beliefs import Beliefs, posterior_covariance
from bayes_ilite.learner.formulas import angle, angle_spread, beta_angle, rate_of
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parameters import Parameters, has_own_world
from bayes_ilite.learner.probabilities import adjusted, log_probabilities
from bayes_ilite.simulation.maxima import beta_maxima, correlated_normal_maxima
from bayes_ilite.simulation.protocol import History


class Player:
    """`numbers` may differ from run to run. Unless `exact`, Beta beliefs get the Bayesian fit's approximation."""

    def __init__(self, learner: Learner, arms: Sequence[Any], numbers: Parameters, exact: bool = True) -> None:
        self.learner, self.numbers, self.exact = learner, numbers, exact
        self.beliefs = Beliefs(learner, arms)
        self.rule = learner._rule(len(arms))

    def decide(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        return self.respond(history.pulls, history.sums, np.array(history.batch))

    def respond(self, pulls: np.ndarray, sums: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and means for (row, arm) evidence, `batch` batches into an episode."""
        means, sd = self.beliefs.after(self.numbers, pulls, sums)
        shares = np.exp(self._log_shares(pulls, sums, means, sd))
        return np.where((batch < self.learner.warmup)[..., None], 1 / pulls.shape[1], shares), means

    def _log_shares(self, pulls: np.ndarray, sums: np.ndarray, means: np.ndarray, sd: np.ndarray) -> np.ndarray:
        learner, temperature, lapse = self.learner, self.numbers.temperature, self.numbers.lapse[..., 0]
        if learner._link is None and learner.prior_covariance is not None:
            covariance = posterior_covariance(learner, pulls)
            return adjusted(self.rule, correlated_normal_maxima(means, temperature[..., None] ** 2 * covariance), lapse)
        if learner._link is None and learner.rewards == "bernoulli":
            if self.exact:
                return adjusted(self.rule, beta_maxima(*self.beliefs.beta(pulls, sums), temperature), lapse)
            means, sd = beta_angle(*self.beliefs.beta(pulls, sums))
        return log_probabilities(self.rule, means, sd * temperature, lapse)


def draw_world(
    learner: Learner, arms: Sequence[Any], numbers: Parameters, runs: int, rng: np.random.Generator
) -> np.ndarray:
    """(run, arm) true means from the prior that the Bayesian fit assumes."""
    noise = rng.standard_normal((runs, len(arms)))
    if learner.rewards == "bernoulli":
        spread = angle_spread(numbers.world_variance, numbers.base_rate)
        return rate_of(angle(numbers.base_rate) + spread * noise)
    centre = learner._per_arm("prior_mean", arms)
    if has_own_world(learner):
        return centre + np.sqrt(numbers.world_variance) * noise
    if learner.prior_covariance is not None:
        return centre + noise @ np.linalg.cholesky(learner.prior_covariance).T
    return centre + np.sqrt(numbers.prior_variance) * noise
