"""Where the uncertain parameters probably lie: Newton's method on their Laplace marginal.

A subject's *point* is its parameters on their free scales, laid end to end. Only the whitening uses what is found here.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.hierarchy import LOG_SPREAD_SD, RELATIVE_SPREAD
from bayes_ilite.model.laplace import Laplace, Linearised, weighed
from bayes_ilite.model.parameters import BY_EPISODE, SHARED, Parameter, Parameters
from bayes_ilite.model.problem import Problem

_NUDGE = 0.01
_MOST_STRETCHED = 12
_WIDEST_GUESS = 2.0


@dataclass(frozen=True, eq=False)
class RoughPrior:
    """point = median + shared·u + own·d, for standard normals u and, for each subject, d.

    For Unknowns this is their prior, and their u and d come first. A user's variables are judged from
    prior draws, entry by entry. `median` has a row an episode, and `held` is what has no free scale.
    """

    places: dict[str, slice]
    median: np.ndarray
    shared: np.ndarray
    own: np.ndarray
    levels: dict[str, str]
    held: Parameters

    @classmethod
    def of(cls, problem: Problem, drawn: Parameters) -> "RoughPrior":
        """`drawn` holds (group, draw, ...) prior draws of the user's variables."""
        hierarchy, episodes = problem.hierarchy, np.arange(problem.log.n_episodes)
        medians = {
            name: np.full(len(slopes), hierarchy.free_median(name)) for name, slopes in hierarchy.loadings.items()
        }
        shared = [np.vstack([np.empty((0, len(hierarchy.components))), *hierarchy.loadings.values()])]
        own = [RELATIVE_SPREAD * shared[0][:, : len(hierarchy.priors) * hierarchy.pooled]]
        levels = dict.fromkeys(medians, BY_EPISODE if hierarchy.pooled else SHARED)
        for name in (name for name in drawn if name in NUMBERS):
            free = np.clip(np.nan_to_num(NUMBERS[name].scale.free(drawn[name].values)), -1e100, 1e100)
            low, middle, high = np.quantile(free, [0.16, 0.5, 0.84], axis=1)
            sd = np.where(high > low, (high - low) / 2, 1.0).mean(axis=0)
            sd = np.diag(sd if NUMBERS[name].scale.axis == "linear" else np.minimum(sd, _WIDEST_GUESS))
            medians[name] = Parameter(drawn[name].level, middle).at(problem.log, episodes)
            levels[name] = SHARED if drawn[name].level == SHARED else BY_EPISODE
            shared.append(sd if levels[name] == SHARED else sd[:, :0])
            own.append(sd[:, :0] if levels[name] == SHARED else sd)
        ends = np.cumsum([0, *(median.shape[-1] for median in medians.values())])
        places = {name: slice(*ends[place : place + 2]) for place, name in enumerate(medians)}
        median = np.empty((len(episodes), ends[-1]))
        for name, place in places.items():
            median[:, place] = medians[name]
        held = {name: Parameter(SHARED, drawn[name].values.mean(axis=1)) for name in drawn if name not in NUMBERS}
        return cls(places, median, block_diag(*shared), block_diag(*own), levels, held)

    def parameters(self, points: np.ndarray) -> dict[str, Parameter]:
        """From (episode, ...) points."""
        natural = {name: NUMBERS[name].scale.natural(points[:, place]) for name, place in self.places.items()}
        return {**self.held, **{name: Parameter(BY_EPISODE, values) for name, values in natural.items()}}

    @cached_property
    def features(self) -> "Features":
        """An arm's values mostly move together, with an effect far from the sum of their separate ones.

        So a per-arm field is measured by its mean and by the departures from that.
        """
        size, found = self.median.shape[1], []
        for name, place in self.places.items():
            rows = np.eye(size)[place]
            found.append((name, False, rows.mean(axis=0), rows.sum(axis=0)))
            found += [(name, True, row, row) for row in rows - rows.mean(axis=0) if len(rows) > 1]
        return Features(*map(np.array, zip(*found, strict=True)))


class Features(NamedTuple):
    """For each: its field; whether it is a departure; the row that measures it; and the move that it stands for."""

    field: np.ndarray
    departs: np.ndarray
    measure: np.ndarray
    direction: np.ndarray


class Belief(NamedTuple):
    """A Gaussian approximation to the parameters' posterior.

    By subject: its point's move from the median and that move's covariance; the mean and the second
    moments of its d; and `data_share`, how far its own choices, and not the population, decide each
    entry of d. `centre` and `shared_covariance` describe u.
    """

    moves: np.ndarray
    covariance: np.ndarray
    deviation: np.ndarray
    second_moments: np.ndarray
    data_share: np.ndarray
    centre: np.ndarray
    shared_covariance: np.ndarray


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


