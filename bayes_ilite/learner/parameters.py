"""A learner's numeric parameters as one unconstrained vector, and the prior of those that are Unknown."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from bayes_ilite.learner.learner import MAY_BE_UNKNOWN, Learner
from bayes_ilite.learner.unknown import Unknown

# Positions in the vector. The arms' log prior variances come last.
NOISE, WORLD, LAPSE, TEMPERATURE, BASE_RATE, PRIOR = range(6)
SLOTS = {
    "noise_variance": slice(NOISE, NOISE + 1),
    "world_variance": slice(WORLD, WORLD + 1),
    "lapse": slice(LAPSE, LAPSE + 1),
    "temperature": slice(TEMPERATURE, TEMPERATURE + 1),
    "base_rate": slice(BASE_RATE, BASE_RATE + 1),
    "prior_variance": slice(PRIOR, None),
}
PROBABILITIES = ("lapse", "base_rate")
# Arms, and by default subjects, vary around the shared value by this much of its own spread.
RELATIVE_SPREAD = 0.5

# A Beta prior says nothing about the world, so a Bernoulli learner's world is unknown unless stated.
_BERNOULLI_WORLD = {"base_rate": Unknown(0.1, 6), "world_variance": Unknown(0.09, 6)}


class Parameters(NamedTuple):
    """The vector on its natural scales. Each entry ends in an axis over arms, of length 1 or K."""

    noise_variance: np.ndarray
    world_variance: np.ndarray
    lapse: np.ndarray
    temperature: np.ndarray
    base_rate: np.ndarray
    prior_variance: np.ndarray


def stated(learner: Learner, name: str) -> Any:
    value = getattr(learner, name)
    return _BERNOULLI_WORLD.get(name) if value is None and learner.rewards == "bernoulli" else value


def unknowns(learner: Learner) -> dict[str, Unknown]:
    return {name: value for name in MAY_BE_UNKNOWN if isinstance(value := stated(learner, name), Unknown)}


def has_own_world(learner: Learner) -> bool:
    """Whether the true means have a prior other than the learner's."""
    return stated(learner, "world_variance") is not None


def unconstrained(name: str, value: Any) -> Any:
    return logit(value) if name in PROBABILITIES else np.log(value)


def constrained(name: str, value: Any) -> Any:
    return expit(value) if name in PROBABILITIES else np.exp(value)


def median_vector(learner: Learner, arms: Sequence[Any]) -> np.ndarray:
    """The fixed values and the Unknowns' medians. What does not apply to this learner is 0."""
    vector = np.zeros(PRIOR + len(arms))
    for name, slot in SLOTS.items():
        value = learner._per_arm(name, arms) if name == "prior_variance" else stated(learner, name)
        if value is not None:
            vector[slot] = unconstrained(name, value.median if isinstance(value, Unknown) else value)
    return vector


def loadings(learner: Learner, arms: int) -> np.ndarray:
    """vector = median + loadings @ standard normals: a column for each Unknown, then one for each arm's own factor."""
    columns = []
    for name, prior in unknowns(learner).items():
        columns.append(np.zeros(PRIOR + arms))
        columns[-1][SLOTS[name]] = math.log(prior.factor)
    if isinstance(learner.prior_variance, Unknown):
        columns.extend(RELATIVE_SPREAD * math.log(learner.prior_variance.factor) * np.eye(PRIOR + arms)[PRIOR:])
    return np.array(columns).reshape(-1, PRIOR + arms).T.copy()


def draw_vectors(learner: Learner, arms: Sequence[Any], size: int, rng: np.random.Generator) -> np.ndarray:
    weights = loadings(learner, len(arms))
    return median_vector(learner, arms) + rng.standard_normal((size, weights.shape[1])) @ weights.T


def natural(vector: np.ndarray) -> Parameters:
    return Parameters(**{name: constrained(name, vector[..., slot]) for name, slot in SLOTS.items()})
