"""The marginal likelihood of the free choices: roughly by Laplace's method, and properly from the draws."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln, logsumexp

from bayes_ilite.errors import InputError
from bayes_ilite.learner.hierarchy import LOG_SPREAD_SD
from bayes_ilite.model.bending import log_marginal
from bayes_ilite.model.evidence import Evidence, Likelihood, choices_in, soften_floor
from bayes_ilite.model.laplace import Laplace
from bayes_ilite.model.paths import add_up, take_apart
from bayes_ilite.model.precondition import Coordinates, one_blas_thread
from bayes_ilite.model.problem import Problem
from bayes_ilite.results.bridge_sampling import log_integral
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.variables import unknown_variables


class LogEvidence(float):
    """A float with its Monte Carlo `standard_error`."""

    standard_error: float

    @classmethod
    def of(cls, value: float, standard_error: float) -> "LogEvidence":
        found = cls(value)
        found.standard_error = standard_error
        return found


def rough_log_evidence(coordinates: Coordinates) -> float:
    """By Laplace's method. Where the whitening has a gentler policy, the greater of the two policies' values."""
    problem, anchor, here = coordinates.problem, coordinates.anchor, coordinates.here
    parameters = coordinates.prior.parameters(coordinates.prior.median if anchor is None else anchor.points)
    plain = choices_in(problem.epochs, problem.log, problem.learner)
    both = coordinates.laplace.parts, problem.learner.parts
    policies = (replace(problem.learner.parts, policy=parts.policy) for parts in both)
    with np.errstate(all="ignore"):
        total = max(log_marginal(Laplace(problem, parts, plain), parameters, here).sum() for parts in policies)
    if anchor is not None:
        belief = anchor.belief
        normals = np.concatenate([belief.centre, belief.deviation.ravel(), np.log(anchor.spread) / LOG_SPREAD_SD])
        narrowing = np.linalg.slogdet(belief.shared_covariance)[1] + np.log1p(-belief.data_share).sum()
        total += (narrowing - normals @ normals) / 2
    return float(total + rescaling(problem, plain))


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
    softened = record.soft_floor and "floor" in posterior.known
    sampled = soften_floor(plain, posterior.known["floor"][0]) if softened else plain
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
    log, likelihood = problem.log, plain.likelihood
    if not plain.plain:
        return -likelihood.by_epoch(plain.observed, np.log(plain.shares + 1e-300)).sum()
    orders = likelihood.by_epoch(plain.observed, 0.0).sum()
    if log.counts is None:
        return -orders
    counts = log.layout.step_counts(log.layout.free_weights(problem.learner.warmup))
    return gammaln(counts.sum(axis=1) + 1).sum() - gammaln(counts + 1).sum() - orders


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
        epochs, total = np.arange(len(at.epochs.slot_of)), np.zeros((self._group_of_episode[-1] + 1, at.n_draws))
        for part in at.chunks(0, len(epochs)):
            likelihood = Likelihood(*(x if x is None else x[part] for x in evidence.likelihood))
            log_q = at.epoch_log_probabilities(epochs[part], wanted=evidence.counts[part] != 0).swapaxes(0, 1)
            by_epoch = likelihood.by_epoch(evidence.observed[part], log_q)
            np.add.at(total, self._group_of_episode[at.epochs.epoch_episode[part]], by_epoch.T)
        return total.T