def find_anchor(laplace: Laplace, prior: RoughPrior) -> Anchor:
    """Newton steps, alternating with EM for the Unknowns' spreads between subjects."""
    hierarchy, log, slots = laplace.problem.hierarchy, laplace.problem.log, laplace.problem.epochs.episode
    subject, subjects, pooled = log.layout.episode_subject, hierarchy.subjects, len(hierarchy.priors) * hierarchy.pooled
    moves, spread = np.zeros((subjects, prior.median.shape[1])), np.ones(prior.own.shape[1])
    x, last_step, reach = laplace.first_guess(prior.parameters(prior.median)), np.zeros(moves.shape), 1.0
    for attempt in range(25, -1, -1):
        points = prior.median + moves[subject]
        parameters = prior.parameters(points)
        here = laplace.linearise(parameters, laplace.find_mode(parameters, x).x)
        shift, stretch, gradient, curvature = _marginal_slopes(laplace, prior, points, here)
        own = prior.own * spread
        found = _gaussian_update(prior.shared, own, gradient + (curvature @ moves[..., None])[..., 0], curvature)
        step = found.moves - moves
        reach *= 0.7 if np.sum(step * last_step) < 0 else 1
        trust = 2 * subjects / (2 * subjects + LOG_SPREAD_SD**-2)
        updated = np.minimum((spread**2 * found.second_moments.mean(axis=0)) ** (trust / 2), 10)
        updated[pooled:] = 1
        unsettled = np.mean(step**2 / np.diagonal(found.covariance, 0, 1, 2)) > 0.1
        if not (unsettled or (np.abs(np.log(updated / spread)) > 0.05).any()) or reach < 0.05 or attempt == 0:
            break
        prior_sd = np.sqrt(np.sum(prior.shared**2, axis=1) + np.sum(own**2, axis=1))
        last_step, spread = step * min(1, reach / max(np.abs(step / prior_sd).max(), 1e-9)), updated
        moves = moves + last_step
        white = (shift * (last_step @ prior.features.measure.T)[subject[slots]]).sum(axis=1)
        x = here.x + laplace.unwhiten(here.root, white)
    return Anchor(points, here, shift, stretch, found, spread)


def _gaussian_update(shared: np.ndarray, own: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> Belief:
    """The posterior of m = shared·u + own·d, if a subject's log-likelihood is slope·m − ½ m·curvature·m."""
    slope = slope[..., None]
    given_u = np.linalg.inv(np.eye(own.shape[1]) + own.T @ curvature @ own)
    # What a subject's d leaves of a move of u.
    passed = shared - own @ given_u @ own.T @ curvature @ shared
    shared_covariance = np.linalg.inv(np.eye(shared.shape[1]) + (shared.T @ curvature @ passed).sum(axis=0))
    u = shared_covariance @ (passed.swapaxes(1, 2) @ slope).sum(axis=0)
    d, d_by_u = given_u @ own.T @ (slope - curvature @ shared @ u), given_u @ own.T @ curvature @ shared
    d_variance = np.diagonal(given_u + d_by_u @ shared_covariance @ d_by_u.swapaxes(1, 2), 0, 1, 2)
    return Belief(
        moves=(shared @ u + own @ d)[..., 0],
        covariance=passed @ shared_covariance @ passed.swapaxes(1, 2) + own @ given_u @ own.T,
        deviation=d[..., 0],
        centre=u[:, 0],
        shared_covariance=shared_covariance,
        data_share=1 - np.diagonal(given_u, 0, 1, 2),
        second_moments=d[..., 0] ** 2 + d_variance,
    )


def _marginal_slopes(
    laplace: Laplace, prior: RoughPrior, points: np.ndarray, here: Linearised
) -> tuple[np.ndarray, ...]:
    """`shift` and `stretch`; then each subject's gradient and Gauss-Newton curvature, with x following its mode.

    Subjects are independent given their points, so one nudge serves them all.
    """
    epochs, subject, features = laplace.problem.epochs, laplace.problem.log.layout.episode_subject, prior.features
    base, inside = prior.parameters(points), laplace.evidence.inside
    density, prior_gradient = laplace.log_density(base, here.x), laplace.prior_gradient(base, here.x)
    unroot, world = laplace.inverse_world_root(base), laplace.world_of(here.x)
    found = []
    for k, direction in enumerate(features.direction):
        nudged = prior.parameters(points + _NUDGE * direction)
        of_log_q = (laplace.log_probabilities(nudged, here.x) - here.log_q)[:, None] / _NUDGE
        of_standard = (laplace.inverse_world_root(nudged) - unroot) @ world / _NUDGE
        weighted = weighed(of_log_q, here.weight, inside)
        coupling = laplace.carry_back(here.slopes @ weighted.swapaxes(1, 2))
        of_prior = (laplace.prior_gradient(nudged, here.x) - prior_gradient) / _NUDGE
        shift, stretch = laplace.whiten_gradient(here.root, of_prior - coupling), np.zeros(len(coupling))
        moved = here.x + laplace.unwhiten(here.root, _NUDGE * shift)
        if k < _MOST_STRETCHED:
            stretch = np.clip(np.log(laplace.linearise(nudged, moved).root.scale / here.root.scale) / _NUDGE, -1, 1)
        gradient = (laplace.log_density(nudged, moved) - density) / _NUDGE + np.bincount(epochs.episode, stretch)
        coupling[: epochs.n_world] += (unroot.swapaxes(1, 2) @ of_standard).ravel()
        absorbed = laplace.whiten_gradient(here.root, coupling)
        found.append((shift, stretch, np.bincount(subject, gradient), of_log_q, weighted, of_standard, absorbed))
    shift, stretch, gradient, of_log_q, weighted, of_standard, absorbed = (
        np.nan_to_num(np.stack(arrays, axis=-1)) for arrays in zip(*found, strict=True)
    )

    def gram(left: np.ndarray, right: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        total, size = np.zeros((len(gradient), len(found), len(found))), len(found)
        for s, rows in pd.Series(episodes).groupby(subject[episodes]).indices.items():
            total[s] = left[rows].reshape(-1, size).T @ right[rows].reshape(-1, size)
        return total

    curvature = gram(of_log_q, weighted, epochs.epoch_episode) + gram(of_standard, of_standard, np.arange(len(subject)))
    strength, axes = np.linalg.eigh(curvature - gram(absorbed, absorbed, epochs.episode))
    axes = features.measure.T @ axes
    return shift, stretch, gradient @ features.measure, (axes * np.maximum(strength, 0)[:, None]) @ axes.swapaxes(1, 2)
