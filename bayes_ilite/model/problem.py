"""One log, learner and kind of evidence, laid out in epochs and slots."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_ilite import limits
from bayes_ilite.arrays import xp
from bayes_ilite.compiled.data import data
from bayes_ilite.errors import InputError, UnsupportedError
from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.hierarchy import Hierarchy
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.offers import offering
from bayes_ilite.learner.parts import Accuracy, Parts
from bayes_ilite.learner.values import known_values, most_on_offer, stated, unknowns
from bayes_ilite.logs.action_log import ActionLog, require_log
from bayes_ilite.model.epochs import Epochs
from bayes_ilite.model.evidence import Evidence, least_shares, soften_floor
from bayes_ilite.model.gathering import gather_evidence
from bayes_ilite.model.parameters import BY_SUBJECT, SHARED, Parameter, Parameters, Source
from bayes_ilite.model.paths import Paths, make_paths
from bayes_ilite.model.ruling_out import require_one_arm_a_batch, without_opening
from bayes_ilite.simulation.demonstrators import as_learner


class SlotPrior(NamedTuple):
    """The prior of x: standard normals, each episode's true means mixed by `mixing` if any, all times `scale`.

    That is `world_sd` for the true means, and `cell_sd`, which is 1, for the innovations.
    """

    world_sd: Any
    cell_sd: Any
    mixing: Any
    n_world: Any

    @property
    def scale(self) -> Any:
        return xp.concatenate([self.world_sd, self.cell_sd])

    def colour(self, standard: Any) -> Any:
        return self.scale * (standard if self.mixing is None else self._mixed(standard, self.mixing))

    def standardise(self, x: Any) -> Any:
        return x / self.scale if self.mixing is None else self._mixed(x / self.scale, xp.inv(self.mixing))

    def log_determinant(self) -> Any:
        total = xp.log(self.world_sd).sum()
        return total if self.mixing is None else total + self.n_world * xp.log(xp.diagonal(self.mixing)).mean()

    def _mixed(self, x: Any, matrix: Any) -> Any:
        world = x[: self.n_world].reshape((-1, matrix.shape[0])) @ matrix.T
        return xp.concatenate([world.ravel(), x[self.n_world :]])


@dataclass(frozen=True, eq=False)
class Setting:
    """A learner laid over a log's epochs: what the model and its results share."""

    log: ActionLog
    learner: Learner
    epochs: Epochs

    @property
    def n_slots(self) -> int:
        return len(self.epochs.arm)

    @cached_property
    def known(self) -> dict[str, np.ndarray]:
        return known_values(self.learner, self.log.arms, self.log.offered)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(unknowns(self.learner), self.log.arms, self.log.layout.n_subjects)

    @cached_property
    def paths(self) -> Paths:
        return make_paths(self.epochs)

    @cached_property
    def epoch_pulls(self) -> np.ndarray:
        return self.epochs.pulls[self.epochs.slot_of]

    def values(self, parameters: Parameters, episodes: np.ndarray, beside: Any = None) -> dict[str, Any]:
        """The parts' `values`, with a row for each of these episodes; for a graph, if `beside` is in one."""
        known = {name: data(value, beside, (0,) * (len(value) == 1)) for name, value in self.known.items()}
        return known | {name: parameter.at(self.log, episodes) for name, parameter in parameters.items()}

    def given_in(
        self, parameters: Parameters, epochs: Any = slice(None), beside: Any = None, by_draw: bool = False
    ) -> tuple[dict[str, Any], Any]:
        """The parts' `values` and the pulls in these epochs; `by_draw` puts an axis for draws before the arm."""
        rows = (epochs, None) if by_draw else epochs
        offered = self.log.layout.offered_at(self.epochs.first_row)
        values = self.values(parameters, self.epochs.epoch_episode[epochs], beside)
        offered = None if offered is None else data(offered[rows], beside)
        return offering(values, offered), data(self.epoch_pulls[rows], beside)

    def gaps(self, mean: Any) -> Any:
        """From (..., epoch, arm) means, behind each episode's most pulled arm."""
        is_reference = np.eye(self.log.n_arms)[self.log.layout.references(None)[self.epochs.epoch_episode]]
        return (data(is_reference, mean) * mean).sum(axis=-1, keepdims=True) - mean

    @property
    def unknown_sources(self) -> dict[str, Source]:
        level, groups = (BY_SUBJECT, self.hierarchy.subjects) if self.hierarchy.pooled else (SHARED, 1)
        return {name: Source(name, level, (groups, len(slopes))) for name, slopes in self.hierarchy.loadings.items()}

    def unknown_parameters(self, normals: dict[str, Any]) -> dict[str, Parameter]:
        """The Unknowns' values, from the hierarchy's standard normals with any leading axes."""
        values, sources = self.hierarchy.values(normals), self.unknown_sources
        return {name: Parameter(sources[name].level, xp.moveaxis(value, -2, 0)) for name, value in values.items()}

    def softened(self, evidence: Evidence) -> Evidence:
        """As the sampler has it, unless the resolution is 0."""
        if "floor" not in self.known or evidence.unadjusted:
            return evidence
        return soften_floor(evidence, least_shares(self.given_in({})[0], self.log.n_arms))

    def slot_prior(self, parameters: Parameters, beside: Any = None) -> SlotPrior:
        log, world = self.log, self.epochs.n_world
        sd, mixing = self.learner.parts.beliefs.world_prior(self.values(parameters, np.arange(log.n_episodes), beside))
        by_arm, cells = (data(np.ones(shape), beside) for shape in ((log.n_episodes, log.n_arms), self.n_slots - world))
        mixing = mixing if mixing is None or mixing.ndim == 2 else mixing[0]
        return SlotPrior((sd * by_arm).ravel(), cells, mixing, data(world, beside))


