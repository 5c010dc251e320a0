"""Logged probabilities as evidence: exact, rounded, or frequencies of a number of draws."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from bayes_ilite.errors import InputError, require_whole
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.offers import offering
from bayes_ilite.learner.parts import UPDATES
from bayes_ilite.learner.values import known_values, uncertain
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.reading.arms import rounding_unit
from bayes_ilite.model.epochs import Epochs
from bayes_ilite.model.evidence import Evidence, drawn, rounding_exposure
from bayes_ilite.model.grain import Grain

_EXACT_UNIT = 1e-9
# No platform takes fewer draws, so weights on a coarser grid were rounded.
_FEWEST_BEHIND_WEIGHTS = 1001


def from_probabilities(log: ActionLog, learner: Learner, grain: Grain, draws: int | None) -> Evidence:
    """The actions were drawn from these probabilities, so they add nothing but the pull counts."""
    layout = log.layout
    stated = layout.stated_probabilities(learner.warming, "evidence='probabilities'")
    is_known = np.isfinite(stated[:, 0])
    steps = np.flatnonzero(is_known)
    if not len(steps):
        raise InputError("no free choice in the log has probabilities")
    epochs = grain.epochs(log, is_known.repeat(np.diff(layout.step_rows)), learner.delay, 0.0)
    shares = stated[steps[np.searchsorted(steps, layout.step_of(epochs.first_row))]]
    # Before any reward the shares are often set, and not worked out.
    rewarded = layout.known_before(layout.batch_of(epochs.first_row), learner.delay).any(axis=1)
    telling = rewarded if rewarded.any() else ~rewarded
    unit, own = rounding_unit(shares[telling]), _undone(shares, epochs, log, learner)
    picks = learner.parts.policy.picks_a_draw
    of_shares, of_own = _denominator(shares[telling], unit), _denominator(own[telling], 0.0)
    if draws is None:
        found = [m for m in (of_shares, of_own) if m >= (_FEWEST_BEHIND_WEIGHTS if log.of_weights and unit else 1)]
        draws = math.lcm(min(found, default=0), picks) // picks
    size = picks * require_whole("probability_draws", draws, 0)
    if size:
        # A platform takes its draws first and adjusts their frequencies. An observer draws from the adjusted shares.
        unadjusted = bool(np.isfinite(own).all()) and not (of_shares and size % of_shares == 0)
        frequencies = own if unadjusted else shares
        counts = size * frequencies / frequencies.sum(axis=1, keepdims=True)
        description = f"the logged probabilities, as frequencies of {draws:,} draws"
        return replace(drawn("draws", description, epochs, counts), unadjusted=unadjusted)
    exposure = rounding_exposure(shares, np.array(unit or _EXACT_UNIT), epochs, learner)
    kind, how = ("rounded", f"rounded to {unit:g}") if unit else ("exact", "exact")
    return Evidence(kind, f"the logged probabilities, as {how}", epochs, shares, exposure, exposure, 0 * exposure, unit)


def _undone(shares: np.ndarray, epochs: Epochs, log: ActionLog, learner: Learner) -> np.ndarray:
    """The policy's own probabilities; NaN where nothing adjusted them, or that cannot be undone."""
    parts = learner.parts
    later = [part for part in parts.adjustments if part not in parts.up_to_policy.adjustments]
    if not later or any(field.name in uncertain(learner) for part in later for field in part.fields):
        return np.full(shares.shape, np.nan)
    values = offering(known_values(learner, log.arms, log.offered), log.layout.offered_at(epochs.first_row))
    values[UPDATES] = log.layout.played(log.layout.batch_of(epochs.first_row))[:, None]
    own = parts.unadjusted(values, shares)
    # A share that is below what the adjustments give outright has been raised to that.
    excess = np.abs(own.sum(axis=1, keepdims=True) - 1)
    return np.where(excess < 1e-6 + log.n_arms * rounding_unit(shares), own, np.nan)


def _denominator(shares: np.ndarray, unit: float) -> int:
    """m if the rows that are known look like frequencies of m draws, else 0."""
    shares = shares[np.isfinite(shares).all(axis=1)]
    if not len(shares) or np.abs(shares.sum(axis=1) - 1).max() > 1e-9:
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
