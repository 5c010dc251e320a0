"""Prior variances from exact action probabilities."""

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.learner.beliefs.gaussian import posterior_variance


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
        shifts = moves * np.sqrt(posterior_variance(pulls, np.exp(log_variance), noise_variance))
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
