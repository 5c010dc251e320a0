"""Bridge sampling (Bennett, 1976; Meng and Wong, 1996): a density's integral, from its draws. It knows no model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from bayes_ilite.results.arviz_compat import arviz

# An entry of the proposal is drawn towards a standard normal's unless it is about this many errors away.
_SIGNIFICANT = 2.0
_MOST_LEADING = 30


class _Proposal(NamedTuple):
    """A normal law: the first columns have the full covariance root·rootᵀ, and the rest are independent given them."""

    centre: np.ndarray
    root: np.ndarray
    slopes: np.ndarray
    scale: np.ndarray

    @classmethod
    def fitted_to(cls, points: np.ndarray, leading: int) -> "_Proposal":
        """The other columns are nearly standard normal already. Fitting them all freely would add more noise."""

        def shrunk(estimate: np.ndarray) -> np.ndarray:
            return estimate**3 / (estimate**2 + _SIGNIFICANT**2 / len(points))

        centre = points.mean(axis=0)
        first, rest = np.hsplit(points - centre, [leading])
        root = np.linalg.cholesky(first.T @ first / len(points) + 1e-10 * np.eye(leading))
        standard = np.linalg.solve(root, first.T).T
        slopes = shrunk(standard.T @ rest / len(points))
        scale = np.exp(shrunk(np.log((rest - standard @ slopes).std(axis=0) + 1e-10)))
        return cls(np.append(centre[:leading], shrunk(centre[leading:])), root, slopes, scale)

    def place(self, standard: np.ndarray) -> np.ndarray:
        first, rest = np.hsplit(standard, [len(self.root)])
        return self.centre + np.hstack([first @ self.root.T, first @ self.slopes + rest * self.scale])

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """(point, column) terms, without ln √(2π)."""
        first, rest = np.hsplit(points - self.centre, [len(self.root)])
        first = np.linalg.solve(self.root, first.T).T
        standard = np.hstack([first, (rest - first @ self.slopes) / self.scale])
        return -0.5 * standard**2 - np.log(np.append(np.diag(self.root), self.scale))


def log_integral(
    log_density: Callable[[np.ndarray], np.ndarray],
    draws: np.ndarray,
    leading: int,
    group: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """ln ∫ exp(log_density) / √(2π) per column, and its standard error, from (chain, draw, column) draws.

    The density is a product over the columns' `group`s, which are bridged one by one. It takes
    (point, column) arrays and gives (point, group) ones. The `leading` columns may be far from white.
    """
    chains, half = len(draws), draws.shape[1] // 2
    # Fitting the proposal to the draws that are then bridged would bias the result.
    early, late = (part.reshape(-1, draws.shape[2]).astype(float) for part in (draws[:, :half], draws[:, half:]))
    proposal = _Proposal.fitted_to(early, min(leading, _MOST_LEADING, len(early) // 4))

    def log_ratio(points: np.ndarray) -> np.ndarray:
        proposed = np.array([np.bincount(group, terms) for terms in proposal.log_density(points)])
        return np.nan_to_num(log_density(points) - proposed, nan=-1e12, neginf=-1e12)

    own, proposed = log_ratio(late), log_ratio(proposal.place(rng.standard_normal(late.shape)))
    # The answer is the level at which the two sets are mistaken for each other equally often.
    low, high = proposed.min(axis=0) - 1, own.max(axis=0) + 1
    for _ in range(60):
        level = (low + high) / 2
        too_low = logsumexp(log_expit(proposed - level), axis=0) > logsumexp(log_expit(level - own), axis=0)
        low, high = np.where(too_low, level, low), np.where(too_low, high, level)
    chance = expit(np.vstack([own, proposed]) - level)
    variance = np.maximum(1 / ((chance * (1 - chance)).sum(axis=0) + 1e-300) - 2 / len(late), 0)
    correlation = len(late) / float(arviz().ess(own.sum(axis=1).reshape(chains, -1)))
    # Where the sets do not overlap, each one's own importance estimate still bounds the answer from its side.
    # Those bounds then stand for two standard errors either way.
    apart = 2 * np.log(len(late)) - logsumexp(-own, axis=0) - logsumexp(proposed, axis=0)
    bracket = np.maximum(apart / 4, 1) ** 2
    return float(level.sum()), float(np.sqrt(np.minimum(variance * (1 + max(1, correlation)) / 2, bracket).sum()))
