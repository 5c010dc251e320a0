"""The prior of a learner's Unknown parameters, partially pooled over subjects.

Its coordinates are: a standard normal for each column of `loadings`; with subjects, one for each
Unknown's spread between them; then each subject's deviation for each Unknown.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_ilite import limits
from bayes_ilite.compiled import Matrix, Vector, kernel
from bayes_ilite.errors import InputError
from bayes_ilite.learner import parameters
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.action_log import ActionLog

# The spread between subjects is log-normal, within a factor of 2 of its median with probability 0.68.
LOG_SPREAD_SD = math.log(2)


class Hierarchy(NamedTuple):
    """`prior_share` has an entry for each pooled Unknown, and changes only the coordinates, not the model.

    At 1 a subject's coordinate is its deviation over the spread, which suits subjects with little
    data; at 0 it is the deviation itself, which suits those with much.
    """

    subjects: int
    median: Vector
    loadings: Matrix
    prior_share: Vector


def make_hierarchy(log: ActionLog, learner: Learner) -> Hierarchy:
    subjects = int(log.layout.episode_subject.max()) + 1
    pooled = len(parameters.unknowns(learner)) if subjects > 1 else 0
    loadings = parameters.loadings(learner, log.n_arms)
    hierarchy = Hierarchy(subjects, parameters.median_vector(learner, log.arms), loadings, np.ones(pooled))
    if size_of(hierarchy) > limits.UNKNOWNS:
        raise InputError(
            f"{subjects:,} subjects make {size_of(hierarchy):,} unknown parameters, past the limit of "
            f"{limits.UNKNOWNS:,}; fix some parameters, or fit fewer subjects at a time"
        )
    return hierarchy


def size_of(hierarchy: Hierarchy) -> int:
    return hierarchy.loadings.shape[1] + len(hierarchy.prior_share) * (1 + hierarchy.subjects)


def linear_map(hierarchy: Hierarchy) -> np.ndarray:
    """(subject, parameter, coordinate) slopes of the values, with the spreads held at their medians."""
    subjects, pooled = hierarchy.subjects, len(hierarchy.prior_share)
    shared = np.pad(hierarchy.loadings, ((0, 0), (0, pooled)))
    own = np.kron(np.eye(subjects), parameters.RELATIVE_SPREAD * hierarchy.loadings[:, :pooled])
    return np.concatenate([np.tile(shared, (subjects, 1, 1)), own.reshape(subjects, len(shared), -1)], axis=2)


@kernel
def to_values(hierarchy: Hierarchy, coordinates: Vector, values: Matrix) -> None:
    size, shared = hierarchy.loadings.shape
    pooled = len(hierarchy.prior_share)
    for p in range(size):
        value = hierarchy.median[p]
        for column in range(shared):
            value += hierarchy.loadings[p, column] * coordinates[column]
        for s in range(hierarchy.subjects):
            values[s, p] = value
    for u in range(pooled):
        spread = parameters.RELATIVE_SPREAD * math.exp(
            hierarchy.prior_share[u] * LOG_SPREAD_SD * coordinates[shared + u]
        )
        for s in range(hierarchy.subjects):
            for p in range(size):
                values[s, p] += hierarchy.loadings[p, u] * spread * coordinates[shared + pooled * (1 + s) + u]


@kernel
def log_prior(hierarchy: Hierarchy, coordinates: Vector, d_values: Matrix, gradient: Vector) -> float:
    """The coordinates' log prior. `gradient` is its own plus what `d_values` carries back through `to_values`."""
    size, shared = hierarchy.loadings.shape
    pooled, density = len(hierarchy.prior_share), 0.0
    for column in range(shared + pooled):
        density -= 0.5 * coordinates[column] ** 2
        gradient[column] = -coordinates[column]
    for p in range(size):
        total = 0.0
        for s in range(hierarchy.subjects):
            total += d_values[s, p]
        for column in range(shared):
            gradient[column] += hierarchy.loadings[p, column] * total
    for u in range(pooled):
        share, log_ratio = hierarchy.prior_share[u], LOG_SPREAD_SD * coordinates[shared + u]
        spread, precision = (
            parameters.RELATIVE_SPREAD * math.exp(share * log_ratio),
            math.exp(2 * (share - 1) * log_ratio),
        )
        for s in range(hierarchy.subjects):
            place, pull = shared + pooled * (1 + s) + u, 0.0
            own = coordinates[place]
            for p in range(size):
                pull += hierarchy.loadings[p, u] * spread * d_values[s, p]
            density -= 0.5 * precision * own * own + (1 - share) * log_ratio
            gradient[place] = pull - precision * own
            gradient[shared + u] += LOG_SPREAD_SD * (share * pull * own + (1 - share) * (precision * own * own - 1))
    return density
