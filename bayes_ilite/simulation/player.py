"""A Learner as a demonstrator, and the worlds that it may meet."""

import numpy as np

from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.offers import FAR, among_offered, if_offered, offering, spread_evenly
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
        return self.respond(history.pulls, history.sums, np.array(history.batch), history.offered)

    def respond(
        self, pulls: np.ndarray, sums: np.ndarray, batch: np.ndarray, offered: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and means for (..., run, arm) evidence, `batch` batches into an episode."""
        parts, values = self.learner.parts, offering(self.values, offered)
        means, sd = parts.beliefs.after(values, pulls, sums)
        if self.integrates and isinstance(parts.policy, DrawingPolicy):
            raised, widened = parts.before_policy(values, means, sd)

            def log_chance(without: np.ndarray) -> np.ndarray:
                lift = (raised - means) / sd - FAR * if_offered(values, without, True)
                return np.log(
                    np.maximum(parts.beliefs.chance_greatest(values, pulls, sums, lift, widened / sd), 1e-300)
                )

            log_p = among_offered(values, parts.policy.from_draws(log_chance, pulls.shape[-1]))
            log_q = parts.after_policy(values, log_p)
        elif isinstance(parts.policy, HardMaximum):
            log_p = parts.policy.exactly(values, *parts.before_policy(values, means, sd), pulls)
            log_q = parts.after_policy(values, log_p)
        else:
            log_q = parts.log_probabilities(values, pulls, sums)
        shares = np.exp(log_q)
        if not parts.beliefs.has_prior:
            shares = untried_first(shares, if_offered(values, pulls, 1), self.batched)
        warm = self.learner.warming.holds(batch, pulls, offered)
        return np.where(warm[..., None], spread_evenly(values, 1, pulls.shape[-1]), shares), means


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