@dataclass(frozen=True, eq=False)
class Problem(Setting):
    evidence: Evidence

    @cached_property
    def parts(self) -> Parts:
        """Those that lead to what was observed."""
        return self.learner.parts.up_to_policy if self.evidence.unadjusted else self.learner.parts

    @cached_property
    def by_pulls(self) -> np.ndarray:
        """(episode, rank) arms, from the most pulled down."""
        return np.argsort(-self.log.layout.episode_pulls, axis=1, kind="stable")

    @cached_property
    def accuracy(self) -> Accuracy:
        """An error of 1e-5 in an epoch's log-likelihood is far below anything that the draws could show."""
        counts = self.evidence.counts
        return Accuracy(counts != 0, min(2e-4, float(np.sqrt(1e-5 / counts.sum(axis=1).max()))))


def _require_an_update(log: ActionLog, delay: int) -> None:
    """Until a reward has arrived the beliefs are the prior, and a fit would report that as certain."""
    longest = int(np.diff(log.episode_starts).max())
    if longest > delay + 1:
        return
    unit, whole = "round" if log.batch_labels is None else "batch", "the log" if log.n_episodes == 1 else "each episode"
    if longest > 1:
        cause, remedy = f"with delay={delay}, no reward arrives before the last {unit} of {whole}", "check the delay"
    else:
        cause, remedy = f"{whole} is a single {unit}, chosen before any reward", "print the log to see how it was read"
    raise InputError(f"the log holds no evidence of what the learner came to believe: {cause}; {remedy}")


def pose(
    log: ActionLog, learner: Learner, evidence: str | None, resolution: float | None, probability_draws: int | None
) -> Problem:
    require_log(log)
    learner = as_learner(learner, log)
    learner.parts.require_fittable(most_on_offer(log.n_arms, log.offered))
    is_hard = isinstance(learner.parts.policy, HardMaximum)
    evidence = evidence if evidence is not None else "probabilities" if log.of_weights and not is_hard else "actions"
    learner.parts.beliefs.require_world(stated(learner))
    _require_an_update(log, learner.delay)
    if not learner.parts.beliefs.has_prior:
        log = without_opening(log, learner.warming)
    if is_hard:
        if evidence == "probabilities":
            raise InputError("a hard maximum's probabilities say only which arm led; use evidence='actions'")
        if learner.allocation == "rounded":
            raise UnsupportedError("the fit does not support a hard maximum with allocation='rounded'")
        if learner.rewards == "gaussian" and not learner.parts.plays_every_arm:
            require_one_arm_a_batch(log, learner.warming)
    gathered = gather_evidence(log, learner, evidence, resolution, probability_draws)
    problem = Problem(log, learner, gathered.epochs, gathered)
    if resolution != 0:
        problem = replace(problem, evidence=problem.softened(gathered))
    size = sum(np.prod(shape) for shape in problem.hierarchy.shapes.values())
    if size > limits.UNKNOWNS:
        raise InputError(
            f"{log.layout.n_subjects:,} subjects make {size:,} unknown parameters, past the limit of "
            f"{limits.UNKNOWNS:,}; fix some parameters, or fit fewer subjects at a time"
        )
    return problem
