"""Prior variances from exact action probabilities."""

from collections.abc import Callable

import numpy as np

from bayes_ilite.errors import InputError


def recover_prior_variances(
    means_at: Callable[[np.ndarray, np.ndarray], np.ndarray],
    known: np.ndarray,
    pulls: np.ndarray,
    starts: np.ndarray,
    start: np.ndarray,
    free: np.ndarray,
    by_quadrature: bool = False,
) -> np.ndarray:
    """Each arm's prior variance: that in `start`, unless it is marked as `free`.

    `means_at(steps, variances)` inverts those steps' probabilities, up to a shift in each step.
    `known` marks the (step, arm) means that it can give, and `starts` are the episodes' first steps.

    An arm that was not pulled keeps its mean, so the inverted means of all such arms must move by the same amount.
    That fixes the ratios of their σ, and the ratios' change with the pulls fixes the variances.
    """
    from scipy.optimize import least_squares

    # Thompson sampling is inverted less accurately than a link, and at a cost that allows few steps.
    arms, (accuracy, steps_an_arm) = pulls.shape[1], (1e-3, 30) if by_quadrature else (1e-6, 300)
    if arms < 3:
        raise InputError("the log cannot identify the prior variances: that takes three or more arms; give numbers")
    followed, pulled = known[1:] & known[:-1], np.diff(pulls, axis=0) != 0
    followed[starts[1:-1] - 1] = False
    resting = followed & ~pulled
    usable = np.flatnonzero((resting.sum(axis=1) > 1) & (followed & pulled).any(axis=1))
    # The prior shows while pulls are few, so the steps where some arm is newest are enough.
    steps = np.unique(np.concatenate([usable[resting[usable, a]][:steps_an_arm] for a in range(arms)]))
    followed, resting = followed[steps], resting[steps]
    needed, place = np.unique([steps, steps + 1], return_inverse=True)

    def with_free(log_variance: np.ndarray) -> np.ndarray:
        variances = start.copy()
        variances[free] = np.exp(log_variance)
        return variances

    def disagreement(log_variance: np.ndarray) -> np.ndarray:
        before, after = means_at(needed, with_free(log_variance))[place.reshape(2, -1)]
        moves = np.where(followed, after - before, 0)
        moves -= followed * (resting * moves).sum(axis=1, keepdims=True) / resting.sum(axis=1, keepdims=True)
        return np.nan_to_num(moves / (np.linalg.norm(moves, axis=1, keepdims=True) + 1e-9), nan=1.0)[resting]

    unidentified = InputError(
        "the log cannot identify the prior variances: too few steps leave two arms unpulled; give numbers"
    )
    if resting.sum() - len(steps) <= arms:
        raise unidentified
    first = np.log(start[free])
    tight = dict.fromkeys(("xtol", "ftol", "gtol"), max(accuracy**3, 1e-15)) | {"bounds": (first - 25, first + 25)}
    misfit = np.inf
    for shift in (0, -3, 3):
        best = least_squares(disagreement, first + shift, max_nfev=60, **tight)
        if (misfit := min(misfit, float(np.median(np.abs(best.fun))))) <= accuracy:
            break
    else:
        raise InputError(
            f"no prior variances explain the logged probabilities (they disagree by {misfit:.1g}): they are rounded "
            "or estimated, or the link is not the learner's; use fit(..., evidence='probabilities')"
        )
    strength = np.linalg.svd(best.jac, compute_uv=False)[-1]
    if strength < 1e-6 or np.sqrt(np.mean(best.fun**2)) > max(1e-3, 100 * accuracy) * strength:
        raise unidentified
    return with_free(best.x)
