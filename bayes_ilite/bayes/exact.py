"""Exact probabilities: the gaps follow by inversion and the rest is Gaussian, so NUTS is not needed."""

from typing import NamedTuple

import numpy as np

from bayes_ilite.bayes import laplace
from bayes_ilite.bayes.hierarchy import size_of
from bayes_ilite.bayes.latent import believed
from bayes_ilite.bayes.nuts import Draws
from bayes_ilite.bayes.problem import Problem
from bayes_ilite.errors import InputError
from bayes_ilite.learner.inversion import recover_prior_variances, scores, thompson_means, unadjusted
from bayes_ilite.learner.parameters import PRIOR, natural


class Solution(NamedTuple):
    """`drift` is how far, in σ, the gap between two unpulled arms typically moved; the right learner has none."""

    values: np.ndarray
    means: np.ndarray
    sd: np.ndarray
    drift: float


def invert(problem: Problem) -> Solution | None:
    """None where some gap or parameter is still in doubt, which is then the sampler's job."""
    learner, hierarchy, epochs, v = problem.learner, problem.hierarchy, problem.epochs, problem.learner._link
    recoverable = learner._unknowns() == ["prior_variance"] and v is not None and hierarchy.subjects == 1
    if problem.evidence.kind != "exact" or learner.policy == "exploration" or (size_of(hierarchy) and not recoverable):
        return None
    if learner.rewards != "gaussian":
        return None
    values, pulls = hierarchy.median.copy(), problem.epoch_pulls
    numbers = natural(values)
    shares = unadjusted(learner, problem.evidence.shares, float(numbers.lapse[0]))
    if not (shares > 1e-300).all():
        return None
    starts = np.searchsorted(epochs.epoch_episode, np.unique(np.append(epochs.epoch_episode, problem.log.n_episodes)))
    if recoverable and v is not None:
        try:
            found = recover_prior_variances(
                scores(v, shares), pulls, starts, learner._known_noise, numbers.prior_variance
            )
        except InputError:
            return None
        values[PRIOR:] = np.log(found)
    sd = believed(problem.beliefs, natural(values), pulls, np.zeros(pulls.shape), for_policy=True)[1]
    means = thompson_means(shares, sd) if v is None else scores(v, shares) * sd
    if not np.isfinite(means).all():
        return None
    drift = 0.0 if learner.prior_covariance is not None else _drift(means, sd, pulls, starts)
    return Solution(np.tile(values, (hierarchy.subjects, 1)), means, sd, drift)


def _drift(means: np.ndarray, sd: np.ndarray, pulls: np.ndarray, starts: np.ndarray) -> float:
    resting = np.diff(pulls, axis=0) == 0
    resting[starts[1:-1] - 1] = False
    steps = resting.sum(axis=1) > 1
    if not steps.any():
        return 0.0
    moves = np.where(resting, np.diff(means, axis=0), np.nan)[steps]
    return float(np.quantile((np.nanmax(moves, axis=1) - np.nanmin(moves, axis=1)) / sd[1:][steps].max(axis=1), 0.998))


def draw(problem: Problem, solution: Solution, chains: int, draws: int, rng: np.random.Generator) -> Draws:
    """Independent draws of what the gaps leave open: the true means, and the beliefs in forced rounds."""
    relative = solution.sd / solution.sd.min(axis=1, keepdims=True)
    mode, root = laplace.least_squares(problem, solution.values, solution.means / solution.sd, 1e4 * relative**2)
    latent = np.empty((chains * draws, problem.n_slots), dtype=np.float32)
    for row in latent:
        row[:] = problem.latent(mode + laplace.unwhiten(problem, root, rng.standard_normal(problem.n_slots)))
    values = np.tile(solution.values, (chains, draws, 1, 1))
    statistics = {"diverging": np.zeros((chains, draws), dtype=bool)}
    return Draws(np.empty((chains, draws, 0)), values, latent.reshape(chains, draws, -1), statistics)
