"""Where the uncertain parameters probably lie: Newton's method on their Laplace marginal.

Only the whitening uses what is found here.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayes_ilite.learner.hierarchy import LOG_SPREAD_SD
from bayes_ilite.model.laplace import MOST_STEPS, Laplace, Linearised, inverse_world_root, weighed
from bayes_ilite.model.parameters import Parameters
from bayes_ilite.model.problem import Problem
from bayes_ilite.model.rough_prior import RoughPrior

_NUDGE = 0.01
_MOST_STRETCHED = 12
_MANY_EPISODES, _PROBES = 50, 32


class Search(NamedTuple):
    """The most Newton steps for the parameters, and the most scoring steps for x after each."""

    newton: int
    scoring: int


# Both converge in a few steps, except for a learner that suits the log badly.
FULL, BRIEF = Search(25, MOST_STEPS), Search(2, 5)


class Belief(NamedTuple):
    """A Gaussian approximation to the parameters' posterior.

    By group: its point's move from the median, and that move's covariance. By subject: the mean and the second
    moments of its d; and d's covariance given u, and slopes in u. `centre` and `shared_covariance` describe u.
    """

    moves: np.ndarray
    covariance: np.ndarray
    deviation: np.ndarray
    second_moments: np.ndarray
    given_u: np.ndarray
    by_u: np.ndarray
    centre: np.ndarray
    shared_covariance: np.ndarray

    @property
    def data_share(self) -> np.ndarray:
        """How far a subject's own choices, and not the population, decide each entry of its d."""
        return 1 - np.diagonal(self.given_u, 0, 1, 2)


class Anchor(NamedTuple):
    """The (episode, ...) points, the Laplace approximation there, and how it follows them.

    `shift` and `stretch` are (slot, feature) slopes of the white mode and of the log scales. `spread`
    is the spread between subjects of each entry of d, over its prior median; `belief` has d in that unit.
    """

    points: np.ndarray
    here: Linearised
    shift: np.ndarray
    stretch: np.ndarray
    belief: Belief
    spread: np.ndarray


