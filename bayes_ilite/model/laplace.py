"""The Laplace approximation of x for given parameters: the mode by Fisher scoring, and the curvature there.

It runs the parts' own formulas on arrays and takes slopes by finite differences, so it serves any
learner. The result only whitens the sampler's coordinates: a rough mode costs time, never correctness.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_ilite.learner.inversion import scores
from bayes_ilite.learner.links import link
from bayes_ilite.learner.offers import if_offered
from bayes_ilite.learner.parts import Accuracy, Parts
from bayes_ilite.model import whitening
from bayes_ilite.model.evidence import Evidence
from bayes_ilite.model.hidden import Hidden
from bayes_ilite.model.parameters import Parameters
from bayes_ilite.model.paths import add_up_backward
from bayes_ilite.model.problem import Problem
from bayes_ilite.model.whitening import Root

MOST_STEPS = 150
_NUDGE = 1e-3
# Past this, a one-sided difference is too rough to tell the free common level from the tightly held gaps.
_LARGE_COUNT = 10_000
_CELLS_AT_ONCE = 2_000_000
# The squared length of a Newton step, in an episode's standard deviations, that needs no checking.
_NEAR = 25.0
# The same for a lone episode, whose parameters range widely. Behind an abandoned arm's wall, the curvature a short way
# from the mode is many times the mode's.
_NEAR_IF_ALONE = 0.02
# Scoring crawls where the parameters suit the log badly, and there the mode hardly matters.
_STEPS_TO_GET_NEAR = 5


class Linearised(NamedTuple):
    """The model near one x. `slopes` are (epoch, latent value, arm) slopes of ln q; `weight` is (epoch, arm)."""

    x: np.ndarray
    log_q: np.ndarray
    slopes: np.ndarray
    weight: np.ndarray
    gradient: np.ndarray
    root: Root


def weighed(slopes: np.ndarray, weight: np.ndarray, inside: np.ndarray | float = 1.0) -> np.ndarray:
    """(epoch, any, arm) slopes of ln q times the multinomial's information, which ignores their weighted mean."""
    within = weight * inside
    mean = slopes @ (within / (within.sum(axis=1, keepdims=True) + 1e-300))[..., None]
    return slopes * weight[:, None] - mean * within[:, None]


