"""The marginal likelihood of the free choices, from a posterior's draws."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, xlogy

from bayes_ilite.errors import InputError
from bayes_ilite.learner.parts import Accuracy
from bayes_ilite.model.evidence import Evidence
from bayes_ilite.model.gathering import choices_in
from bayes_ilite.model.paths import add_up, take_apart
from bayes_ilite.model.precondition import Coordinates, one_blas_thread
from bayes_ilite.model.problem import Problem
from bayes_ilite.model.updates import log_orders
from bayes_ilite.results.bridge_sampling import log_integral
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
    white = _White(posterior, coordinates or Coordinates(Problem(log, learner, posterior.epochs, sampled), {}))
    with one_blas_thread(), np.errstate(all="ignore"):
        rng = np.random.default_rng(posterior.bridge_seed)
        value, error = log_integral(white.log_density, white.draws(), white.leading, white.group, rng)
        if sampled is not plain:
            # The draws are of a softened floor. Weighing them leads back to the real one.
            ratio = white.log_likelihood(posterior, plain) - white.log_likelihood(posterior, sampled)
            mean = logsumexp(ratio, axis=0) - np.log(len(ratio))
            value += mean.sum()
            error = np.sqrt(error**2 + np.exp(ratio - mean).var(axis=0).sum() / len(ratio))
    return LogEvidence.of(value + rescaling(white.coordinates.problem, plain), float(error))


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
    """The posterior in the sampler's coordinates. A point is the Unknowns' standard normals, then the position."""

    posterior: Posterior
    coordinates: Coordinates

    @cached_property
    def _sizes(self) -> list[int]:
        return [int(np.prod(shape)) for shape in self.posterior.hierarchy.shapes.values()]

    @cached_property
    def _group_of_episode(self) -> np.ndarray:
        """An Unknown ties the episodes together."""
        return np.arange(self.posterior.log.n_episodes) * (not self._sizes)

    @cached_property
    def group(self) -> np.ndarray:
        return np.append(np.zeros(sum(self._sizes), int), self._group_of_episode[self.posterior.epochs.episode])

    @property
    def leading(self) -> int:
        """The Unknowns that all subjects share, and a lone episode's true means."""
        log = self.posterior.log
        return sum(self._sizes[:2]) + log.n_arms * (log.n_episodes == 1)

    def draws(self) -> np.ndarray:
        posterior, frame = self.posterior, self.coordinates.frame
        xs = (take_apart(latent, *posterior.paths)[0] for latent in posterior.latent.reshape(posterior.n_draws, -1))
        positions = [frame.locate(x, self.coordinates.delta(posterior.parameters_in(i))) for i, x in enumerate(xs)]
        normals = (posterior.variables[name].to_numpy() for name in posterior.hierarchy.shapes)
        columns = [*(values.reshape(posterior.n_draws, -1) for values in normals), np.array(positions)]
        return np.hstack(columns).reshape(*posterior.shape, -1)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """(point, group), with a standard normal's density taken as exp(−z²/2)."""
        frame, shapes, size = self.coordinates.frame, self.posterior.hierarchy.shapes, (1, len(points))
        *pieces, positions = np.hsplit(points, np.cumsum(self._sizes, dtype=int))
        normals = {name: piece.reshape(*size, *shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}
        variables = unknown_variables(self.posterior, normals, size)
        at = replace(self.posterior, latent=np.empty((*size, positions.shape[1])), variables=variables)
        standard, jacobian, no_epochs = points.copy(), np.empty(len(points)), at.epochs.slot_of[:0]
        for i, position in enumerate(positions):
            if i == 0 or normals:
                prior, delta = at.slot_prior(at.parameters_in(i)), self.coordinates.delta(at.parameters_in(i))
                jacobian[i:] = frame.log_jacobian(position, delta) - prior.log_determinant()
            x = frame.place(position, delta)
            at.latent[0, i], standard[i, -len(x) :] = add_up(x, no_epochs, *at.paths)[1], prior.standardise(x)
        found = self.log_likelihood(at, self.coordinates.problem.evidence)
        found -= [np.bincount(self.group, row**2) / 2 for row in standard]
        # With several groups it is a constant, and only the groups' sum matters.
        found[:, 0] += jacobian
        return found

    def log_likelihood(self, at: Posterior, evidence: Evidence) -> np.ndarray:
        """(draw, group)."""
        parts, epochs, updates = at.learner.parts, at.epochs, evidence.updates
        group = self._group_of_episode[epochs.epoch_episode[updates.epoch if updates else slice(None)]]
        total = np.zeros((self._group_of_episode[-1] + 1, at.n_draws))
        accuracy, rows = Accuracy(evidence.counts[:, None] != 0), updates.counts if updates else evidence.observed
        for draws in at.chunks(0, at.n_draws, max(1, _VALUES_AT_ONCE // (rows.size * at.log.n_arms))):
            values, pulls = at.given_in(at.parameters_in(draws), by_draw=True)
            latent = at.latent.reshape(at.n_draws, -1)[draws, epochs.slot_of].swapaxes(0, 1).astype(float)
            log_p = parts.policy_log_probabilities(
                values, pulls, parts.beliefs.sums_at(values, pulls, latent), accuracy
            )
            log_q = parts.after_policy(values, log_p)[updates.epoch if updates else slice(None)].swapaxes(0, 1)
            likelihood = updates.likelihood(parts, values, log_p) if updates else evidence.likelihood
            np.add.at(total[:, draws], group, likelihood.by_row(rows, log_q).T)
        return total.T
