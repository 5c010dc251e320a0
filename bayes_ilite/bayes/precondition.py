"""Choosing the Target's coordinates: a Laplace approximation that follows the Unknown parameters."""

from dataclasses import replace

import numpy as np

from bayes_ilite.bayes import laplace
from bayes_ilite.bayes.bending import bent
from bayes_ilite.bayes.hierarchy import LOG_SPREAD_SD, Hierarchy, linear_map, size_of
from bayes_ilite.bayes.problem import Problem
from bayes_ilite.bayes.target import Buffers, Frame, Target, given_values, make_buffers
from bayes_ilite.learner.parameters import PRIOR

_NUDGE = 0.01
_MOST_STRETCHED = 12


def precondition(problem: Problem) -> Target:
    """Newton's method on the parameters' Laplace marginal, alternating with EM for the spreads between subjects."""
    model, hierarchy, problem = problem.model, problem.hierarchy, _without_walls(problem)
    buffers, size = make_buffers(problem), size_of(hierarchy)
    active = np.flatnonzero(hierarchy.loadings.any(axis=1))
    features, directions = _features(active, len(hierarchy.median))
    medians, centre = np.tile(hierarchy.median, (hierarchy.subjects, 1)), np.zeros(size)
    x = laplace.first_guess(problem, medians)
    if not size:
        return Target(model, _frame(problem, medians, x, features, directions, buffers), hierarchy, centre, np.eye(0))
    slopes, prior_sd = linear_map(hierarchy), np.ones(size)
    flat, last_step, reach = slopes[:, active].reshape(-1, size), np.zeros(size), 1.0
    for attempt in range(25, -1, -1):
        frame = _frame(problem, medians + slopes @ centre, x, features, directions, buffers)
        gradient, curvature = _marginal_slopes(problem, frame, active, buffers)
        covariance = np.linalg.inv(np.diag(prior_sd**-2) + flat.T @ (curvature @ slopes[:, active]).reshape(flat.shape))
        pull = flat.T @ gradient.ravel() - centre / prior_sd**2
        step = covariance @ pull
        reach *= 0.7 if step @ last_step < 0 else 1
        updated = _updated_spreads(hierarchy, (centre + step) ** 2 + np.diag(covariance))
        settled = step @ pull < 0.1 * size and np.abs(np.log(updated / prior_sd)).max() < 0.05
        if settled or reach < 0.05 or attempt == 0:
            break
        last_step, prior_sd = step * min(1, reach / max(np.abs(step / prior_sd).max(), 1e-9)), updated
        centre += last_step
        white = (frame.shift[0] * (features @ slopes @ last_step)[model.subject]).sum(axis=1)
        x = frame.mode + laplace.unwhiten(problem, frame.root, white)
    frame = bent(problem, frame, directions, slopes @ covariance @ slopes.transpose(0, 2, 1), buffers.work)
    return Target(model, frame, *_partly_centred(hierarchy, centre, covariance, prior_sd))


def _own_coordinates(hierarchy: Hierarchy) -> np.ndarray:
    """(subject, Unknown) positions of the subjects' deviations; the spreads' come just before."""
    pooled = len(hierarchy.prior_share)
    first = hierarchy.loadings.shape[1] + pooled
    return first + np.arange(hierarchy.subjects * pooled).reshape(hierarchy.subjects, pooled)


def _updated_spreads(hierarchy: Hierarchy, second_moments: np.ndarray) -> np.ndarray:
    """Each coordinate's prior sd: 1, or for a subject's deviation the spread over its prior median."""
    own, sd = _own_coordinates(hierarchy), np.ones(len(second_moments))
    trust = 2 * hierarchy.subjects / (2 * hierarchy.subjects + LOG_SPREAD_SD**-2)
    sd[own] = np.minimum(second_moments[own].mean(axis=0) ** (trust / 2), 10)
    return sd


