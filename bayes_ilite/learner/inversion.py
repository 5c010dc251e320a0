"""From action probabilities back to beliefs. The closed form and the Bayesian fit's exact limit share this."""

import numpy as np

from bayes_ilite.learner.kernels.greatest_draw import log_chance_greatest
from bayes_ilite.learner.links import Link, link

_NEARLY_ONE = 1 - 1e-4
_CELLS_AT_ONCE = 50_000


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
    (rows, arms), phi = probabilities.shape, link("phi")
    if rows > max(1, _CELLS_AT_ONCE // arms**2):
        return np.concatenate([*map(thompson_means, np.array_split(probabilities, 2), np.array_split(sd, 2))])
    target = scores(phi, probabilities)
    means = target * sd
    pending = np.flatnonzero(np.isfinite(target).all(axis=1))
    solved = np.zeros(len(means), dtype=bool)
    nudges = 1e-3 * np.vstack([np.zeros(arms), np.eye(arms)])
    for _ in range(40):
        if not len(pending):
            break
        scale = sd[pending, None]
        nudged = (means[pending, None] + nudges * scale).reshape(-1, arms)
        log_p = log_chance_greatest(nudged, sd[pending].repeat(arms + 1, axis=0), np.ones(nudged.shape, dtype=bool))[0]
        z = scores(phi, np.exp(np.maximum(log_p, -700))).reshape(-1, arms + 1, arms)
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
