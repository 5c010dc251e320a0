"""Relevant rounds (Definition 3.1 and equation 14)."""

import numpy as np

from bayes_ilite.logs.action_log import ActionLog


def relevant_pulls(
    log: ActionLog, probabilities: np.ndarray, references: np.ndarray, threshold: float, warmup: int = 0
) -> np.ndarray:
    """(step, arm) numbers of free pulls of an arm other than the reference, with both at probability ≥ threshold."""
    rows = np.flatnonzero(log._free_rows(warmup))
    batches = log._batch_of(rows)
    steps, arms = rows if log.counts is None else batches, log.actions[rows]
    reference = references[log._episode_of(batches)]
    kept = (
        (arms != reference) & (probabilities[steps, arms] >= threshold) & (probabilities[steps, reference] >= threshold)
    )
    pulls = np.zeros(probabilities.shape, dtype=np.int8 if log.counts is None else np.int64)
    pulls[steps[kept], arms[kept]] = 1 if log.counts is None else log.counts[rows[kept]]
    return pulls
