"""From action probabilities back to beliefs. The closed form and the Bayesian fit's exact limit share this."""

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.learner.formulas import gaussian_update
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.links import Link, link
from bayes_ilite.learner.probabilities import log_probabilities

_NEARLY_ONE = 1 - 1e-4


def unadjusted(learner: Learner, shares: np.ndarray, lapse: float) -> np.ndarray:
    """The policy's own (step, arm) probabilities, before power, lapse and floor.

    A step with an arm at the floor, or at the lapse's share, has lost its scale and is all NaN.
    """
    if lapse:
        shares = (shares - lapse / shares.shape[1]) / (1 - lapse)
        # What is left of an unlikely arm after the subtraction is rounding error.
        shares = np.where(shares < 1e-13, 0.0, np.minimum(shares, 1))
    if learner.floor:
        least = (learner.floor * (1 + 1e-9) - lapse / shares.shape[1]) / (1 - lapse)
        shares = np.where((shares <= least).any(axis=1, keepdims=True), np.nan, shares)
    if learner.power != 1:
        shares = shares ** (1 / learner.power)
        shares = shares / shares.sum(axis=1, keepdims=True)
    return shares


def scores(v: Link, probabilities: np.ndarray) -> np.ndarray:
    """z = v⁻¹(q) (equation 9), and NaN where q is 0 or 1."""
    z = np.asarray(v.inverse(probabilities))
    steps, arms = np.nonzero(probabilities > _NEARLY_ONE)
    if len(steps):
        # Next to 1, a probability has lost the digits that the other arms' sum still has.
        others = probabilities[steps]
        others[np.arange(len(steps)), arms] = 0
        with np.errstate(divide="ignore"):
            z[steps, arms] = v.inverse_of_complement(others.sum(axis=1))
    z[np.isinf(z)] = np.nan
    return z


def thompson_means(probabilities: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Means, up to a shift in each step, at which Thompson sampling has these probabilities; else NaN.

    Gauss-Newton on the probit scale, on which the map is nearly linear, from `phi`'s answer.
    """
    arms = probabilities.shape[1]
    rule, phi = Learner("thompson")._rule(arms), link("phi")
    target = scores(phi, probabilities)
    means = target * sd
    pending = np.flatnonzero(np.isfinite(target).all(axis=1))
    solved = np.zeros(len(means), dtype=bool)
    nudges = 1e-3 * np.vstack([np.zeros(arms), np.eye(arms)])
    for _ in range(40):
        if not len(pending):
            break
        scale = sd[pending, None]
        log_p = log_probabilities(rule, means[pending, None] + nudges * scale, scale)
        z = scores(phi, np.exp(np.maximum(log_p, -700)).reshape(-1, arms)).reshape(log_p.shape)
        slopes = (z[:, 1:] - z[:, :1]) / 1e-3
        normal = slopes @ slopes.transpose(0, 2, 1) + 1e-7 * np.eye(arms)
        miss = target[pending] - z[:, 0]
        move = np.linalg.solve(normal, slopes @ miss[..., None])[..., 0]
        means[pending] += move * sd[pending]
        # Smaller moves are the quadrature's own error.
        done = np.abs(move).max(axis=1) < 3e-4
        solved[pending[done & (np.abs(miss).max(axis=1) < 1e-2)]] = True
        pending = pending[~done]
    return np.where(solved[:, None], means, np.nan)


def recover_prior_variances(
    z: np.ndarray, pulls: np.ndarray, starts: np.ndarray, noise_variance: float, start: np.ndarray
) -> np.ndarray:
    """Each arm's prior variance, from exact (step, arm) scores. `starts` are the episodes' first steps.

    An arm that was not pulled keeps its mean, so z_a σ_a = μ_a − κ moves by the same amount for all
    such arms. That fixes the ratios of their σ, and the ratios' change with the pulls fixes the variances.
    """
    from scipy.optimize import least_squares

    arms = z.shape[1]
    if arms < 3:
        raise InputError("the log cannot identify the prior variances: that takes three or more arms; give numbers")
    moves = np.diff(z, axis=0)
    resting = (np.diff(pulls, axis=0) == 0) & np.isfinite(moves)
    resting[starts[1:-1] - 1] = False
    # The prior shows while pulls are few, so the steps where some arm is newest are enough.
    usable = np.flatnonzero((resting.sum(axis=1) > 1) & (np.where(resting, np.abs(moves), 0).max(axis=1) > 1e-7))
    newest = [usable[resting[usable, a]][:300] for a in range(arms)]
    steps = np.unique(np.concatenate(newest))
    resting, moves, pulls = resting[steps], np.where(resting[steps], moves[steps], 0), pulls[steps]

    def disagreement(log_variance: np.ndarray) -> np.ndarray:
        shifts = moves * gaussian_update(pulls, np.exp(log_variance), noise_variance)[1]
        common = shifts.sum(axis=1, keepdims=True) / resting.sum(axis=1, keepdims=True)
        return ((shifts - common) / np.linalg.norm(shifts, axis=1, keepdims=True))[resting]

    unidentified = InputError(
        "the log cannot identify the prior variances: too few steps leave two arms unpulled; give numbers"
    )
    if resting.sum() - len(steps) <= arms:
        raise unidentified
    tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "bounds": (np.log(start) - 25, np.log(start) + 25)}
    attempts = (least_squares(disagreement, np.log(start) + shift, **tight) for shift in (0, -3, 3))
    best = min(attempts, key=lambda attempt: attempt.cost)
    misfit = np.median(np.abs(best.fun))
    if misfit > 1e-6:
        raise InputError(
            f"no prior variances explain the logged probabilities (they disagree by {misfit:.1g}): they are rounded "
            "or estimated, or the link is not the learner's; use fit(..., evidence='probabilities')"
        )
    strength = np.linalg.svd(best.jac, compute_uv=False)[-1]
    if strength < 1e-6 or np.sqrt(np.mean(best.fun**2)) > 1e-3 * strength:
        raise unidentified
    return np.exp(best.x)
