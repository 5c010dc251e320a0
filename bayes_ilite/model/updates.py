"""A hard maximum in batches: the likelihood of each update's choices.

Between two updates one arm leads throughout, so a batch is one decision of the policy, however many
choices it holds. With p the softened policy, and q(· | a) what the adjustments make of "arm a leads":

    P(counts) = Σ_a p_a · Multinomial(counts | q(· | a)).

Counting every choice as a decision would push the indices apart by the softness times ln(batch size).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.arrays import xp
from bayes_ilite.compiled.data import data, numbers_of
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.offers import OFFERED, if_offered
from bayes_ilite.learner.parts import Parts, Values
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model.epochs import Epochs

# Exact ties split a batch between arms. They are the rule before any reward is known, and rare afterwards.
_CHANCE_OF_A_TIE = 1e-3
_LOG_ZERO = -700.0


class LeaderLikelihood(NamedTuple):
    """By update and arm: ln p; its ln q if it leads, and if another does; and by update the chance of a tie."""

    log_p: Any
    leader: Any
    other: Any
    tie: Any

    def by_row(self, observed: Any, log_q: Any) -> Any:
        # Inside the sum, so that no term is positive: the slope of PyTensor's logsumexp overflows past 709.
        as_others = (observed * self.other).sum(axis=-1, keepdims=True)
        led = xp.logsumexp(self.log_p + observed * (self.leader - self.other) + as_others, axis=-1)
        either = xp.logaddexp(xp.log1p(-self.tie) + led, xp.log(self.tie) + (observed * log_q).sum(axis=-1))
        return either + log_orders(observed)


def log_orders(counts: Any) -> Any:
    """The multinomial coefficient."""
    return xp.gammaln(counts.sum(axis=-1) + 1) - xp.gammaln(counts + 1).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Updates:
    """For each batch with a free choice: its epoch, its (update, arm) counts, and whether no reward was known."""

    epoch: np.ndarray
    counts: np.ndarray
    blind: np.ndarray

    @classmethod
    def of(cls, log: ActionLog, learner: Learner, epochs: Epochs) -> "Updates":
        starts = log.layout.piece_starts
        counts = log.layout.sum_rows(starts, log.layout.free_weights(learner.warming))
        used = np.flatnonzero(counts.any(axis=1))
        epoch, offered = epochs.holding(starts[used]), log.layout.offered_at(starts[used])
        rewarded = log.layout.known_before(log.layout.batch_of(starts[used]), learner.delay) > 0
        informed = np.asarray((rewarded if offered is None else rewarded & offered).any(axis=1))
        return cls(epoch, counts[used], ~informed)

    def likelihood(self, parts: Parts, values: Values, log_p: Any) -> LeaderLikelihood:
        """From (epoch, ..., arm) ln p; the result's update axis is the last but one.

        An arm's share is the same whichever other arm leads, so the first two on offer stand for any leader.
        """
        rank = numbers_of(values.get(OFFERED, np.ones(self.counts.shape[1], dtype=bool))).cumsum(axis=-1)
        leads = (if_offered(values, data(np.where(rank == k, 0.0, _LOG_ZERO), log_p), _LOG_ZERO) for k in (1, 2))
        other = xp.minimum(*(parts.after_policy(values, xp.zeros_like(log_p) + first) for first in leads))
        leader = xp.log1p(xp.exp(other) - xp.exp(other).sum(axis=-1, keepdims=True))
        by_update = (xp.moveaxis(x[data(self.epoch, x)], 0, -2) for x in (log_p, leader, other))
        tie = np.where(self.blind, 1 - _CHANCE_OF_A_TIE, _CHANCE_OF_A_TIE)
        return LeaderLikelihood._make([*by_update, tie])