@dataclass(frozen=True, eq=False)
class Laplace:
    """`parts` and `evidence` are the problem's, or smoother stand-ins."""

    problem: Problem
    parts: Parts
    evidence: Evidence

    def log_probabilities(self, parameters: Parameters, x: np.ndarray) -> np.ndarray:
        hidden = self.problem.under(parameters)
        return self._log_probabilities(hidden, hidden.latent(x), slice(None))

    def log_density(self, parameters: Parameters, x: np.ndarray) -> np.ndarray:
        """By episode, up to a constant."""
        epochs, hidden = self.problem.epochs, self.problem.under(parameters)
        unroot, log_q = inverse_world_root(hidden), self._log_probabilities(hidden, hidden.latent(x), slice(None))
        standard = np.append(unroot @ self.world_of(x), x[epochs.n_world :])
        likelihood = self.evidence.likelihood.by_row(self.evidence.observed, log_q)
        total = (
            np.bincount(epochs.epoch_episode, likelihood, len(unroot)) - np.bincount(epochs.episode, standard**2) / 2
        )
        total += hidden.log_known() if self.problem.told_by_rewards else 0
        return total + np.log(np.diagonal(unroot, 0, 1, 2)).sum(axis=1)

    def prior_gradient(self, unroot: np.ndarray, x: np.ndarray) -> np.ndarray:
        return -np.append(unroot.swapaxes(1, 2) @ (unroot @ self.world_of(x)), x[self.problem.epochs.n_world :])

    def linearise(self, parameters: Parameters, x: np.ndarray) -> Linearised:
        evidence, hidden, found = self.evidence, self.problem.under(parameters), []
        for part, nudged, nudge in self._nudged(hidden.latent(x)):
            log_q = self._log_probabilities(hidden, nudged, part)
            rise = log_q[1:] - log_q[0]
            if self.problem.log.counts is not None and evidence.counts.max() > _LARGE_COUNT:
                rise = (log_q[1:] - self._log_probabilities(hidden, 2 * nudged[0] - nudged[1:], part)) / 2
            found.append((log_q[0], rise.transpose(1, 0, 2) / nudge))
        log_q, slopes = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
        expected = evidence.expected_counts(log_q)
        # Far from the mode q is tiny where the counts are not; weighing by them keeps the steps sane.
        weight = np.maximum(expected, evidence.inside * (evidence.counts - 1)) + 1e-300
        information = weighed(slopes, weight, evidence.inside) @ slopes.swapaxes(1, 2)
        root = self._factorise(hidden, information)
        gradient = self.carry_back(root, slopes @ (evidence.counts - expected)[..., None])
        return Linearised(x, log_q, slopes, weight, gradient + self.prior_gradient(inverse_world_root(hidden), x), root)

    def find_mode(self, parameters: Parameters, x: np.ndarray, most_steps: int = MOST_STEPS) -> Linearised:
        density, log = self.log_density(parameters, x).sum(), self.problem.log
        enough = min(0.02 * np.sqrt(log.n_episodes * log.n_arms), self._near / 5)
        here = self.linearise(parameters, x)
        for _ in range(most_steps):
            white = self.whiten_gradient(here.root, here.gradient)
            if not white @ white >= enough:
                break
            step, before = self.unwhiten(here.root, white), density
            for _ in range(25):
                trial = self.log_density(parameters, x + step).sum()
                if trial > density:
                    # Keep going the same way while it pays: from far off, the curvature is overestimated.
                    x, density = x + step, trial
                elif density > before:
                    break
                else:
                    step /= 2
            if not density > before + enough / 20:
                return here._replace(x=x)
            here = self.linearise(parameters, x)
        return here

    def near_mode(self, parameters: Parameters, x: np.ndarray, log_q: np.ndarray) -> Linearised:
        """To within a Newton step, which it takes. `x` may be far off, but the mode's ln q is near this one."""
        if found := self._in_one_step(parameters, x):
            return found
        shares = np.exp(log_q)
        guess = self._inverting(parameters, shares, 4 * shares * self.evidence.exposure, 1e-9)
        if found := self._in_one_step(parameters, guess):
            return found
        return self.find_mode(parameters, self._best(parameters, x, guess), _STEPS_TO_GET_NEAR)

    @property
    def _near(self) -> float:
        return min(_NEAR, _NEAR_IF_ALONE * self.problem.log.n_episodes**2)

    def _in_one_step(self, parameters: Parameters, x: np.ndarray) -> Linearised | None:
        here = self.linearise(parameters, x)
        white = self.whiten_gradient(here.root, here.gradient)
        is_near = np.bincount(self.problem.epochs.episode, white**2).max() < self._near
        return here._replace(x=x + self.unwhiten(here.root, white)) if is_near else None

    def first_guess(self, parameters: Parameters) -> np.ndarray:
        """Invert each epoch's smoothed shares. From zero, the mode of a long log is many Newton steps away."""
        problem, evidence = self.problem, self.evidence
        shares = (evidence.counts + 0.5 / problem.log.n_arms) / (evidence.exposure + 0.5)
        guess = self._inverting(parameters, shares / shares.sum(axis=1, keepdims=True), evidence.counts, 0.05)
        # A user's own policy may be nothing like a link.
        return self._best(parameters, np.zeros(problem.n_slots), guess)

    def _best(self, parameters: Parameters, usual: np.ndarray, other: np.ndarray) -> np.ndarray:
        return other if self.log_density(parameters, other).sum() > self.log_density(parameters, usual).sum() else usual

    def _inverting(self, parameters: Parameters, shares: np.ndarray, counts: np.ndarray, least: float) -> np.ndarray:
        values = self.problem.under(parameters).values()
        for adjustment in reversed(self.parts.adjustments):
            if not adjustment.hides_tiny:
                shares = adjustment.undo(values, shares)
        z = scores(self.parts.policy.link or link("phi"), np.clip(np.nan_to_num(shares), 1e-100, None))
        precision = if_offered(values, np.minimum(counts, 1e4) * np.abs(1 - shares) + least, 0)
        # A heavy-tailed link is flat where its scores are large.
        return self.least_squares(parameters, z, precision / (1 + (z / 8) ** 2))[0]

    def least_squares(self, parameters: Parameters, z: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, Root]:
        """The Gaussian posterior given (epoch, arm) observations of (μ − κ) / σ, with each epoch's κ free."""
        hidden, found = self.problem.under(parameters), []
        for part, nudged, nudge in self._nudged(hidden.latent(np.zeros(self.problem.n_slots))):
            mean, sd, _ = np.broadcast_arrays(*self.parts.given_to_policy(*hidden.tallies(nudged, part)), nudged)
            slopes = (mean[1:] - mean[0]).transpose(1, 0, 2) / nudge
            weighted = weighed(slopes, precision[part] / sd[0] ** 2)
            found.append((weighted @ (z[part] * sd[0] - mean[0])[..., None], weighted @ slopes.swapaxes(1, 2)))
        gradient, information = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
        root = self._factorise(hidden, information)
        return self.unwhiten(root, self.whiten_gradient(root, self.carry_back(root, gradient))), root

    def unwhiten(self, root: Root, white: np.ndarray) -> np.ndarray:
        return whitening.times_root(white, *root)[0]

    def whiten(self, root: Root, x: np.ndarray) -> np.ndarray:
        return whitening.times_inverse(x, np.linalg.inv(root.world), *root[1:])[0]

    def whiten_gradient(self, root: Root, gradient: np.ndarray) -> np.ndarray:
        return whitening.times_transpose(gradient, *root)[0]

    def carry_back(self, root: Root, by_epoch: np.ndarray) -> np.ndarray:
        """From an (epoch, arm, 1) gradient in the latent values to one in x."""
        return add_up_backward(by_epoch[..., 0], self.problem.epochs.slot_of, *root.paths)[0]

    def world_of(self, x: np.ndarray) -> np.ndarray:
        """The (episode, arm, 1) true means."""
        return x[: self.problem.epochs.n_world].reshape(self.problem.log.n_episodes, -1, 1)

    def _nudged(self, latent: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Some epochs at a time: their latent values as they are, then with each arm's nudged; and the nudges."""
        arms = latent.shape[1]
        size = max(1, _CELLS_AT_ONCE // arms**2)
        for part in (slice(first, first + size) for first in range(0, len(latent), size)):
            nudge = _NUDGE / np.sqrt(self.problem.epoch_pulls[part] + 1)
            yield part, latent[part] + np.eye(arms + 1, arms, -1)[:, None] * nudge, nudge[..., None]

    def _log_probabilities(self, hidden: Hidden, latent: np.ndarray, part: slice) -> np.ndarray:
        log_q = self.parts.log_probabilities(
            *hidden.tallies(latent, part), Accuracy(self.problem.accuracy.wanted[part])
        )
        return np.broadcast_to(log_q, latent.shape)

    def _factorise(self, hidden: Hidden, information: np.ndarray) -> Root:
        epochs, log, paths = self.problem.epochs, self.problem.log, hidden.paths
        starts, (order, reached) = (
            np.searchsorted(epochs.epoch_episode, np.arange(log.n_episodes + 1)),
            self.problem.elimination,
        )
        scale, gains, left = whitening.eliminate(
            information[order] if epochs.by_entry else information, starts, reached, *paths
        )
        prior = np.linalg.inv(inverse_world_root(hidden))
        strength, directions = np.linalg.eigh(np.nan_to_num(prior.swapaxes(1, 2) @ left @ prior))
        half = prior @ directions / np.sqrt(1 + np.maximum(strength, 0))[:, None]
        world = _triangular(half, self.problem.by_pulls)
        scale[: epochs.n_world] = np.diagonal(world, 0, 1, 2).ravel()
        return Root(world, scale, gains, *paths)


def inverse_world_root(hidden: Hidden) -> np.ndarray:
    """(episode, arm, arm) triangular matrices that make the true means standard normal under their prior."""
    log, (sd, mixing) = hidden.setting.log, hidden.world_prior
    unmixing = np.eye(log.n_arms) if mixing is None else np.linalg.inv(mixing)
    return unmixing / (sd * np.ones((log.n_episodes, 1)))[:, None]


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
