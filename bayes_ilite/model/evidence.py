"""What a log says about the action probabilities q of each epoch.

Every kind of evidence has the log-likelihood of a multinomial whose cells are in proportion to
exposure · q. For draws from q all exposures are equal; for rounded shares they set each arm's precision.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.arrays import xp
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.offers import if_offered
from bayes_ilite.learner.parts import Values
from bayes_ilite.model.epochs import Epochs
from bayes_ilite.model.updates import Updates, log_orders

_MOST_COUNTS_AT_FLOOR = 12
_MOST_COUNTS_AN_ARM = 1e5


class Likelihood(NamedTuple):
    """`Evidence` explains the entries. An ordinary multinomial needs no `exposure` or `inside`."""

    offset: Any
    slope: Any
    exposure: Any
    inside: Any

    def by_row(self, observed: Any, log_q: Any) -> Any:
        """It stays in log space: far from the posterior, the probabilities of a long log underflow."""
        counts = self.offset + self.slope * observed
        total = (counts * log_q).sum(axis=-1)
        if self.exposure is None:
            return total + log_orders(counts)
        expected = self.exposure * xp.exp(log_q)
        together = (self.inside * counts).sum(axis=-1) * xp.log((self.inside * expected).sum(axis=-1) + 1e-300)
        return total - together - ((1 - self.inside) * expected).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Evidence:
    """`kind` is "actions", "capped", "draws", "rounded" or "exact". The arrays are (epoch, arm).

    `observed` is what the log has: whole counts, or probabilities that were rounded to `unit`. The
    likelihood takes it as `offset + slope · observed` counts. Arms marked `apart` stand outside the
    multinomial, each with a Poisson likelihood of its own.
    A hard maximum in batches is judged by its `updates` instead. `unadjusted` evidence is of the policy's own
    probabilities, since the adjustments that followed them have been undone.
    """

    kind: str
    description: str
    epochs: Epochs
    observed: np.ndarray
    exposure: np.ndarray
    slope: np.ndarray
    offset: np.ndarray
    unit: float = 0.0
    apart: np.ndarray | None = None
    updates: Updates | None = None
    unadjusted: bool = False

    @property
    def plain(self) -> bool:
        """Whether the likelihood is an ordinary multinomial."""
        return self.kind in ("actions", "draws") and self.apart is None

    @cached_property
    def counts(self) -> np.ndarray:
        return self.offset + self.slope * self.observed

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.exposure

    @cached_property
    def inside(self) -> np.ndarray:
        """1 for the arms in the multinomial, and 0 for those apart."""
        return np.ones(self.observed.shape) if self.apart is None else 1.0 - self.apart

    def held_at(self, floor: Any) -> np.ndarray:
        return held_at_floor(floor, self.counts, self.exposure) if self.apart is None else self.apart

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.offset, self.slope, *((None, None) if self.plain else (self.exposure, self.inside)))

    def expected_counts(self, log_q: np.ndarray) -> np.ndarray:
        expected = self.exposure * np.exp(log_q) + 1e-300
        total = (self.inside * self.counts).sum(axis=1, keepdims=True)
        together = (self.inside * expected).sum(axis=1, keepdims=True) + 1e-300
        return np.where(self.inside, total * (self.inside * expected / together), expected)


def least_shares(values: Values, arms: int) -> Any:
    """The share of an arm that is at the floor, once any reserved shares are added; 0 if it is not on offer."""
    reserved = if_offered(values, values.get("reserved", 0.0) * np.ones(arms), 0.0)
    return if_offered(values, reserved + (1 - reserved.sum(axis=-1, keepdims=True)) * values.get("floor", 0.0), 0.0)


def held_at_floor(floor: Any, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Where a share cannot be told from the floor, in a sample large enough that a higher one could be."""
    expected, shares = floor * exposure, counts / exposure
    return (expected >= 5) & (counts <= expected + 3 * np.sqrt(expected)) & (shares < shares.max(axis=1, keepdims=True))


def soften_floor(evidence: Evidence, floor: np.ndarray) -> Evidence:
    """An arm at the floor says only that its belief is below a wall, which a large batch makes too steep for NUTS.

    Capping that arm's counts blurs the wall to about 0.15 of its σ, and leaves the other arms' ratios exact.
    """
    held = evidence.held_at(floor)
    if evidence.updates or not held.any():
        return evidence
    kept = _MOST_COUNTS_AT_FLOOR / np.maximum(held * floor * evidence.exposure, _MOST_COUNTS_AT_FLOOR)
    exposure = evidence.exposure * kept
    offset = exposure * floor * (1 - kept) + kept**2 * evidence.offset
    return replace(evidence, exposure=exposure, slope=kept**2 * evidence.slope, offset=offset, apart=held)


def drawn(kind: str, description: str, epochs: Epochs, counts: np.ndarray) -> Evidence:
    """Frequencies that were rounded give counts that are not quite whole."""
    whole, ones = counts.round().astype(np.int64), np.ones(counts.shape)
    return Evidence(
        kind, description, epochs, whole, ones * counts.sum(axis=1, keepdims=True), ones, 1.0 * counts - whole
    )


def capped(epochs: Epochs, counts: np.ndarray) -> Evidence:
    """Each share gains an error of 0.3% of itself. Beyond that, the posterior is a ridge too thin to sample."""
    kept = 1 / (1 + counts / _MOST_COUNTS_AN_ARM)
    exposure, description = kept * counts.sum(axis=1, keepdims=True), "the actions alone, each share to within 0.3%"
    return Evidence("capped", description, epochs, counts, exposure, kept, 0 * kept)


def rounding_exposure(shares: np.ndarray, unit: np.ndarray, epochs: Epochs, learner: Learner) -> np.ndarray:
    """Exposures at which the likelihood has the spread of rounding to `unit`.

    The variance is twice a uniform error's, since the errors of a row's shares mirror each other. An
    arm's value repeated from one epoch to the next repeats its error too, so the run counts once.
    """
    variance = unit**2 / 6 + (learner.parts.beliefs.least_relative_error * shares) ** 2
    exposure = np.maximum(shares, unit / 2) / variance
    changed = (np.diff(shares, axis=0, prepend=-1) != 0) | (np.diff(epochs.epoch_episode, prepend=-1) != 0)[:, None]
    run = np.cumsum(changed.T).reshape(changed.T.shape).T
    return exposure / np.bincount(run.ravel())[run]
