"""Choosing the Target's coordinates: a Laplace approximation that follows the Unknown parameters."""

import numpy as np

from bayes_ilite.bayes import laplace
from bayes_ilite.bayes.hierarchy import linear_map, size_of
from bayes_ilite.bayes.problem import Problem
from bayes_ilite.bayes.target import Buffers, Frame, Target, given_values, make_buffers
from bayes_ilite.learner.parameters import RELATIVE_SPREAD

_NUDGE = 0.01


def precondition(problem: Problem) -> Target:
    """Newton's method on the parameters' Laplace marginal, with the spreads between subjects at their medians."""
    hierarchy, buffers = problem.hierarchy, make_buffers(problem)
    active = np.flatnonzero(hierarchy.loadings.any(axis=1))
    slopes = linear_map(hierarchy)[:, active]
    flat = slopes.reshape(hierarchy.subjects * len(active), size_of(hierarchy))
    centre, last_step, reach = np.zeros(size_of(hierarchy)), np.zeros(size_of(hierarchy)), 1.0
    medians = np.tile(hierarchy.median, (hierarchy.subjects, 1))
    x = laplace.first_guess(problem, medians, buffers.work)
    if not len(active):
        return Target(problem.model, _frame(problem, medians, x, active, buffers), hierarchy, centre, np.empty((0, 0)))
    for attempt in range(25, -1, -1):
        values = medians.copy()
        values[:, active] += slopes @ centre
        frame = _frame(problem, values, x, active, buffers)
        gradient, curvature = _marginal_slopes(problem, frame, buffers)
        covariance = np.linalg.inv(np.eye(len(centre)) + flat.T @ (curvature @ slopes).reshape(flat.shape))
        pull = flat.T @ gradient.ravel() - centre
        step = covariance @ pull
        reach *= 0.5 if step @ last_step < 0 else 1
        if step @ pull < 0.1 * len(centre) or reach < 0.05 or attempt == 0:
            break
        last_step = step * min(1, reach / np.abs(step).max())
        centre += last_step
        white = (frame.shift * (slopes @ last_step)[problem.model.subject]).sum(axis=1)
        x = frame.mode + laplace.unwhiten(problem, frame.root, white)
    own = RELATIVE_SPREAD * hierarchy.loadings[active, : len(hierarchy.prior_share)]
    share = np.mean(1 / (1 + np.einsum("pu,spq,qu->su", own, curvature, own)), axis=0)
    spreads = hierarchy.loadings.shape[1] + np.arange(len(share))
    covariance[spreads, spreads] = 1 / (1 + hierarchy.subjects * (1 - share) ** 2)
    return Target(problem.model, frame, hierarchy._replace(prior_share=share), centre, np.linalg.cholesky(covariance))


def _frame(problem: Problem, values: np.ndarray, start: np.ndarray, active: np.ndarray, buffers: Buffers) -> Frame:
    model, work = problem.model, buffers.work
    mode, root = laplace.find_mode(problem, model, values, start, work)
    shift, stretch = np.zeros((2, problem.n_slots, len(active)))
    if len(active):
        root = laplace.factorise(problem, values, laplace.information(problem, model, values, mode))
    for k, parameter in enumerate(active):
        # Subjects are independent given their values, so one nudge serves them all.
        nudge = _NUDGE * np.eye(values.shape[1])[parameter]
        above, below = (laplace.density_and_gradient(model, values + sign * nudge, mode, work)[1] for sign in (1, -1))
        shift[:, k] = laplace.whiten_gradient(problem, root, above - below) / (2 * _NUDGE)
        moved = mode + laplace.unwhiten(problem, root, _NUDGE * shift[:, k])
        nudged = laplace.factorise(problem, values + nudge, laplace.information(problem, model, values + nudge, moved))
        stretch[:, k] = np.clip(np.log(nudged.scale / root.scale) / _NUDGE, -1, 1)
    return Frame(values, mode, root, active, shift, stretch)


def _marginal_slopes(problem: Problem, frame: Frame, buffers: Buffers) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's gradient and curvature in its active parameters, with the slots following their mode."""

    def gradient(parameter: int, nudge: float) -> np.ndarray:
        buffers.values[:] = frame.anchor
        buffers.values[:, parameter] += nudge
        given_values(problem.model, frame, np.zeros(problem.n_slots), buffers, np.empty(problem.n_slots))
        return np.nan_to_num(buffers.d_values[:, frame.active])

    curvature = np.stack([gradient(p, -_NUDGE) - gradient(p, _NUDGE) for p in frame.active], axis=1) / (2 * _NUDGE)
    strength, directions = np.linalg.eigh((curvature + curvature.transpose(0, 2, 1)) / 2)
    return gradient(0, 0.0), (directions * np.maximum(strength, 0)[:, None]) @ directions.transpose(0, 2, 1)
