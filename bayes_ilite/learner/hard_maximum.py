"""Policies that take the arm with the greatest index, and how the model softens that for the sampler.

A hard maximum has no gradient, and it cannot give two arms a share of one epoch. So the model uses

    q_a = expit((index_a − κ) / (softness · σ_a) + logit(s_a)),        κ such that Σ q_a = 1,

where s_a is the arm's share of the pulls so far. Without that term, a rare arm's long wait would put its
index several widths below the leader's at the moment when it is chosen. In truth the two are then equal.
"""

import math
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.learner.offers import if_offered
from bayes_ilite.learner.parts import CELLS_SOFTNESS, Accuracy, Parts, Policy, Situation, Values

# About how far a mean wanders within a cell of resolution 0.05, which is √(0.05 / 6) σ; and within one of 0.01.
SOFTNESS, IN_FINE_CELLS = 0.1, 0.04
_TIE = 1e-12


class HardMaximum(Policy):
    invertible = False
    target_accept = 0.9

    def __init__(self, softness: float | None = None) -> None:
        """By default the softness suits the cells."""
        self.softness = softness

    def index(self, values: Values, mean: Any, sd: Any, pulls: Any) -> Any:
        raise NotImplementedError

    def is_optimistic(self, values: Values) -> bool:
        """Whether an arm's index falls as it is pulled, so that the arms take the lead in turns."""
        return "bonus" in values

    def exactly(self, values: Values, mean: Any, sd: Any, pulls: Any) -> Any:
        """For the simulator: ln p of the hard maximum itself, with ties split evenly."""
        index = if_offered(values, self.index(values, mean, sd, pulls), -math.inf)
        leads = index >= index.max(axis=-1, keepdims=True) - _TIE
        return xp.where(leads, -xp.log(leads.sum(axis=-1, keepdims=True)), -math.inf)

    def sees(self, mean: Any, sd: Any, situation: Situation) -> tuple[Any, Any]:
        softness = self.softness or situation.values.get(CELLS_SOFTNESS, SOFTNESS)
        index, width = self.index(situation.values, mean, sd, situation.pulls), softness * situation.wander
        seen = if_offered(situation.values, situation.pulls + 0.5, 1e-6)
        odds = seen / (seen.sum(axis=-1, keepdims=True) - seen)
        return index + width * xp.log(odds), width

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        from bayes_ilite.learner.links import link

        return link("logistic").log_shares(mean, sd, accuracy.tolerance)


def is_optimist(parts: Parts, values: Values) -> bool:
    return isinstance(parts.policy, HardMaximum) and parts.policy.is_optimistic(values)


def is_walled(parts: Parts, values: Values) -> bool:
    """Whether the choices mostly say only that an arm was behind, so that the posterior ends at a wall."""
    policy = parts.policy
    return isinstance(policy, HardMaximum) and (parts.plays_every_arm or not policy.is_optimistic(values))
