"""Coordinates for arms that a log of batches has dropped.

Their silence has the likelihood exp(−E), where E is the number of pulls expected. It rises so steeply that such an arm
is known only to lie behind a wall, and no normal fits that. So the Laplace approximation leaves the silences out.
Expectation propagation (Minka, 2001) then finds the law of each ln E, and a warp gives it that shape.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from bayes_ilite.model.hidden import Hidden
from bayes_ilite.model.laplace import Laplace, Linearised
from bayes_ilite.model.parameters import Parameters
from bayes_ilite.model.warp import Warp, WarpAlong

# Fewer choices than this leave a slope that NUTS follows well enough.
_LEAST_CHOICES = 1000
# In an arm's σ. With a lapse, E may level off near 1.
_NUDGE, _LEAST_SLOPE = 1e-3, 0.1
_NEWTON_STEPS, _SWEEPS, _DAMPING = 40, 30, 0.5
# How far past a wall, in ln E or in its prior sd, the log density must have fallen, and by how much.
_PAST, _PAST_IN_SD, _RULED_OUT, _CHECKS = 6.0, 0.02, 5.0, 8


def find_walls(laplace: Laplace, parameters: Parameters, here: Linearised) -> tuple[Linearised, WarpAlong | None]:
    """The approximation without the silences, and the warp that puts them back; or else `here`, and None."""
    problem, evidence = laplace.problem, laplace.evidence
    silent = (evidence.counts[::-1].cumsum(axis=0)[::-1] == 0) & (evidence.inside > 0)
    silent &= (silent * problem.evidence.observed.sum(axis=1, keepdims=True)).sum(axis=0) >= _LEAST_CHOICES
    if not (problem.log.has_batches and problem.log.n_episodes == 1 and silent.any()):
        return here, None
    hidden = problem.under(parameters)
    arms, at_walls, slopes = _at_the_walls(laplace, hidden, hidden.latent(here.x), silent)
    if not len(arms):
        return here, None
    silent &= np.isin(np.arange(problem.log.n_arms), arms)
    without = replace(evidence, exposure=np.where(silent, 0, evidence.exposure), apart=silent | (evidence.inside == 0))
    free = replace(laplace, evidence=without).linearise(parameters, here.x)
    free = free._replace(x=here.x + laplace.unwhiten(free.root, laplace.whiten_gradient(free.root, free.gradient)))
    centre = (slopes * (hidden.latent(free.x) - at_walls)).sum(axis=(1, 2))
    normals = np.array(
        [laplace.whiten_gradient(free.root, laplace.carry_back(free.root, x[..., None])) for x in slopes]
    )
    points, mass, covariance = _propagate(centre, normals @ normals.T)
    warp = WarpAlong.of(normals, covariance, Warp.fitted(points - centre[:, None], mass))

    def log_density(white: np.ndarray) -> float:
        return laplace.log_density(parameters, free.x + laplace.unwhiten(free.root, white)).sum()

    # Under top-two sampling, say, a silent arm also sways the others' shares. The warp then misses the posterior.
    is_near = log_density(warp.place(np.zeros(problem.n_slots))) > laplace.log_density(parameters, here.x) - 3 - len(
        arms
    )
    return (free, warp) if is_near and _hides_nothing(warp, normals, centre, log_density) else (here, None)


def _hides_nothing(
    warp: WarpAlong, normals: np.ndarray, centre: np.ndarray, log_density: Callable[[np.ndarray], float]
) -> bool:
    """NUTS would seldom find what lay past a wall. So from some typical points, a step past each must be ruled out."""
    past, directions = np.maximum(_PAST, _PAST_IN_SD * np.linalg.norm(normals, axis=1)), np.linalg.pinv(normals).T
    for position in np.random.default_rng(0).standard_normal((_CHECKS, normals.shape[1])):
        white = warp.place(position)
        least, moves = log_density(white) - _RULED_OUT, (past - centre - normals @ white)[:, None] * directions
        if any(log_density(white + move) > least for move in moves):
            return False
    return True


def _at_the_walls(laplace: Laplace, hidden: Hidden, latent: np.ndarray, silent: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arms that have one, the latent values at which each has E = 1, and the (arm, epoch, arm) slopes of ln E."""
    parts, nudge = laplace.parts, _NUDGE / np.sqrt(laplace.problem.epoch_pulls[-1] + 1)
    log_exposure = np.where(silent, np.log(laplace.evidence.exposure), -np.inf)

    def expected(latent: np.ndarray) -> np.ndarray:
        return log_exposure + parts.log_probabilities(*hidden.tallies(latent))

    for _ in range(_NEWTON_STEPS):
        log_e, nudged = (logsumexp(expected(latent + step * silent), axis=0) for step in (0, nudge))
        newton = np.where(nudged > log_e, np.clip(log_e * nudge / (nudged - log_e), -3, 3), 0)
        latent = latent - _DAMPING * silent * newton
    is_steep = nudged - log_e > _LEAST_SLOPE * _NUDGE
    arms, by_epoch = np.flatnonzero((np.abs(log_e) < 0.1) & is_steep), expected(latent)
    moves = np.eye(len(nudge))[:, None] * nudge
    rise = np.nan_to_num((expected(latent + moves) - expected(latent - moves)) / 2)
    slopes = (np.exp(by_epoch) * rise / nudge[:, None, None]).T
    # Silent arms sway each other only here, where all are at their walls. One that is there alone does as all together.
    together = (slopes * silent).sum(axis=2, keepdims=True)
    return arms, latent, (slopes * ~silent + together * np.eye(len(nudge))[:, None])[arms]


def _propagate(centre: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, ...]:
    """For y = ln E, normal but for the factors exp(−exp y): (wall, node) points and masses, and the covariance."""
    precision, shift, inverse = np.zeros(len(centre)), np.zeros(len(centre)), np.linalg.inv(prior)
    for _ in range(_SWEEPS):
        covariance = np.linalg.inv(inverse + np.diag(precision))
        mean, variance = covariance @ (inverse @ centre + shift), np.diag(covariance)
        others = 1 / variance - precision
        pull = mean / variance - shift
        points, mass = _tilted(pull / others, others**-0.5)
        mean = (points * mass).sum(axis=1)
        variance = ((points - mean[:, None]) ** 2 * mass).sum(axis=1)
        precision += _DAMPING * (np.maximum(1 / variance - others, 0) - precision)
        shift += _DAMPING * (mean / variance - pull - shift)
    return points, mass, covariance


def _tilted(mean: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes are closest at the wall, or at the normal's nearest part to it."""
    high = np.minimum(mean + 6 * sd, np.log(20 + np.maximum(mean, 0) / sd**2 * 2))
    low, unit = np.minimum(mean, high - 4) - 6 * sd, np.minimum(sd, 1)
    t = np.arcsinh((high - low) / (5 * unit))[:, None] * np.linspace(1, 0, 400)
    points = high[:, None] - 5 * unit[:, None] * np.sinh(t)
    log_density = -0.5 * ((points - mean[:, None]) / sd[:, None]) ** 2 - np.exp(points)
    return points, softmax(log_density + np.log(np.cosh(t)), axis=1)
