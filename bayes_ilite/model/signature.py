"""Checksums of what a model was built for. They travel with its draws, so that those cannot be read as another's."""

import zlib
from typing import Any

import numpy as np

from bayes_ilite.learner.catalogue import SCHEDULE
from bayes_ilite.learner.parts import Accuracy, Situation
from bayes_ilite.learner.values import unknowns, variables
from bayes_ilite.model.problem import Problem

NAME, DIM = "built_for", "checksum"
# The last is 1 if the likelihood is the package's own.
ENTRIES = ["log", "learner", "evidence", "likelihood"]


def _checksum(*parts: Any) -> int:
    total = 0
    for part in parts:
        total = zlib.crc32(
            np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else repr(part).encode(), total
        )
    return total


def signature(problem: Problem) -> dict[str, int]:
    log, learner, epochs = problem.log, problem.learner, problem.epochs
    # A policy is known by what it does, since a user's functions may share a name.
    mean, sd = np.random.default_rng(0).uniform(0.3, 0.7, (2, 1, log.n_arms))
    policy = learner.parts.policy
    behaviour = policy.log_probabilities(*policy.sees(mean, sd, Situation({}, 1 / sd, sd, None)), Accuracy(sd > 0))
    numbers = {name: values.tolist() for name, values in problem.known.items()}
    schedule = [getattr(learner, field.name) for field in SCHEDULE]
    counts = log.layout.episode_pulls if log.counts is None else log.counts
    known = log.rewards if epochs.with_rewards else None
    shape = log.n_batches, log.layout.episode_subject
    return {
        "log": _checksum(log.actions.astype(np.int32, copy=False), counts, log.forced, log.offered, *shape),
        "learner": _checksum(
            behaviour.round(3).tolist(), numbers, unknowns(learner), list(variables(learner)), schedule
        ),
        "evidence": _checksum(problem.evidence.description, epochs.first_row, epochs.low, epochs.by_entry, known),
    }
