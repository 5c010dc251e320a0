"""From a log to its Evidence."""

import math
from dataclasses import replace

import numpy as np

from bayes_ilite.errors import InputError, require_choice
from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.reading.arms import rounding_unit
from bayes_ilite.model.epochs import Epochs
from bayes_ilite.model.evidence import Evidence, capped, drawn, rounding_exposure
from bayes_ilite.model.grain import Grain
from bayes_ilite.model.logged import from_probabilities
from bayes_ilite.model.updates import Updates

# Behind a platform's weights.
_USUAL_DRAWS = 10_000
_HUGE_BATCH = 1_000_000


def gather_evidence(
    log: ActionLog,
    learner: Learner,
    grain: Grain,
    evidence: str,
    resolution: float | None,
    probability_draws: int | None,
) -> Evidence:
    require_choice("evidence", evidence, ("actions", "probabilities"))
    if resolution is not None and not 0 <= resolution <= 1:
        raise InputError(f"resolution must be from 0 (a latent value for every pull count) to 1, not {resolution!r}")
    if evidence == "probabilities":
        return from_probabilities(log, learner, grain, probability_draws)
    if probability_draws is not None:
        raise InputError("probability_draws applies only with evidence='probabilities'")
    free = log.layout.free_rows(learner.warming)
    if not free.any():
        raise InputError(
            "the log has no free choice: every round is forced, missed, in the warm-up, a first try or of a single arm"
        )
    rounded = learner.allocation == "rounded"
    if rounded and log.counts is None and log.n_batches == len(log.actions):
        raise InputError("allocation='rounded' needs batches: give the log a batch column or a batch_size")
    resolution = 0.0 if rounded else grain.default_resolution if resolution is None else float(resolution)
    return choices_in(grain.epochs(log, free, learner.delay, resolution), log, learner)


def choices_in(epochs: Epochs, log: ActionLog, learner: Learner) -> Evidence:
    free = log.layout.free_rows(learner.warming)
    counts = epochs.tally(log, free if log.counts is None else free * log.counts)
    sizes = counts.sum(axis=1, keepdims=True)
    if learner.allocation == "rounded":
        # Batches in which nothing new was known have been added up, and their rounding errors with them.
        starts = log.layout.piece_starts[:-1]
        merged = np.bincount(epochs.holding(starts[np.logical_or.reduceat(free, starts)]))[:, None]
        exposure = rounding_exposure(counts / sizes, merged / sizes, epochs, learner)
        return Evidence(
            "rounded", "the counts, as rounded shares", epochs, counts, exposure, exposure / sizes, 0 * exposure
        )
    if log.of_weights:
        return _as_choices(epochs, counts, log, learner)
    in_batches = isinstance(learner.parts.policy, HardMaximum) and log.has_batches
    updates = Updates.of(log, learner, epochs) if in_batches else None
    if log.counts is not None and not updates and sizes.max() > _HUGE_BATCH:
        return capped(epochs, counts)
    return replace(drawn("actions", "the actions alone", epochs, counts), updates=updates)


def _as_choices(epochs: Epochs, counts: np.ndarray, log: ActionLog, learner: Learner) -> Evidence:
    """Counts that were made from weights are no more precise than those, however much traffic there was."""
    weights = np.asarray(log.probabilities)[log.layout.free_steps(learner.warming)]
    unit = rounding_unit(weights)
    most = min(_USUAL_DRAWS, 1 / unit**2 if unit else math.inf)
    fewer = counts * np.minimum(1, most / counts.sum(axis=1, keepdims=True))
    evidence = drawn("actions", f"the weights, as at most {most:,.0f} choices an update", epochs, fewer)
    is_hard = isinstance(learner.parts.policy, HardMaximum)
    return replace(evidence, updates=Updates.of(log, learner, epochs) if is_hard else None)