def _partly_centred(
    hierarchy: Hierarchy, centre: np.ndarray, covariance: np.ndarray, prior_sd: np.ndarray
) -> tuple[Hierarchy, np.ndarray, np.ndarray]:
    """Choose each Unknown's `prior_share`, and give the centre and covariance root in its coordinates."""
    own, scale = _own_coordinates(hierarchy), np.ones(len(centre))
    between, ratio = own[0] - own.shape[1], prior_sd[own[0]]
    share = np.mean(1 / np.diag(np.linalg.inv(covariance))[own], axis=0) / ratio**2
    scale[own] = ratio**-share
    centre, covariance = centre * scale, covariance * np.outer(scale, scale)
    centre[between] = np.log(ratio) / LOG_SPREAD_SD
    covariance[between, between] = 1 / (1 + hierarchy.subjects * (1 - share) ** 2)
    return hierarchy._replace(prior_share=share), centre, np.linalg.cholesky(covariance)


def _without_walls(problem: Problem) -> Problem:
    """With a floor, the mode rests on a kink while the posterior lies behind it. A gentle slope has its mode there."""
    evidence, floor = problem.evidence, problem.learner.floor
    if not floor:
        return problem
    held = evidence.held_at(floor)
    counts, exposure = np.where(held, 0, evidence.counts), np.where(held, 0.5 / floor, evidence.exposure)
    gentle = replace(evidence, counts=counts, exposure=exposure, apart=held)
    return replace(problem, learner=replace(problem.learner, floor=0.0), evidence=gentle)


def _features(active: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows that measure a move of the values, and the direction that each stands for.

    The arms' prior variances mostly move together, with an effect far from the sum of their separate
    ones, so they are measured as their mean and the departures from it.
    """
    single, by_arm = np.eye(size)[active[active < PRIOR]], np.eye(size)[active[active >= PRIOR]]
    if not len(by_arm):
        return single, single
    departures = by_arm - by_arm.mean(axis=0)
    return np.vstack([single, by_arm.mean(axis=0), departures]), np.vstack([single, by_arm.sum(axis=0), departures])


def _frame(
    problem: Problem,
    values: np.ndarray,
    start: np.ndarray,
    features: np.ndarray,
    directions: np.ndarray,
    buffers: Buffers,
) -> Frame:
    model, work = problem.model, buffers.work
    mode, root = laplace.find_mode(problem, values, start, work)
    (shift, bend), stretch = (
        np.zeros((2, 2, problem.n_slots, len(features))),
        np.zeros((problem.n_slots, len(features))),
    )
    if len(features):
        root = laplace.factorise(problem, values, laplace.information(problem, values, mode))
    # Subjects are independent given their values, so one nudge serves them all.
    for k, nudge in enumerate(_NUDGE * directions):
        above, below = (laplace.density_and_gradient(model, values + sign * nudge, mode, work)[1] for sign in (1, -1))
        shift[0, :, k] = laplace.whiten_gradient(problem, root, above - below) / (2 * _NUDGE)
        if k < _MOST_STRETCHED:
            moved = mode + laplace.unwhiten(problem, root, _NUDGE * shift[0, :, k])
            nudged = laplace.factorise(problem, values + nudge, laplace.information(problem, values + nudge, moved))
            stretch[:, k] = np.clip(np.log(nudged.scale / root.scale) / _NUDGE, -1, 1)
    leaders = np.arange(problem.log.n_episodes) * problem.log.n_arms + problem.log.layout.references(None)
    return Frame(values, mode, root, features, leaders[problem.epochs.episode], shift, bend, stretch)


def _marginal_slopes(
    problem: Problem, frame: Frame, active: np.ndarray, buffers: Buffers
) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's gradient and curvature in its active parameters, with the slots following their mode."""

    def gradient(parameter: int, nudge: float) -> np.ndarray:
        buffers.values[:] = frame.anchor
        buffers.values[:, parameter] += nudge
        given_values(problem.model, frame, np.zeros(problem.n_slots), buffers, np.empty(problem.n_slots))
        return np.nan_to_num(buffers.d_values[:, active])

    curvature = np.stack([gradient(p, -_NUDGE) - gradient(p, _NUDGE) for p in active], axis=1) / (2 * _NUDGE)
    strength, axes = np.linalg.eigh((curvature + curvature.transpose(0, 2, 1)) / 2)
    return gradient(0, 0.0), (axes * np.maximum(strength, 0)[:, None]) @ axes.transpose(0, 2, 1)
