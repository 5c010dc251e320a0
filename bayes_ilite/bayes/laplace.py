"""The Laplace approximation for fixed parameter values: the mode by Fisher scoring, and the curvature there."""

import numpy as np

from bayes_ilite.bayes import whitening
from bayes_ilite.bayes.density import Model, Work, add_up_backward, log_density
from bayes_ilite.bayes.latent import believed, world_root
from bayes_ilite.bayes.problem import Problem
from bayes_ilite.bayes.whitening import Root
from bayes_ilite.learner.inversion import scores
from bayes_ilite.learner.links import link
from bayes_ilite.learner.parameters import natural
from bayes_ilite.learner.probabilities import log_probabilities

_NUDGE = 1e-3
_CELLS_AT_ONCE = 2_000_000


def _nudged_beliefs(
    problem: Problem, values: np.ndarray, latent: np.ndarray, part: slice
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the policy is given, as it is and then with each arm's latent value nudged; and the nudges."""
    pulls, arms = problem.epoch_pulls[part], problem.log.n_arms
    nudge = _NUDGE / np.sqrt(pulls + 1)
    nudged = latent[problem.epochs.slot_of[part]] + np.eye(arms + 1, arms, -1)[:, None] * nudge
    mean, sd = believed(problem.beliefs, natural(values[problem.epoch_subject[part]]), pulls, nudged, for_policy=True)
    return mean, sd, nudge


def _parts(problem: Problem) -> list[slice]:
    size = max(1, _CELLS_AT_ONCE // problem.log.n_arms**2)
    return [slice(first, first + size) for first in range(0, len(problem.epoch_subject), size)]


def _centred_gram(slopes: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centre (epoch, latent, arm) slopes over the arms; return them weighted, and their Gram matrix."""
    centred = slopes - slopes @ (weight / weight.sum(axis=1, keepdims=True))[..., None]
    weighted = centred * weight[:, None]
    return weighted, weighted @ centred.transpose(0, 2, 1)


def information(problem: Problem, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(epoch, arm, arm) Fisher information in the arms' latent values."""
    latent, weights, blocks = problem.latent(x), problem.evidence.weights, []
    for part in _parts(problem):
        counts, exposure = weights[part, 0], weights[part, 1]
        mean, sd, nudge = _nudged_beliefs(problem, values, latent, part)
        lapse = natural(values[problem.epoch_subject[part]]).lapse[:, 0]
        log_q = log_probabilities(problem.model.rule, mean, sd, lapse, counts)
        expected = exposure * np.exp(log_q[0]) + 1e-300
        expected *= counts.sum(axis=1, keepdims=True) / expected.sum(axis=1, keepdims=True)
        slopes = (log_q[1:] - log_q[0]).transpose(1, 0, 2) / nudge[..., None]
        # Far from the mode q is tiny where the counts are not; weighing by them keeps the steps sane.
        blocks.append(_centred_gram(slopes, np.maximum(expected, counts - 1) + 1e-300)[1])
        if problem.evidence.apart is not None:
            blocks[-1] += (slopes * (weights[part, 2] * np.exp(log_q[0]))[:, None]) @ slopes.transpose(0, 2, 1)
    return np.concatenate(blocks)


def least_squares(
    problem: Problem, values: np.ndarray, z: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, Root]:
    """The Gaussian posterior given (epoch, arm) observations of (μ − κ) / σ, with each epoch's κ free."""
    blocks, d_latent = [], np.zeros(problem.n_slots)
    for part in _parts(problem):
        mean, sd, nudge = _nudged_beliefs(problem, values, np.zeros(problem.n_slots), part)
        sd = np.broadcast_to(sd, mean.shape)[0]
        weighted, gram = _centred_gram(
            (mean[1:] - mean[0]).transpose(1, 0, 2) / nudge[..., None], precision[part] / sd**2
        )
        np.add.at(d_latent, problem.epochs.slot_of[part], (weighted @ (z[part] * sd - mean[0])[..., None])[..., 0])
        blocks.append(gram)
    root, gradient = factorise(problem, values, np.concatenate(blocks)), np.empty(problem.n_slots)
    add_up_backward(problem.model.paths, d_latent, np.empty(problem.log.n_arms), gradient)
    return unwhiten(problem, root, whiten_gradient(problem, root, gradient)), root


def factorise(problem: Problem, values: np.ndarray, epoch_information: np.ndarray) -> Root:
    epochs, arms, episodes = problem.epochs, problem.log.n_arms, problem.log.n_episodes
    scale, gains = np.ones(problem.n_slots), np.zeros((problem.n_slots, 2 * arms))
    left = np.empty((episodes, arms, arms))
    starts = np.searchsorted(epochs.epoch_episode, np.arange(episodes + 1))
    whitening.eliminate(problem.model.paths, epoch_information, starts, epochs.last_epoch, scale, gains, left)
    prior = world_root(problem.learner, natural(values[problem.log.layout.episode_subject]), arms)
    strength, directions = np.linalg.eigh(np.swapaxes(prior, -1, -2) @ left @ prior)
    half = prior @ directions / np.sqrt(1 + np.maximum(strength, 0))[:, None]
    world = _triangular(half, np.argsort(-problem.log.layout.episode_pulls, axis=1, kind="stable"))
    scale[: epochs.n_world] = np.diagonal(world, 0, 1, 2).ravel()
    return Root(world, scale, gains)


def _triangular(half: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The root of half·halfᵀ that is triangular with the arms in `order`.

    Each white coordinate then keeps its meaning as the parameters change. With the most pulled arm
    first, its coordinate is the common level, which a prior variance stretches far more than the gaps.
    """
    episode = np.arange(len(half))[:, None]
    upper = np.linalg.qr(half[episode, order].transpose(0, 2, 1), mode="r")
    upper *= np.sign(np.diagonal(upper, 0, 1, 2))[..., None]
    root = np.empty(half.shape)
    root[episode[..., None], order[:, None], order[..., None]] = upper
    return root


def unwhiten(problem: Problem, root: Root, white: np.ndarray) -> np.ndarray:
    out = np.empty(problem.n_slots)
    whitening.apply_root(problem.model.paths, root, white, np.empty(2 * problem.log.n_arms), out)
    return out


def whiten(problem: Problem, root: Root, x: np.ndarray) -> np.ndarray:
    out = np.empty(problem.n_slots)
    whitening.apply_inverse(problem.model.paths, root, x, np.empty(2 * problem.log.n_arms), out)
    world = problem.epochs.n_world
    out[:world] = np.linalg.solve(root.world, x[:world].reshape(len(root.world), -1, 1)).ravel()
    return out


def whiten_gradient(problem: Problem, root: Root, gradient: np.ndarray) -> np.ndarray:
    out = np.empty(problem.n_slots)
    whitening.apply_transpose(problem.model.paths, root, gradient, np.empty(2 * problem.log.n_arms), out)
    return out


def density_and_gradient(model: Model, values: np.ndarray, x: np.ndarray, work: Work) -> tuple[float, np.ndarray]:
    gradient = np.empty_like(x)
    density = log_density(model, values, x, work, np.empty_like(values), gradient)
    return density if np.isfinite(density) and np.isfinite(gradient).all() else -np.inf, gradient


def first_guess(problem: Problem, values: np.ndarray) -> np.ndarray:
    """Invert each epoch's smoothed shares. From zero, the mode of a long log is many Newton steps away."""
    evidence, arms = problem.evidence, problem.log.n_arms
    shares = (evidence.counts + 0.5 / arms) / (evidence.exposure + 0.5)
    shares = shares ** (1 / np.clip(problem.learner.power, 0.1, 10))
    shares = np.maximum(shares / shares.sum(axis=1, keepdims=True), 1e-100)
    z = scores(problem.learner._link or link("phi"), shares)
    precision = np.minimum(evidence.counts, 1e4) * (1 - shares) + 0.05
    # A heavy-tailed link is flat where its scores are large.
    return least_squares(problem, values, z, precision / (1 + (z / 8) ** 2))[0]


def find_mode(problem: Problem, values: np.ndarray, x: np.ndarray, work: Work) -> tuple[np.ndarray, Root]:
    """The result only preconditions the sampler, so a rough mode costs time, never correctness."""
    model = problem.model
    density, gradient = density_and_gradient(model, values, x, work)
    enough = 0.02 * np.sqrt(problem.log.n_episodes * problem.log.n_arms)
    for _ in range(150):
        root = factorise(problem, values, information(problem, values, x))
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
