"""The Laplace approximation for fixed parameter values: the mode by Fisher scoring, and the curvature there."""

import numpy as np

from bayes_ilite.bayes import whitening
from bayes_ilite.bayes.density import Model, Work, log_density
from bayes_ilite.bayes.latent import believed, world_root
from bayes_ilite.bayes.problem import Problem
from bayes_ilite.bayes.whitening import Root
from bayes_ilite.learner.parameters import natural
from bayes_ilite.learner.probabilities import log_probabilities

_NUDGE = 1e-3
_CELLS_AT_ONCE = 2_000_000


def held_at_floor(floor: float, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Where a share cannot be told from the floor, in a sample large enough that a higher one could be."""
    expected = floor * exposure
    return (expected >= 5) & (counts <= expected + 3 * np.sqrt(expected))


def information(problem: Problem, model: Model, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(epoch, arm, arm) Fisher information in the arms' latent values, from nudging one arm at a time."""
    evidence, arms = problem.evidence, problem.log.n_arms
    latent = problem.latent(x)[problem.epochs.slot_of]
    result = np.empty((len(latent), arms, arms))
    size = max(1, _CELLS_AT_ONCE // arms**2)
    for part in (slice(first, first + size) for first in range(0, len(latent), size)):
        pulls, counts, exposure = problem.epoch_pulls[part], evidence.counts[part], evidence.exposure[part]
        numbers = natural(values[problem.epoch_subject[part]])
        nudge = _NUDGE / np.sqrt(pulls + 1)
        nudged = latent[part] + np.eye(arms + 1, arms, -1)[:, None] * nudge
        mean, sd = believed(problem.beliefs, numbers, pulls, nudged, for_policy=True)
        if model.rule.floor:
            # The mode rests against the floor's wall, but the posterior lies in the flat region behind it.
            mean = mean - 8 * sd.max(axis=-1, keepdims=True) * held_at_floor(model.rule.floor, counts, exposure)
        log_q = log_probabilities(model.rule, mean, sd, numbers.lapse[:, 0], counts)
        # Far from the mode q is tiny where the counts are not; weighing by them keeps the steps sane.
        weight = np.maximum(exposure * np.exp(log_q[0]), counts - 1)
        slopes = ((log_q[1:] - log_q[0]) * np.sqrt(weight)).transpose(1, 0, 2) / nudge[..., None]
        result[part] = slopes @ slopes.transpose(0, 2, 1)
    return result


def factorise(problem: Problem, values: np.ndarray, epoch_information: np.ndarray) -> Root:
    epochs, arms, episodes = problem.epochs, problem.log.n_arms, problem.log.n_episodes
    scale, gains = np.ones(problem.n_slots), np.zeros((problem.n_slots, 2 * arms))
    left = np.empty((episodes, arms, arms))
    starts = np.searchsorted(epochs.epoch_episode, np.arange(episodes + 1))
    whitening.eliminate(problem.model.paths, epoch_information, starts, epochs.last_epoch, scale, gains, left)
    prior = world_root(problem.learner, natural(values[problem.log._subjects[0]]), arms)
    strength, directions = np.linalg.eigh(np.swapaxes(prior, -1, -2) @ left @ prior)
    half = prior @ directions / np.sqrt(1 + np.maximum(strength, 0))[:, None]
    # A triangular factor keeps each white coordinate's meaning as the parameters change.
    upper = np.linalg.qr(half.transpose(0, 2, 1), mode="r")
    upper *= np.sign(np.diagonal(upper, 0, 1, 2))[..., None]
    scale[: epochs.n_world] = np.diagonal(upper, 0, 1, 2).ravel()
    return Root(upper.transpose(0, 2, 1).copy(), scale, gains)


def unwhiten(problem: Problem, root: Root, white: np.ndarray) -> np.ndarray:
    out = np.empty(problem.n_slots)
    whitening.apply_root(problem.model.paths, root, white, np.empty(2 * problem.log.n_arms), out)
    return out


def whiten_gradient(problem: Problem, root: Root, gradient: np.ndarray) -> np.ndarray:
    out = np.empty(problem.n_slots)
    whitening.apply_transpose(problem.model.paths, root, gradient, np.empty(2 * problem.log.n_arms), out)
    return out


def density_and_gradient(model: Model, values: np.ndarray, x: np.ndarray, work: Work) -> tuple[float, np.ndarray]:
    gradient = np.empty_like(x)
    density = log_density(model, values, x, work, np.empty_like(values), gradient)
    return density if np.isfinite(density) and np.isfinite(gradient).all() else -np.inf, gradient


def first_guess(problem: Problem, values: np.ndarray, work: Work) -> np.ndarray:
    """A lapse or a floor makes the likelihood flat far from the answer, so start from the mode without them."""
    model, start = problem.model, np.zeros(problem.n_slots)
    if not (model.rule.lapses or model.rule.floor):
        return start
    return find_mode(problem, model._replace(rule=model.rule._replace(lapses=0, floor=0.0)), values, start, work)[0]


def find_mode(
    problem: Problem, model: Model, values: np.ndarray, x: np.ndarray, work: Work
) -> tuple[np.ndarray, Root]:
    """The result only preconditions the sampler, so a rough mode costs time, never correctness."""
    density, gradient = density_and_gradient(model, values, x, work)
    enough = 0.02 * np.sqrt(problem.log.n_episodes * problem.log.n_arms)
    for _ in range(150):
        root = factorise(problem, values, information(problem, model, values, x))
        white = whiten_gradient(problem, root, gradient)
        if white @ white < enough:
            break
        step, before = unwhiten(problem, root, white), density
        for _ in range(25):
            trial = density_and_gradient(model, values, x + step, work)
            if trial[0] > density:
                # Keep going the same way while it pays: from far off, the curvature is overestimated.
                x, (density, gradient) = x + step, trial
            elif density > before:
                break
            else:
                step /= 2
        if not density > before + enough / 20:
            break
    return x, root
