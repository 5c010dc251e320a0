"""The marginal likelihood of the free choices, from a posterior's draws."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp, xlogy

from bayes_ilite.errors import InputError
from bayes_ilite.learner.parts import Accuracy
from bayes_ilite.model.evidence import Evidence
from bayes_ilite.model.gathering import choices_in
from bayes_ilite.model.hidden import Hidden
from bayes_ilite.model.precondition import Coordinates, one_blas_thread
from bayes_ilite.model.problem import Problem
from bayes_ilite.model.updates import log_orders
from bayes_ilite.results.bridge_sampling import log_integral
from bayes_ilite.results.known_rewards import log_evidence_of_known
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.variables import unknown_variables

_VALUES_AT_ONCE = 4_000_000


class LogEvidence(float):
    """A float with its Monte Carlo `standard_error`."""

    standard_error: float

    @classmethod
    def of(cls, value: float, standard_error: float) -> "LogEvidence":
        found = cls(value)
        found.standard_error = standard_error
        return found


def log_evidence(posterior: Posterior, coordinates: Coordinates | None = None) -> LogEvidence:
    """`coordinates` saves finding them again."""
    log, learner, record = posterior.log, posterior.learner, posterior.record
    if record.log_evidence:
        return LogEvidence.of(*record.log_evidence)
    if not record.refittable:
        raise InputError(
            "a custom model has a log evidence only if `sample` fitted it, its priors are proper, and its one "
            "likelihood is build_model's for choices drawn at random, with no softened floor; nor may it have over "
            "20 million latent values times draws"
        )
    if not record.of_choices:
        raise InputError("the marginal likelihood is that of the choices, and this fit is to probabilities")
    plain = choices_in(posterior.epochs, log, learner)
    sampled = posterior.softened(plain) if record.soft_floor else plain
    white = _White(posterior, Problem(log, learner, posterior.epochs, sampled), coordinates)
    with one_blas_thread(), np.errstate(all="ignore"):
        rng = np.random.default_rng(posterior.bridge_seed)
        if len(white.group):
            value, error = log_integral(white.log_density, white.draws(), white.leading, white.group, rng)
        else:
            value, error = white.log_likelihood(posterior.only(np.arange(1)), sampled).sum(), 0.0
        if posterior.told_by_rewards:
            of_known, its_error = log_evidence_of_known(posterior, rng)
            value, error = value - of_known, np.hypot(error, its_error)
        if sampled is not plain:
            # The draws are of a softened floor. Weighing them leads back to the real one.
            ratio = white.log_likelihood(posterior, plain) - white.log_likelihood(posterior, sampled)
            mean = logsumexp(ratio, axis=0) - np.log(len(ratio))
            value += mean.sum()
            error = np.sqrt(error**2 + np.exp(ratio - mean).var(axis=0).sum() / len(ratio))
    return LogEvidence.of(value + rescaling(white.problem, plain), float(error))


def rescaling(problem: Problem, plain: Evidence) -> float:
    """From the chance of each epoch's counts to that of the log as written, which no choice of epochs alters.

    Rounded shares have no such chance, and are measured against a perfect fit.
    """
    if plain.plain:
        return orders_as_written(problem) - log_orders(plain.updates.counts if plain.updates else plain.observed).sum()
    perfect = plain.likelihood.by_row(plain.observed, np.log(plain.shares + 1e-300)).sum()
    if plain.kind != "capped":
        return -perfect
    # The multinomial's own peak, lowered as a normal density is by a greater spread.
    lowering = np.log(plain.slope).sum() - np.log(plain.counts.sum(axis=1) / plain.observed.sum(axis=1)).sum()
    return orders_as_written(problem) + xlogy(plain.observed, plain.shares).sum() + lowering / 2 - perfect


def orders_as_written(problem: Problem) -> float:
    """The log of how many sequences of free choices the log could stand for: one, unless it is of counts."""
    layout, counted = problem.log.layout, problem.log.counts is not None
    return log_orders(layout.step_counts(layout.free_weights(problem.learner.warming))).sum() if counted else 0.0


@dataclass(frozen=True)
class _White:
    """The posterior in the sampler's coordinates. A point is the Unknowns' standard normals, then the position.

    With every reward known, the position has nothing to do with the choices, and is left out.
    """

    posterior: Posterior
    problem: Problem
    found: Coordinates | None

    @cached_property
    def coordinates(self) -> Coordinates:
        return self.found or Coordinates(self.problem, {})

    @cached_property
    def _sizes(self) -> list[int]:
        return [int(np.prod(shape)) for shape in self.posterior.hierarchy.shapes.values()]

    @cached_property
    def _group_of_episode(self) -> np.ndarray:
        """An Unknown ties the episodes together."""
        return np.arange(self.posterior.log.n_episodes) * (not self._sizes)

    @cached_property
    def group(self) -> np.ndarray:
        episodes = self.posterior.epochs.episode[: 0 if self.posterior.all_known else None]
        return np.append(np.zeros(sum(self._sizes), int), self._group_of_episode[episodes])

    @property
    def leading(self) -> int:
        """The Unknowns that all subjects share, and a lone episode's true means."""
        log = self.posterior.log
        return sum(self._sizes[:2]) + log.n_arms * (log.n_episodes == 1 and not self.posterior.all_known)

    def draws(self) -> np.ndarray:
        posterior = self.posterior
        columns = [
            posterior.variables[name].to_numpy().reshape(*posterior.shape, -1) for name in posterior.hierarchy.shapes
        ]
        if not posterior.all_known:
            positions = np.empty((posterior.n_draws, posterior.n_slots))
            for i, stored in enumerate(posterior.latent.reshape(positions.shape)):
                if i == 0 or self._sizes:
                    hidden, delta = self._at(posterior, i)
                positions[i] = self.coordinates.frame.locate(hidden.prior.colour(hidden.standard(stored)), delta)
            columns.append(positions.reshape(*posterior.shape, -1))
        return np.concatenate(columns, axis=-1)

    def _at(self, posterior: Posterior, draw: int) -> tuple[Hidden, Any]:
        parameters = posterior.parameters_in(draw)
        return self.posterior.under(parameters), self.coordinates.delta(parameters)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """(point, group), with a standard normal's density taken as exp(−z²/2)."""
        shapes, size = self.posterior.hierarchy.shapes, (1, len(points))
        *pieces, positions = np.hsplit(points, np.cumsum(self._sizes, dtype=int))
        normals = {name: piece.reshape(*size, *shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}
        variables = unknown_variables(self.posterior, normals, size)
        at = replace(self.posterior, latent=np.zeros((*size, self.posterior.n_slots)), variables=variables)
        standard, jacobian = points.copy(), np.zeros(len(points))
        for i, position in enumerate(positions if positions.size else ()):
            if i == 0 or normals:
                hidden, delta = self._at(at, i)
            jacobian[i] = self.coordinates.frame.log_jacobian(position, delta) - hidden.prior.log_determinant()
            standard[i, -len(position) :] = hidden.prior.standardise(self.coordinates.frame.place(position, delta))
            at.latent[0, i] = hidden.stored(standard[i, -len(position) :])
        found = self.log_likelihood(at, self.problem.evidence)
        found -= [np.bincount(self.group, row**2) / 2 for row in standard]
        # With several groups it is a constant, and only the groups' sum matters.
        found[:, 0] += jacobian
        for draws in at.chunks(0, len(points) * bool(at.told_by_rewards), self._at_once):
            found[draws, 0] += self.posterior.under(at.parameters_in(draws), by_draw=True).log_known().sum(axis=-1)
        return found

    @property
    def _at_once(self) -> int:
        rows = self.problem.evidence.updates.counts if self.problem.evidence.updates else self.problem.evidence.observed
        return max(1, _VALUES_AT_ONCE // (rows.size * self.posterior.log.n_arms))

    def log_likelihood(self, at: Posterior, evidence: Evidence) -> np.ndarray:
        """(draw, group)."""
        parts, epochs, updates = at.learner.parts, at.epochs, evidence.updates
        group = self._group_of_episode[epochs.epoch_episode[updates.epoch if updates else slice(None)]]
        total = np.zeros((self._group_of_episode[-1] + 1, at.n_draws))
        accuracy, rows = Accuracy(evidence.counts[:, None] != 0), updates.counts if updates else evidence.observed
        for draws in at.chunks(0, at.n_draws, self._at_once):
            values, pulls, sums = next(at.in_epochs(np.arange(len(epochs.slot_of)), draws, whole=True))
            log_p = parts.policy_log_probabilities(values, pulls, sums, accuracy)
            log_q = parts.after_policy(values, log_p)[updates.epoch if updates else slice(None)].swapaxes(0, 1)
            likelihood = updates.likelihood(parts, values, log_p) if updates else evidence.likelihood
            np.add.at(total[:, draws], group, likelihood.by_row(rows, log_q).T)
        return total.T
