"""Warps for the Unknowns, where the anchor's normal approximation would make NUTS slow or make it diverge."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.fields import PROBABILITY
from bayes_ilite.learner.hierarchy import RELATIVE_SPREAD, Hierarchy
from bayes_ilite.model.anchor import Anchor
from bayes_ilite.model.warp import KNOTS, Warp, WarpAlong

_SCORES = np.sinh(np.linspace(-1, 1, 801) * 5)
_MOST_SCORE = 6.0
# From about two standard deviations down, a step of the sampler moves a log prior variance less and less.
_SLOWING = 0.15 + 0.85 * expit(1.5 * (KNOTS + 2.4))


class Skew(NamedTuple):
    """`warp` gives each (subject, column) its shape, in the anchor's standard deviations about the anchor's d.

    `data_share` is the anchor's, but from the curvature all over that law.
    """

    warp: Warp
    data_share: np.ndarray


def find_skew(hierarchy: Hierarchy, anchor: Anchor) -> Skew | None:
    """For each subject's share of choices, such as a lapse rate; None if no Unknown is one.

    The likelihood is nearly normal in the share itself. In log odds, that is a plateau towards 0 and a wall beyond it.
    """
    names = [name if name not in hierarchy.levels else None for name in hierarchy.columns]
    shares = [name in NUMBERS and NUMBERS[name].scale is PROBABILITY for name in names]
    if not any(shares):
        return None
    belief, columns = anchor.belief, len(names)
    likely, share = belief.deviation[:, :columns, None], belief.data_share[:, :columns, None]
    sd = np.sqrt(1 - share)
    moves = _SCORES / _SCORES[-1] * (_MOST_SCORE + np.abs(likely))
    felt = moves.copy()
    for column in np.flatnonzero(shares):
        name = hierarchy.columns[column]
        unit = RELATIVE_SPREAD * anchor.spread[column] * hierarchy.widths(name)[0]
        moved = hierarchy.loadings[name][0, 0] @ belief.centre[: len(hierarchy.components)]
        shared = hierarchy.free_medians(name)[0] + moved
        here = expit(odds := shared + unit * likely[:, column])
        felt[:, column] = (expit(odds + unit * moves[:, column]) - here) / (here * (1 - here) * unit)
    log_density = likely * felt - share / (1 - share) * felt**2 / 2 - (likely + moves) ** 2 / 2
    spacing = np.gradient(moves, axis=-1)
    mass = softmax(log_density + np.log(spacing), axis=-1)
    information = (mass * (np.gradient(log_density, axis=-1) / spacing) ** 2).sum(axis=-1)
    return Skew(Warp.fitted(moves / sd, mass), 1 - 1 / np.maximum(information, 1))


def has_low_variances(hierarchy: Hierarchy) -> bool:
    """Whether an unknown prior variance is the same for the whole log."""
    return "prior_variance" in hierarchy.priors and "prior_variance" not in hierarchy.levels and not hierarchy.pooled


def low_variances(hierarchy: Hierarchy, root: np.ndarray) -> WarpAlong | None:
    """For `unknown`, whitened by `root`. A small prior variance pins its arm's mean, and the others swing with it."""
    if not has_low_variances(hierarchy):
        return None
    scores = hierarchy.loadings["prior_variance"][0, hierarchy.widths("prior_variance") > 0] @ root
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    warp = Warp.with_slopes(np.tile(_SLOWING, (len(scores), 1)), 0.0)
    return WarpAlong.of(scores, scores @ scores.T, warp)
