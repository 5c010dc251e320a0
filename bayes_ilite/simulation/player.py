"""A Learner as a demonstrator, and the worlds that it may meet."""

import numpy as np

from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parts import DrawingPolicy, Values
from bayes_ilite.simulation.protocol import History


class Player:
    """`values` may differ from run to run.

    Unless `exact`, a policy that draws from its beliefs gets the Bayesian fit's normal approximation to them.
    """

    def __init__(self, learner: Learner, values: Values, exact: bool = True) -> None:
        self.learner, self.values = learner, values
        draws = isinstance(learner.parts.policy, DrawingPolicy)
        self.integrates = exact and draws and not learner.parts.beliefs.independent_normals

    def decide(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        return self.respond(history.pulls, history.sums, np.array(history.batch))

    def respond(self, pulls: np.ndarray, sums: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and means for (..., run, arm) evidence, `batch` batches into an episode."""
        parts, values = self.learner.parts, self.values
        means, sd = parts.beliefs.after(values, pulls, sums)
        if self.integrates and isinstance(parts.policy, DrawingPolicy):
            widening = parts.before_policy(values, means, sd)[1] / sd
            chance = np.maximum(parts.beliefs.chance_greatest(values, pulls, sums, widening), 1e-300)
            log_q = parts.after_policy(values, parts.policy.from_greatest(np.log(chance)))
        else:
            log_q = parts.log_probabilities(values, pulls, sums)
        return np.where((batch < self.learner.warmup)[..., None], 1 / pulls.shape[-1], np.exp(log_q)), means


def draw_world(learner: Learner, values: Values, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """(run, arm) true means from the prior that the Bayesian fit assumes."""
    beliefs = learner.parts.beliefs
    return beliefs.true_means(values, beliefs.world_prior(values).colour(rng.standard_normal(shape)))
