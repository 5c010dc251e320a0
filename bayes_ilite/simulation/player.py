"""A Learner as a demonstrator, and the worlds that it may meet."""

import numpy as np

from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parts import DrawingPolicy, Values
from bayes_ilite.simulation.protocol import History


class Player:
    """`values` may differ from run to run.

    Unless `exact`, a policy that draws from its beliefs gets the Bayesian fit's normal approximation to them.
    Without a prior it starts with the untried arms: one after another or, if `batched`, in equal shares.
    """

    def __init__(self, learner: Learner, values: Values, exact: bool = True, batched: bool = False) -> None:
        self.learner, self.values, self.batched = learner, values, batched
        draws = isinstance(learner.parts.policy, DrawingPolicy)
        self.integrates = exact and draws and not learner.parts.beliefs.independent_normals

    def decide(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        return self.respond(history.pulls, history.sums, np.array(history.batch))

    def respond(self, pulls: np.ndarray, sums: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and means for (..., run, arm) evidence, `batch` batches into an episode."""
        parts, values = self.learner.parts, self.values
        means, sd = parts.beliefs.after(values, pulls, sums)
        if self.integrates and isinstance(parts.policy, DrawingPolicy):
            raised, widened = parts.before_policy(values, means, sd)
            chance = parts.beliefs.chance_greatest(values, pulls, sums, (raised - means) / sd, widened / sd)
            log_q = parts.after_policy(values, parts.policy.from_greatest(np.log(np.maximum(chance, 1e-300))))
        elif isinstance(parts.policy, HardMaximum):
            log_q = parts.after_policy(values, parts.policy.exactly(*parts.before_policy(values, means, sd), pulls))
        else:
            log_q = parts.log_probabilities(values, pulls, sums)
        shares = np.exp(log_q) if parts.beliefs.has_prior else untried_first(np.exp(log_q), pulls, self.batched)
        return np.where((batch < self.learner.warmup)[..., None], 1 / pulls.shape[-1], shares), means


def untried_first(shares: np.ndarray, pulls: np.ndarray, batched: bool = False) -> np.ndarray:
    due = pulls == 0
    if not batched:
        due &= due.cumsum(axis=-1) == 1
    count = due.sum(axis=-1, keepdims=True)
    return np.where(count > 0, due / np.maximum(count, 1), shares)


def draw_world(learner: Learner, values: Values, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """(run, arm) true means from the prior that the Bayesian fit assumes."""
    beliefs = learner.parts.beliefs
    beliefs.require_world(values)
    return beliefs.true_means(values, beliefs.world_prior(values).colour(rng.standard_normal(shape)))
