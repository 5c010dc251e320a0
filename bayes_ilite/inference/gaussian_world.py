"""The true means, and the Unknowns of their law, once exact probabilities have fixed the learner's gaps.

The log-likelihood of an episode's true means θ is then θᵀh − ½ θᵀPθ. Their prior is N(c, S), so both their posterior
and the marginal likelihood of c and S are in closed form.
"""

from dataclasses import dataclass

import numpy as np

from bayes_ilite.learner.values import OF_THE_WORLD
from bayes_ilite.model.laplace import inverse_world_root
from bayes_ilite.model.parameters import Parameters
from bayes_ilite.model.problem import Problem
from bayes_ilite.model.whitening import Root

Normals = dict[str, np.ndarray]

_SWEEPS = 100
# Of Metropolis's steps, in the prior's standard deviations. Many episodes need the shortest.
_LOG_STEPS = (np.log(0.02), np.log(3))


@dataclass(frozen=True)
class GaussianWorld:
    """`precision` is P and `pull` h, by episode. They are on the latent values' scale, measured from `origin`."""

    problem: Problem
    origin: np.ndarray
    precision: np.ndarray
    pull: np.ndarray

    @classmethod
    def told_by(cls, problem: Problem, parameters: Parameters, mode: np.ndarray, root: Root) -> "GaussianWorld":
        """From the posterior of x at these parameters, whose prior is divided out."""
        log, hidden = problem.log, problem.under(parameters)
        posterior, unroot = np.linalg.inv(root.world @ root.world.swapaxes(1, 2)), inverse_world_root(hidden)
        origin = problem.learner.parts.beliefs.origin(problem.values(parameters, np.arange(log.n_episodes)))
        pull = posterior @ mode[: problem.epochs.n_world].reshape(log.n_episodes, -1, 1)
        return cls(problem, np.atleast_2d(origin), posterior - unroot.swapaxes(1, 2) @ unroot, pull)

    def draw_normals(self, start: Normals, draws: int, rng: np.random.Generator) -> Normals:
        """The hierarchy's, each draw from a Metropolis chain of its own. Only those of the world move from `start`."""
        hierarchy, log = self.problem.hierarchy, self.problem.log
        labels = {"unknown": hierarchy.components} | dict.fromkeys(list(hierarchy.shapes)[1:], hierarchy.columns)
        moving = {name: np.isin(labels[name], OF_THE_WORLD) for name in start}
        normals = {name: np.repeat(values[None], draws, axis=0) for name, values in start.items()}
        if not any(marks.any() for marks in moving.values()):
            return normals
        of_subject = np.eye(hierarchy.subjects)[log.layout.episode_subject]
        density = self._given(normals)[-1] @ of_subject
        for name in [*normals] * _SWEEPS:
            now = normals[name]
            step = np.exp(rng.uniform(*_LOG_STEPS, (*now.shape[:-1], 1)))
            tried = now + step * moving[name] * rng.standard_normal(now.shape)
            there = self._given(normals | {name: tried})[-1] @ of_subject
            # Each subject's deviations are judged on its own episodes.
            rise = there - density if now.ndim == 3 else (there - density).sum(axis=1)
            accepted = np.log(rng.random(rise.shape)) < rise + (now**2 - tried**2).sum(axis=-1) / 2
            normals[name] = np.where(accepted[..., None], tried, now)
            density = np.where(accepted.reshape(draws, -1), there, density)
        return normals

    def draw_means(self, normals: Normals, draws: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """(draw, episode, arm) true means, and the centres of their priors."""
        centre, prior_root, unroot, white, _ = self._given(normals)
        shape = (draws, self.problem.log.n_episodes, self.problem.log.n_arms, 1)
        means = centre + prior_root @ np.linalg.solve(unroot.swapaxes(-1, -2), white + rng.standard_normal(shape))
        return means[..., 0], np.broadcast_to(centre, shape)[..., 0]

    def _given(self, normals: Normals) -> tuple[np.ndarray, ...]:
        """By draw and episode: c; a root R of S; a root L of I + RᵀPR; L⁻¹Rᵀ(h − Pc); and the log evidence."""
        problem, log, beliefs = self.problem, self.problem.log, self.problem.learner.parts.beliefs
        subject = log.layout.episode_subject
        values = problem.known | {name: x[:, subject, 0] for name, x in problem.hierarchy.values(normals).items()}
        sd, mixing = beliefs.world_prior(values)
        ones = np.ones((log.n_episodes, log.n_arms))
        centre = ((beliefs.origin(values) - self.origin) / beliefs.noise_sd(values) * ones)[..., None]
        prior_root = (sd * ones)[..., None] * (np.eye(log.n_arms) if mixing is None else mixing)
        across = prior_root.swapaxes(-1, -2)
        unroot = np.linalg.cholesky(np.eye(log.n_arms) + across @ self.precision @ prior_root)
        white = np.linalg.solve(unroot, across @ (self.pull - self.precision @ centre))
        terms = white**2 / 2 + centre * (self.pull - self.precision @ centre / 2)
        return centre, prior_root, unroot, white, (terms[..., 0] - np.log(np.diagonal(unroot, 0, -2, -1))).sum(axis=-1)
