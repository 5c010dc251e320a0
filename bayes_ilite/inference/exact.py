"""Exact probabilities: the gaps follow by inversion and the rest is Gaussian, so NUTS is not needed."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bayes_ilite.errors import InputError
from bayes_ilite.inference.gaussian_world import GaussianWorld
from bayes_ilite.learner.parts import DrawingPolicy
from bayes_ilite.learner.self_calibration import recover_prior_variances
from bayes_ilite.learner.values import OF_THE_WORLD, variables
from bayes_ilite.model.laplace import Laplace
from bayes_ilite.model.paths import add_up
from bayes_ilite.model.precondition import one_blas_thread
from bayes_ilite.model.problem import Problem
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.record import Record
from bayes_ilite.results.variables import unknown_variables

_MOST_DRIFT = 2e-3


class Solution(NamedTuple):
    """The hierarchy's `normals` give any recovered prior variances, and leave the rest at their medians.

    The rest is (epoch, arm): the means, what a bonus added to them, and the σ that the policy saw.
    """

    normals: dict[str, np.ndarray]
    means: np.ndarray
    raised: np.ndarray
    sd: np.ndarray


def invert(problem: Problem) -> Solution | None:
    """None where some gap, or a parameter of the learner's own, is still in doubt, which is then the sampler's job."""
    learner, hierarchy, parts = problem.learner, problem.hierarchy, problem.learner.parts
    if problem.evidence.kind != "exact" or learner.rewards != "gaussian" or problem.epochs.by_entry:
        return None
    if variables(learner) or hierarchy.levels or set(hierarchy.priors) - {"prior_variance", *OF_THE_WORLD}:
        return None
    pulls, normals = problem.epoch_pulls, {name: np.zeros(shape) for name, shape in hierarchy.shapes.items()}
    values = problem.under({}).values()
    shares = parts.unadjusted(values, problem.evidence.shares)
    if not (shares > 1e-300).all():
        return None

    def solved(epochs: np.ndarray | slice, given: dict[str, np.ndarray]) -> Solution:
        seen, sd = parts.given_to_policy(problem.known | given, pulls[epochs], 0 * pulls[epochs])
        raised = seen - parts.beliefs.after(problem.known | given, pulls[epochs], 0 * pulls[epochs])[0]
        means = parts.policy.means_for(shares[epochs], sd)
        return Solution(normals, np.nan * sd if means is None else means - raised, raised, sd)

    recovered = {}
    if "prior_variance" in hierarchy.priors:
        try:
            recovered["prior_variance"] = variances = recover_prior_variances(
                lambda epochs, variances: solved(epochs, {"prior_variance": variances}).means,
                shares > 0,
                pulls,
                _starts(problem),
                values["prior_variance"],
                hierarchy.widths("prior_variance") > 0,
                by_quadrature=isinstance(parts.policy, DrawingPolicy),
            )
        except InputError:
            return None
        move = np.log(variances) - hierarchy.free_medians("prior_variance")
        normals["unknown"] = np.linalg.pinv(hierarchy.loadings["prior_variance"][0]) @ move
    solution = solved(slice(None), recovered)
    return solution if np.isfinite(solution.means).all() else None


def _starts(problem: Problem) -> np.ndarray:
    """The first epoch of each episode that has any, and the total."""
    episode = problem.epochs.epoch_episode
    return np.searchsorted(episode, np.unique(np.append(episode, problem.log.n_episodes)))


def _drift(means: np.ndarray, sd: np.ndarray, pulls: np.ndarray, starts: np.ndarray) -> float:
    """How far, in σ, the gap between two unpulled arms typically moved; the right learner has none."""
    resting = np.diff(pulls, axis=0) == 0
    resting[starts[1:-1] - 1] = False
    steps = resting.sum(axis=1) > 1
    if not steps.any():
        return 0.0
    moves = np.where(resting, np.diff(means, axis=0), np.nan)[steps]
    return float(np.quantile((np.nanmax(moves, axis=1) - np.nanmin(moves, axis=1)) / sd[1:][steps].max(axis=1), 0.998))


def _cautions(problem: Problem, solution: Solution) -> tuple[str, ...]:
    if not problem.learner.parts.beliefs.independent_normals:
        return ()
    drift = _drift(solution.means, solution.sd, problem.epoch_pulls, _starts(problem))
    if drift <= _MOST_DRIFT:
        return ()
    return (
        "The logged probabilities contradict this learner: gaps between arms that were not pulled move by "
        f"{drift:.2g} sd. The policy or prior variance is wrong, or the probabilities are not exact, so the "
        "zero-width intervals are false. Try an Unknown prior variance, probability_draws=, or the actions alone.",
    )


def draw(
    problem: Problem, solution: Solution, shape: tuple[int, int], references: np.ndarray, seeds: np.ndarray
) -> Posterior:
    """Independent draws of what the gaps leave open: the true means, and the beliefs in forced rounds."""
    laplace, rng = Laplace(problem, problem.learner.parts, problem.evidence), np.random.default_rng(seeds)
    relative = solution.sd / solution.sd.min(axis=1, keepdims=True)
    with one_blas_thread():
        parameters = problem.unknown_parameters(solution.normals)
        mode, root = laplace.least_squares(
            parameters, (solution.means + solution.raised) / solution.sd, 1e4 * relative**2
        )
        world = GaussianWorld.told_by(problem, parameters, mode, root)
        normals = world.draw_normals(solution.normals, shape[0] * shape[1], rng)
        true_means, centres = world.draw_means(normals, shape[0] * shape[1], rng)
    latent, n_world = np.empty((*shape, problem.n_slots), dtype=np.float32), problem.epochs.n_world
    whites = np.linalg.solve(root.world, true_means[..., None] - laplace.world_of(mode))
    for row, white, centre in zip(latent.reshape(-1, problem.n_slots), whites, centres, strict=True):
        x = mode + laplace.unwhiten(root, np.append(white, rng.standard_normal(problem.n_slots - n_world)))
        x[:n_world] -= centre.ravel()
        row[:] = add_up(x, problem.epochs.slot_of[:0], *root.paths)[1]
    normals = {name: values.reshape(*shape, *values.shape[1:]) for name, values in normals.items()}
    return Posterior(
        problem.log,
        problem.learner,
        problem.epochs,
        latent=latent,
        variables=unknown_variables(problem, normals, shape),
        prior=xr.Dataset(),
        statistics={"diverging": np.zeros(shape, dtype=bool)},
        references=references,
        record=Record(problem.evidence.kind, problem.evidence.description, 0.8, _cautions(problem, solution)),
        bridge_seed=int(seeds[0]),
        exact_means=solution.means,
    )
