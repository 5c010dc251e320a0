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
from bayes_ilite.compiled.data import data
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parts import Parts, Values
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model.epochs import Epochs

# Exact ties split a batch between arms. They are the rule before any reward is known, and rare afterwards.
_CHANCE_OF_A_TIE = 1e-3
_LOG_ZERO = -700.0


class LeaderLikelihood(NamedTuple):
    """By update: ln p; ln q of the leader and of any other arm; and the chance of a tie."""

    log_p: Any
    leader: Any
    other: Any
    tie: Any

    def by_row(self, observed: Any, log_q: Any) -> Any:
        size = observed.sum(axis=-1, keepdims=True)
        led = xp.logsumexp(self.log_p + observed * self.leader + (size - observed) * self.other, axis=-1)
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
        counts = log.layout.sum_rows(log.batch_starts, log.layout.free_weights(learner.warmup))
        batches = np.flatnonzero(counts.any(axis=1))
        epoch = np.searchsorted(epochs.first_batch, batches, side="right") - 1
        return cls(epoch, counts[batches], ~epochs.high[epochs.slot_of[epoch]].any(axis=1))

    def likelihood(self, parts: Parts, values: Values, log_p: Any) -> LeaderLikelihood:
        """From (epoch, ..., arm) ln p; the result's update axis is the last but one.

        The adjustments treat all arms alike, so the first stands for any leader.
        """
        first_leads = data(np.where(np.arange(self.counts.shape[1]), _LOG_ZERO, 0.0), log_p)
        given = parts.after_policy(values, xp.zeros_like(log_p) + first_leads)
        log_p, given = (xp.moveaxis(x[data(self.epoch, x)], 0, -2) for x in (log_p, given))
        tie = np.where(self.blind, 1 - _CHANCE_OF_A_TIE, _CHANCE_OF_A_TIE)
        return LeaderLikelihood(log_p, given[..., 0, None], given[..., 1, None], tie)
