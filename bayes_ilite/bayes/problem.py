"""One log, learner and kind of evidence, laid out for the compiled density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_ilite.bayes import density
from bayes_ilite.bayes.density import Model, Paths, Work
from bayes_ilite.bayes.epochs import Epochs, innovation_weights
from bayes_ilite.bayes.evidence import Evidence, gather_evidence, soften_floor
from bayes_ilite.bayes.hierarchy import Hierarchy, make_hierarchy, size_of
from bayes_ilite.bayes.latent import world_kind
from bayes_ilite.errors import InputError
from bayes_ilite.learner.beliefs import Beliefs, correlated_update
from bayes_ilite.learner.learner import Learner, require_learner
from bayes_ilite.learner.probabilities import to_blocks
from bayes_ilite.learner.rule import make_scratch
from bayes_ilite.logs.action_log import ActionLog, require_log


@dataclass(frozen=True, eq=False)
class Problem:
    log: ActionLog
    learner: Learner
    evidence: Evidence
    hierarchy: Hierarchy

    @property
    def epochs(self) -> Epochs:
        return self.evidence.epochs

    @property
    def n_slots(self) -> int:
        return len(self.epochs.arm)

    @cached_property
    def beliefs(self) -> Beliefs:
        return Beliefs(self.learner, self.log.arms)

    @cached_property
    def epoch_pulls(self) -> np.ndarray:
        return self.epochs.pulls[self.epochs.slot_of]

    @cached_property
    def epoch_subject(self) -> np.ndarray:
        return self.log.layout.episode_subject[self.epochs.epoch_episode]

    @cached_property
    def model(self) -> Model:
        learner, epochs, evidence, arms = self.learner, self.epochs, self.evidence, self.log.n_arms
        precision, mixing, mixed_sd = np.empty((0, 0)), np.empty((0, 0, 0, 0)), np.empty((0, 0, 0))
        if learner.prior_covariance is not None:
            weights, sd = correlated_update(learner, self.epoch_pulls)
            precision = learner._known_noise * np.linalg.inv(learner.prior_covariance)
            mixing, mixed_sd = to_blocks(np.sqrt(learner._known_noise) * weights, 0), to_blocks(sd, 1)
        return Model(
            rule=learner._rule(arms),
            paths=Paths(arms, epochs.cell_starts, epochs.arm, *innovation_weights(epochs)),
            world=world_kind(learner),
            world_precision=precision,
            prior=np.array([self.beliefs.prior_mean, self.beliefs.prior_successes, self.beliefs.prior_failures]),
            subject=self.log.layout.episode_subject[epochs.episode],
            pulls=epochs.pulls,
            has_unknowns=int(size_of(self.hierarchy) > 0),
            slot_of=to_blocks(epochs.slot_of.astype(np.uint32), 0),
            counts=to_blocks(evidence.counts, 0),
            weights=np.empty((0, 0, 0, 0)) if evidence.plain else to_blocks(evidence.weights, 0),
            mixing=mixing,
            mixed_sd=mixed_sd,
        )

    def make_work(self) -> Work:
        blocks, arms, lanes = self.model.counts.shape
        return Work(
            natural=np.zeros((self.hierarchy.subjects, len(self.hierarchy.median))),
            slots=np.zeros((8, self.n_slots)),
            state=np.zeros(2 * arms),
            block=np.zeros((5, arms, lanes)),
            lanes=np.zeros((6, lanes)),
            memory=np.zeros((blocks, arms + 1, lanes)),
            scratch=make_scratch(self.model.rule, arms, lanes),
        )

    def latent(self, x: np.ndarray) -> np.ndarray:
        values = np.empty(self.n_slots)
        density.add_up(self.model.paths, x, np.empty(self.log.n_arms), values)
        return values


def pose(
    log: ActionLog, learner: Learner, evidence: str, resolution: float | None, probability_draws: int | None
) -> Problem:
    require_log(log)
    require_learner(learner)
    if learner.prior_covariance is not None and learner._link is None:
        raise InputError(
            f"the Bayesian fit does not support the policy {learner.policy!r} with prior_covariance; "
            "use a link such as 'phi', or independent prior variances"
        )
    if learner.policy == "exploration" and log.n_arms == 2:
        raise InputError(
            "exploration sampling with two arms always allocates half and half, since p(1 − p) is the same for "
            "both, so the log says nothing about the beliefs"
        )
    hierarchy = make_hierarchy(log, learner)
    gathered = gather_evidence(log, learner, evidence, resolution, probability_draws)
    if learner.floor and resolution != 0:
        gathered = soften_floor(gathered, learner.floor)
    return Problem(log, learner, gathered, hierarchy)
