"""The marginal likelihood of a model with the user's priors. A Fit holds no model, so it is found while sampling."""

import math

import numpy as np

from bayes_ilite.inference.binding import Density, Evaluation
from bayes_ilite.inference.chains import Target
from bayes_ilite.inference.target import Sampled
from bayes_ilite.model.own_variables import prior_draws
from bayes_ilite.results.bridge_sampling import log_integral
from bayes_ilite.results.marginal import rescaling
from bayes_ilite.results.record import OWN_PRIORS


def has_own_evidence(sampled: Sampled) -> bool:
    """With a further term, or a density that is not normalised, the integral would not be the choices' probability."""
    model, evidence = sampled.model, sampled.blueprint.problem.evidence
    only_choices = len(model.observed_RVs) == 1 and not model.potentials
    if not (sampled.authorship == OWN_PRIORS and only_choices and evidence.kind == "actions" and evidence.plain):
        return False
    return prior_draws([rv for rv in model.free_RVs if rv.name in sampled.own_variables], 1, 0) is not None


def keeping_positions(target: Target) -> Target:
    """The position comes last among what is kept."""

    def make_density() -> Density:
        density = target.make_density()

        def with_position(position: np.ndarray, steepening: float) -> Evaluation:
            value, force, kept = density(position, steepening)
            return value, force, (*kept, position)

        return with_position

    return Target(make_density, [*target.dtypes, np.float32], target.centre)


def own_evidence(sampled: Sampled, target: Target, positions: np.ndarray, seed: int) -> tuple[float, float]:
    """The value and its standard error. The variables that were made before the hidden rewards lead the position."""
    problem, density, size = sampled.blueprint.problem, target.make_density(), positions.shape[2]

    def log_density(points: np.ndarray) -> np.ndarray:
        return np.array([[density(np.ascontiguousarray(point, float), 1.0)[0]] for point in points])

    leading = size - problem.n_slots + problem.log.n_arms * (problem.log.n_episodes == 1)
    leading = size if sampled.leaves_out_world else leading
    value, error = log_integral(log_density, positions, leading, np.zeros(size, int), np.random.default_rng(seed))
    return value + size * math.log(2 * math.pi) / 2 + float(rescaling(problem, problem.evidence)), error
