"""Fitting a Frame's curves to Laplace approximations from all over the Unknown parameters' posterior."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_ilite.bayes import laplace
from bayes_ilite.bayes.density import Work
from bayes_ilite.bayes.problem import Problem
from bayes_ilite.bayes.target import Frame, curved
from bayes_ilite.learner.parameters import LAPSE, PRIOR

# In posterior standard deviations: it is in the tails that a poor frame makes NUTS diverge.
_REACH = 1.6
_PAIRS_A_FEATURE = 3
_MOST_ARMS = 8
_RIDGE = 1e-3


def bent(problem: Problem, frame: Frame, directions: np.ndarray, covariance: np.ndarray, work: Work) -> Frame:
    """`frame` has only its slopes at the anchor. `covariance` is that of each subject's values."""
    # A lapse moves the beliefs little, and not at all as it nears 0 or 1, where the curves would run away.
    followed = directions[:, LAPSE] == 0
    departs = directions[:, PRIOR:].any(axis=1) & np.isclose(directions.sum(axis=1), 0)
    varied = followed & ~(departs & (problem.log.n_arms > _MOST_ARMS))
    extra = _extra_features(frame.features[varied])
    moves = _spread_out(covariance, _PAIRS_A_FEATURE * (varied.sum() + len(extra)))
    moves = moves @ frame.features[varied].T @ directions[varied]
    frame = _with_features(frame, followed, extra)
    fitted = np.append(varied[followed], np.ones(len(extra), dtype=bool))
    if not fitted.any():
        return frame

    delta, subject = moves @ frame.features[fitted].T, problem.model.subject
    misplaced, misscaled, weight = map(np.array, zip(*(_errors(problem, frame, m, work) for m in moves), strict=True))
    curves = _least_squares(np.concatenate(curved(delta), axis=2), subject, misplaced, weight)
    stretch = _least_squares(delta, subject, misscaled[:, None], np.ones_like(weight))[0]
    frame.shift[..., fitted] += curves[..., : fitted.sum()]
    frame.bend[..., fitted] += curves[..., fitted.sum() :]
    frame.stretch[:, fitted] += stretch
    return frame


def _extra_features(features: np.ndarray) -> np.ndarray:
    """Each arm's own prior variance, if they vary apart; and the mirror image of the other parameters.

    The curves level off as Δ grows, which suits a prior variance only.
    """
    of_arms = features[:, PRIOR:].any(axis=1)
    by_arm = features[of_arms]
    return np.vstack([-features[~of_arms], by_arm[:1] + by_arm[1:]])


def _with_features(frame: Frame, kept: np.ndarray, extra: np.ndarray) -> Frame:
    slopes: dict[str, Any] = {}
    for name in ("shift", "bend", "stretch"):
        known = getattr(frame, name)[..., kept]
        slopes[name] = np.ascontiguousarray(np.concatenate([known, np.zeros((*known.shape[:-1], len(extra)))], axis=-1))
    return frame._replace(features=np.vstack([frame.features[kept], extra]), **slopes)


def _spread_out(covariance: np.ndarray, pairs: int) -> np.ndarray:
    """(point, subject, parameter) moves of the values, in opposite pairs."""
    strength, axes = np.linalg.eigh(covariance)
    # A Latin hypercube: with one Unknown there are few points, and chance might bunch them.
    rng, size = np.random.default_rng(0), (pairs, 1, covariance.shape[1], 1)
    quantiles = ndtri(0.5 + (np.arange(pairs) + 0.4) / (2 * max(pairs, 1)))
    normal = rng.permuted(np.broadcast_to(quantiles[:, None, None, None], size), axis=0) * rng.choice([-1, 1], size)
    moves = _REACH * (axes * np.sqrt(np.maximum(strength, 0))[:, None] @ normal)[..., 0]
    return np.concatenate([moves, -moves])


def _least_squares(terms: np.ndarray, subject: np.ndarray, wanted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(part, slot, term) coefficients, from (point, subject, term) `terms` and (point, part, slot) `wanted`."""
    found = np.empty((*wanted.shape[1:], terms.shape[2]))
    for s in range(terms.shape[1]):
        own, rows = subject == s, terms[:, s]
        weighted = weight[:, own].T[:, None] * rows.T
        gram = weighted @ rows + _RIDGE * np.eye(rows.shape[1])
        found[:, own] = np.linalg.solve(gram, weighted @ wanted[..., own].transpose(2, 0, 1)).transpose(2, 0, 1)
    return found


def _errors(problem: Problem, frame: Frame, move: np.ndarray, work: Work) -> tuple[np.ndarray, ...]:
    """What the slopes miss after a move, of the mode and the level's direction, and of the log scales.

    Last comes how much a miss matters: more where the slot has narrowed.
    """
    delta = (move @ frame.features.T)[problem.model.subject]
    expected = np.sum(frame.shift[0] * curved(delta)[0], axis=1)
    start = frame.mode + laplace.unwhiten(problem, frame.root, expected)
    mode, root = laplace.find_mode(problem, frame.anchor + move, start, work)
    leads = frame.leader == np.arange(problem.n_slots)
    level = laplace.whiten(problem, frame.root, laplace.unwhiten(problem, root, leads.astype(float)))
    misplaced = laplace.whiten(problem, frame.root, mode - frame.mode) - expected
    scale = root.scale / frame.root.scale
    misscaled = np.log(scale) - np.sum(frame.stretch * delta, axis=1)
    return np.array([misplaced, np.where(leads, 0, level / level[frame.leader])]), misscaled, 1 / scale