class _Probes(NamedTuple):
    """(probe, slot) points of the Laplace approximation, with (probe, episode) log densities and importance weights.

    One probe at the mode is Laplace's method. Its small error in each episode adds up over many, so those get more.
    """

    white: np.ndarray
    density: np.ndarray
    weight: np.ndarray

    @classmethod
    def around(cls, laplace: Laplace, parameters: Parameters, here: Linearised) -> "_Probes":
        episode, white = laplace.problem.epochs.episode, np.zeros((1, len(here.x)))
        if laplace.problem.log.n_episodes >= _MANY_EPISODES and not laplace.problem.all_known:
            white = np.random.default_rng(0).standard_normal((_PROBES // 2, len(here.x))).repeat(2, axis=0)
            white[::2] *= -1
        density = np.array([laplace.log_density(parameters, here.x + laplace.unwhiten(here.root, z)) for z in white])
        ratio = density + [np.bincount(episode, z**2) / 2 for z in white]
        # Normalised weights have a bias too, which is twice as large in each half of them.
        halves = softmax(ratio.reshape(min(2, len(white)), -1, ratio.shape[1]), axis=1)
        return cls(white, density, 2 * softmax(ratio, axis=0) - halves.reshape(ratio.shape) / len(halves))


def find_anchor(laplace: Laplace, prior: RoughPrior, search: Search) -> Anchor:
    """Newton steps, alternating with EM for the Unknowns' spreads between subjects."""
    hierarchy, slots, group = laplace.problem.hierarchy, laplace.problem.epochs.episode, prior.group
    subjects, pooled = hierarchy.subjects, len(hierarchy.columns)
    moves, spread = np.zeros((prior.n_groups, prior.median.shape[1])), np.ones(prior.own.shape[2])
    x, last_step, reach = laplace.first_guess(prior.parameters(prior.median)), np.zeros(moves.shape), 1.0
    for attempt in range(search.newton, -1, -1):
        points = prior.median + moves[group]
        parameters = prior.parameters(points)
        here = laplace.linearise(parameters, laplace.find_mode(parameters, x, search.scoring).x)
        shift, stretch, gradient, curvature = _marginal_slopes(laplace, prior, points, here)
        own = prior.own * spread
        found = _gaussian_update(prior.shared, own, gradient + (curvature @ moves[..., None])[..., 0], curvature)
        step = found.moves - moves
        reach *= 0.7 if np.sum(step * last_step) < 0 else 1
        trust = 2 * subjects / (2 * subjects + LOG_SPREAD_SD**-2)
        updated = np.minimum((spread**2 * found.second_moments.mean(axis=0)) ** (trust / 2), 10)
        updated[pooled:] = 1
        # An arm whose number is fixed gives 0 / 0.
        unsettled = np.nanmean(step**2 / np.diagonal(found.covariance, 0, 1, 2)) > 0.1
        if not (unsettled or (np.abs(np.log(updated / spread)) > 0.05).any()) or reach < 0.05 or attempt == 0:
            break
        prior_sd = np.sqrt(np.sum(prior.shared[0] ** 2, axis=1) + np.sum(own[0] ** 2, axis=1))
        last_step, spread = step * min(1, reach / max(np.nanmax(np.abs(step / prior_sd)), 1e-9)), updated
        moves = moves + last_step
        white = (shift * (last_step @ prior.features.measure.T)[group[slots]]).sum(axis=1)
        x = here.x + laplace.unwhiten(here.root, white)
    return Anchor(points, here, shift, stretch, found, spread)


def _gaussian_update(shared: np.ndarray, own: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> Belief:
    """The posterior of m = shared·u + own·d, if a group's log-likelihood is slope·m − ½ m·curvature·m."""
    size, own_t = shared.shape[1], own.swapaxes(1, 2)
    slope, curvature = slope.reshape(-1, len(shared), size, 1), curvature.reshape(-1, len(shared), size, size)
    given_u = np.linalg.inv(np.eye(own.shape[2]) + (own_t @ curvature @ own).sum(axis=1))
    by_u = -given_u @ (own_t @ curvature @ shared).sum(axis=1)
    # What a subject's d leaves of a move of u.
    passed = shared + own @ by_u[:, None]
    precision = np.eye(shared.shape[2]) + (shared.swapaxes(1, 2) @ curvature @ passed).sum(axis=(0, 1))
    shared_covariance = np.linalg.inv(precision)
    u = shared_covariance @ (passed.swapaxes(2, 3) @ slope).sum(axis=(0, 1))
    d = given_u @ (own_t @ slope).sum(axis=1) + by_u @ u
    d_variance = np.diagonal(given_u + by_u @ shared_covariance @ by_u.swapaxes(1, 2), 0, 1, 2)
    covariance = passed @ shared_covariance @ passed.swapaxes(2, 3) + own @ given_u[:, None] @ own_t
    return Belief(
        moves=(shared @ u + own @ d[:, None]).reshape(-1, size),
        covariance=covariance.reshape(-1, size, size),
        deviation=d[..., 0],
        second_moments=d[..., 0] ** 2 + d_variance,
        given_u=given_u,
        by_u=by_u,
        centre=u[:, 0],
        shared_covariance=shared_covariance,
    )


def _curvature_of_known(laplace: Laplace, prior: RoughPrior, points: np.ndarray) -> np.ndarray:
    """The (group, feature, feature) curvature of the known rewards' log density."""
    problem, directions = laplace.problem, _NUDGE * prior.features.direction
    told = np.flatnonzero(np.isin(prior.features.field, problem.told_by_rewards))
    found = np.zeros((prior.n_groups, len(directions), len(directions)))

    def at(move: np.ndarray) -> np.ndarray:
        return np.bincount(prior.group, problem.under(prior.parameters(points + move)).log_known(), len(found))

    single = {k: at(directions[k]) - at(0 * points) / 2 for k in told}
    for j, k in product(told, told):
        found[:, j, k] = (
            found[:, k, j] if k < j else (single[j] + single[k] - at(directions[j] + directions[k])) / _NUDGE**2
        )
    return found


def _marginal_slopes(
    laplace: Laplace, prior: RoughPrior, points: np.ndarray, here: Linearised
) -> tuple[np.ndarray, ...]:
    """`shift` and `stretch`; then each group's gradient and Gauss-Newton curvature, with x following its mode.

    Groups are independent given their points, so one nudge serves them all.
    """
    problem, epochs, group, features = laplace.problem, laplace.problem.epochs, prior.group, prior.features
    base, inside = prior.parameters(points), laplace.evidence.inside
    unroot, world = inverse_world_root(problem.under(base)), laplace.world_of(here.x)
    prior_gradient, probes = laplace.prior_gradient(unroot, here.x), _Probes.around(laplace, base, here)
    found = []
    for k, direction in enumerate(features.direction):
        nudged = prior.parameters(points + _NUDGE * direction)
        of_log_q = (laplace.log_probabilities(nudged, here.x) - here.log_q)[:, None] / _NUDGE
        nudged_unroot = inverse_world_root(problem.under(nudged))
        of_standard = (nudged_unroot - unroot) @ world / _NUDGE
        weighted = weighed(of_log_q, here.weight, inside)
        coupling = laplace.carry_back(here.root, here.slopes @ weighted.swapaxes(1, 2))
        of_prior = (laplace.prior_gradient(nudged_unroot, here.x) - prior_gradient) / _NUDGE
        shift, stretch = laplace.whiten_gradient(here.root, of_prior - coupling), np.zeros(len(coupling))
        moved = here.x + laplace.unwhiten(here.root, _NUDGE * shift)
        if k < _MOST_STRETCHED:
            stretch = np.clip(np.log(laplace.linearise(nudged, moved).root.scale / here.root.scale) / _NUDGE, -1, 1)
        followed = (moved + laplace.unwhiten(here.root, white * np.exp(_NUDGE * stretch)) for white in probes.white)
        rise = np.array([laplace.log_density(nudged, x) for x in followed]) - probes.density
        gradient = (probes.weight * rise).sum(axis=0) / _NUDGE + np.bincount(epochs.episode, stretch)
        coupling[: epochs.n_world] += (unroot.swapaxes(1, 2) @ of_standard).ravel()
        absorbed = laplace.whiten_gradient(here.root, coupling)
        found.append(
            (shift, stretch, np.bincount(group, gradient, prior.n_groups), of_log_q, weighted, of_standard, absorbed)
        )
    shift, stretch, gradient, of_log_q, weighted, of_standard, absorbed = (
        np.nan_to_num(np.stack(arrays, axis=-1)) for arrays in zip(*found, strict=True)
    )

    def gram(left: np.ndarray, right: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        total, size = np.zeros((len(gradient), len(found), len(found))), len(found)
        ends = np.bincount(group[episodes]).cumsum()[:-1]
        for s, rows in enumerate(np.split(np.argsort(group[episodes], kind="stable"), ends)):
            total[s] = left[rows].reshape(-1, size).T @ right[rows].reshape(-1, size)
        return total

    curvature = gram(of_log_q, weighted, epochs.epoch_episode) + gram(of_standard, of_standard, np.arange(len(group)))
    curvature += _curvature_of_known(laplace, prior, points)
    strength, axes = np.linalg.eigh(curvature - gram(absorbed, absorbed, epochs.episode))
    measure = features.measure * ~_held(problem, prior)[:, None]
    axes = measure.T @ axes
    return shift, stretch, gradient @ measure, (axes * np.maximum(strength, 0)[:, None]) @ axes.swapaxes(1, 2)


def _held(problem: Problem, prior: RoughPrior) -> np.ndarray:
    """The features that stay at their medians.

    Without a prior, choices tell only the temperature over √(rate (1 − rate)). Newton's steps leave that curved ridge.
    """
    on_ridge = "temperature" in prior.places and not problem.parts.beliefs.has_prior
    return (prior.features.field == "base_rate") & (on_ridge and "base_rate" not in problem.told_by_rewards)
