"""Choosing the Target's coordinates: a Laplace approximation that follows the Unknown parameters."""

from dataclasses import replace

import numpy as np

from bayes_ilite.bayes import laplace
from bayes_ilite.bayes.hierarchy import LOG_SPREAD_SD, Hierarchy, linear_map, size_of
from bayes_ilite.bayes.problem import Problem
from bayes_ilite.bayes.target import Buffers, Frame, Target, curved, given_values, make_buffers
from bayes_ilite.learner.parameters import LAPSE, PRIOR

_NUDGE = 0.01
# In posterior standard deviations.
_REACH = 2.0
_MOST_BENT = 12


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
        white = (frame.shift * (features @ slopes @ last_step)[model.subject]).sum(axis=1)
        x = frame.mode + laplace.unwhiten(problem, frame.root, white)
    # A lapse moves the beliefs little, and not at all as it nears 0 or 1, where the frame's curves would run away.
    followed = directions[:, LAPSE] == 0
    kept = {name: np.ascontiguousarray(getattr(frame, name)[:, followed]) for name in ("shift", "bend", "stretch")}
    frame = frame._replace(features=features[followed], **kept)
    spread = np.sqrt(np.sum((frame.features @ slopes @ covariance) * (frame.features @ slopes), axis=2))
    frame = _bent(problem, frame, directions[followed], spread, buffers)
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
    shift, bend, stretch = np.zeros((3, problem.n_slots, len(features)))
    if len(features):
        root = laplace.factorise(problem, values, laplace.information(problem, values, mode))
    # Subjects are independent given their values, so one nudge serves them all.
    for k, nudge in enumerate(_NUDGE * directions):
        above, below = (laplace.density_and_gradient(model, values + sign * nudge, mode, work)[1] for sign in (1, -1))
        shift[:, k] = laplace.whiten_gradient(problem, root, above - below) / (2 * _NUDGE)
        if k < _MOST_BENT:
            moved = mode + laplace.unwhiten(problem, root, _NUDGE * shift[:, k])
            nudged = laplace.factorise(problem, values + nudge, laplace.information(problem, values + nudge, moved))
            stretch[:, k] = np.clip(np.log(nudged.scale / root.scale) / _NUDGE, -1, 1)
    return Frame(values, mode, root, features, shift, bend, stretch)


def _bent(problem: Problem, frame: Frame, directions: np.ndarray, spread: np.ndarray, buffers: Buffers) -> Frame:
    """Refit the slopes through the modes on both sides of each feature's posterior, of (subject, feature) `spread`."""
    shift, bend, stretch = frame.shift.copy(), frame.bend.copy(), frame.stretch.copy()
    for k, direction in enumerate(directions[:_MOST_BENT]):
        reach = _REACH * spread[:, k]
        odd, even = curved(reach[problem.model.subject])
        moves, log_scales = [], []
        for sign in (1, -1):
            start = frame.mode + laplace.unwhiten(problem, frame.root, sign * odd * frame.shift[:, k])
            mode, root = laplace.find_mode(
                problem, frame.anchor + sign * np.outer(reach, direction), start, buffers.work
            )
            moves.append(laplace.whiten(problem, frame.root, mode - frame.mode))
            log_scales.append(np.log(root.scale))
        shift[:, k], bend[:, k] = (moves[0] - moves[1]) / (2 * odd), (moves[0] + moves[1]) / (2 * even)
        stretch[:, k] = np.clip((log_scales[0] - log_scales[1]) / (2 * reach[problem.model.subject]), -1, 1)
    return frame._replace(shift=shift, bend=bend, stretch=stretch)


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
