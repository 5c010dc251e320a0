"""Relevant rounds (Definition 3.1 and equation 14)."""

import numpy as np

from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.warmup import NO_WARMUP, Warmup


def relevant_pulls(
    log: ActionLog, probabilities: np.ndarray, references: np.ndarray, threshold: float, warmup: Warmup = NO_WARMUP
) -> np.ndarray:
    """(step, arm) numbers of free pulls of an arm other than the reference, with both at probability ≥ threshold."""
    rows = np.flatnonzero(log.layout.free_rows(warmup))
    batches = log.layout.batch_of(rows)
    steps, arms = rows if log.counts is None else batches, log.actions[rows]
    reference = references[log.layout.episode_of(batches)]
    # Equal arms have probability exactly 1/K, which rounding error must not put below a threshold of 1/K.
    least = np.minimum(probabilities[steps, arms], probabilities[steps, reference])
    kept = (arms != reference) & (least >= threshold * (1 - 1e-9))
    pulls = np.zeros(probabilities.shape, dtype=np.int8 if log.counts is None else np.int64)
    pulls[steps[kept], arms[kept]] = 1 if log.counts is None else log.counts[rows[kept]]
    return pulls
