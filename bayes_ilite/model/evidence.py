"""What a log says about the action probabilities q of each epoch.

Every kind of evidence has the log-likelihood of a multinomial whose cells are in proportion to
exposure · q. For draws from q all exposures are equal; for rounded shares they set each arm's precision.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.arrays import xp
from bayes_ilite.errors import InputError, require_choice, require_whole
from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.reading.arms import rounding_unit
from bayes_ilite.model.epochs import DEFAULT_RESOLUTION, Epochs, find_epochs
from bayes_ilite.model.updates import Updates, log_orders

_EXACT_UNIT = 1e-9
_MOST_COUNTS_AT_FLOOR = 12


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
    """`kind` is "actions", "draws", "rounded" or "exact". The arrays are (epoch, arm).

    `observed` is what the log has: whole counts, or probabilities that were rounded to `unit`. The
    likelihood takes it as `offset + slope · observed` counts. Arms marked `apart` stand outside the
    multinomial, each with a Poisson likelihood of its own.
    A hard maximum in batches is judged by its `updates` instead.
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
        return np.where(self.inside, total * (expected / (self.inside * expected).sum(axis=1, keepdims=True)), expected)


def held_at_floor(floor: Any, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Where a share cannot be told from the floor, in a sample large enough that a higher one could be."""
    expected, shares = floor * exposure, counts / exposure
    return (expected >= 5) & (counts <= expected + 3 * np.sqrt(expected)) & (shares < shares.max(axis=1, keepdims=True))


def soften_floor(evidence: Evidence, floor: float) -> Evidence:
    """An arm at the floor says only that its belief is below a wall, which a large batch makes too steep for NUTS.

    Capping that arm's counts blurs the wall to about 0.15 of its σ, and leaves the other arms' ratios exact.
    """
    held = evidence.held_at(floor)
    if evidence.updates or not held.any():
        return evidence
    kept = np.where(held, np.minimum(1, _MOST_COUNTS_AT_FLOOR / (floor * evidence.exposure)), 1)
    exposure = evidence.exposure * kept
    offset = exposure * floor * (1 - kept) + kept**2 * evidence.offset
    return replace(evidence, exposure=exposure, slope=kept**2 * evidence.slope, offset=offset, apart=held)


def gather_evidence(
    log: ActionLog, learner: Learner, evidence: str, resolution: float | None, probability_draws: int | None
) -> Evidence:
    require_choice("evidence", evidence, ("actions", "probabilities"))
    if resolution is not None and not 0 <= resolution <= 1:
        raise InputError(f"resolution must be from 0 (the exact model) to 1, not {resolution!r}")
    if evidence == "probabilities":
        return _from_probabilities(log, learner, probability_draws)
    if probability_draws is not None:
        raise InputError("probability_draws applies only with evidence='probabilities'")
    informative = _informative(log, learner)
    if not informative.any():
        raise InputError("the log has no free choice: every round is forced, missed, in the warm-up or a first try")
    rounded = learner.allocation == "rounded"
    if rounded and log.counts is None and log.n_batches == len(log.actions):
        raise InputError("allocation='rounded' needs batches: give the log a batch column or a batch_size")
    resolution = 0.0 if rounded else DEFAULT_RESOLUTION if resolution is None else float(resolution)
    return choices_in(find_epochs(log, informative, learner.delay, resolution), log, learner)


def _informative(log: ActionLog, learner: Learner) -> np.ndarray:
    """The batches that have a free choice."""
    free = log.layout.free_rows(learner.warmup)
    return free if log.n_batches == len(free) else np.logical_or.reduceat(free, log.batch_starts[:-1])


def choices_in(epochs: Epochs, log: ActionLog, learner: Learner) -> Evidence:
    free = log.layout.free_rows(learner.warmup)
    marks = np.append(log.batch_starts[epochs.first_batch], len(free))
    counts = log.layout.sum_rows(marks, free if log.counts is None else free * log.counts)
    sizes = counts.sum(axis=1, keepdims=True)
    if learner.allocation == "rounded":
        # Batches in which nothing new was known have been added up, and their rounding errors with them.
        merged = np.add.reduceat(_informative(log, learner), epochs.first_batch, dtype=np.int64)[:, None]
        exposure = _rounding_exposure(counts / sizes, merged / sizes, epochs, learner)
        return Evidence(
            "rounded", "the counts, as rounded shares", epochs, counts, exposure, exposure / sizes, 0 * exposure
        )
    in_batches = isinstance(learner.parts.policy, HardMaximum) and log.n_batches < log.n_rounds
    updates = Updates.of(log, learner, epochs) if in_batches else None
    return replace(_drawn("actions", "the actions alone", epochs, counts), updates=updates)


def _drawn(kind: str, description: str, epochs: Epochs, counts: np.ndarray) -> Evidence:
    """Frequencies that were rounded give counts that are not quite whole."""
    whole, ones = counts.round().astype(np.int64), np.ones(counts.shape)
    return Evidence(
        kind, description, epochs, whole, ones * counts.sum(axis=1, keepdims=True), ones, 1.0 * counts - whole
    )


def _from_probabilities(log: ActionLog, learner: Learner, draws: int | None) -> Evidence:
    """The actions were drawn from these probabilities, so they add nothing but the pull counts."""
    stated = log.layout.stated_probabilities(learner.warmup, "evidence='probabilities'")
    steps = np.flatnonzero(np.isfinite(stated[:, 0]))
    if not len(steps):
        raise InputError("no free choice in the log has probabilities")
    informative = np.zeros(log.n_batches, dtype=bool)
    informative[log.layout.batch_of_steps(steps)] = True
    epochs = find_epochs(log, informative, learner.delay, 0.0)
    shares = stated[steps[np.searchsorted(log.layout.batch_of_steps(steps), epochs.first_batch)]]
    unit = rounding_unit(shares)
    draws = _apparent_draws(shares, unit) if draws is None else require_whole("probability_draws", draws, 0)
    if draws:
        counts = draws * shares / shares.sum(axis=1, keepdims=True)
        description = f"the logged probabilities, as frequencies of {draws:,} draws"
        return _drawn("draws", description, epochs, counts)
    exposure = _rounding_exposure(shares, np.array(unit or _EXACT_UNIT), epochs, learner)
    kind, how = ("rounded", f"rounded to {unit:g}") if unit else ("exact", "exact")
    return Evidence(kind, f"the logged probabilities, as {how}", epochs, shares, exposure, exposure, 0 * exposure, unit)


def _apparent_draws(shares: np.ndarray, unit: float) -> int:
    """m if the shares look like frequencies of m draws, else 0."""
    if np.abs(shares.sum(axis=1) - 1).max() > 1e-9:
        return 0
    values = np.unique(shares)
    sample = values[:: max(1, len(values) // 40)]
    draws = math.lcm(*(Fraction(value).limit_denominator(10**6).denominator for value in sample))
    if not 1 < draws <= 10**6 or np.abs(values * draws - np.round(values * draws)).max() > 1e-7:
        return 0
    # Two rounded shares add up to 1 as well. But fresh draws seldom give the same frequency twice running.
    lively = (draws * shares * (1 - shares) >= 0.9)[:-1]
    repeats = (shares[1:] == shares[:-1])[lively]
    return 0 if unit and len(repeats) >= 20 and repeats.mean() > 0.45 else draws


def _rounding_exposure(shares: np.ndarray, unit: np.ndarray, epochs: Epochs, learner: Learner) -> np.ndarray:
    """Exposures at which the likelihood has the spread of rounding to `unit`.

    The variance is twice a uniform error's, since the errors of a row's shares mirror each other. An
    arm's value repeated from one epoch to the next repeats its error too, so the run counts once.
    """
    variance = unit**2 / 6 + (learner.parts.beliefs.least_relative_error * shares) ** 2
    exposure = np.maximum(shares, unit / 2) / variance
    changed = (np.diff(shares, axis=0, prepend=-1) != 0) | (np.diff(epochs.epoch_episode, prepend=-1) != 0)[:, None]
    run = np.cumsum(changed.T).reshape(changed.T.shape).T
    return exposure / np.bincount(run.ravel())[run]
