"""Statistics of the choices, and of choices drawn afresh from the history that the learner really had.

This is the predictive check where rewards are known. Rerunning the learner would take a model of the world, and a
task's schedule of rewards, with its reversals, is seldom like one. Each statistic scores a choice by what came before.
"""

import numpy as np

from bayes_ilite.logs.data import MISSED
from bayes_ilite.results.posterior import Posterior

# A larger batch would show the model's own approximations, so its shares count as this many choices.
_MOST_CHOICES = 100


def redrawn(
    posterior: Posterior, sample: dict[int, np.ndarray], draws: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """As `replayed`: by statistic, the log's value, and then one for each of these draws."""
    log, layout, epochs = posterior.log, posterior.log.layout, posterior.epochs
    some = np.flatnonzero(np.isin(layout.batch_of(epochs.first_row), np.concatenate([*sample.values()])))
    counts = epochs.tally(log, layout.free_weights(posterior.learner.warming))[some]
    some, counts = some[counts.any(axis=1)], counts[counts.any(axis=1)]
    if len(some) < 2:
        return {}
    sizes = np.minimum(counts.sum(axis=1), _MOST_CHOICES)
    thinned = slice(None, None, max(1, posterior.n_draws // len(draws)))
    q = np.exp(posterior.epoch_log_probabilities(some, thinned))
    q /= q.sum(axis=-1, keepdims=True)
    seen = counts * (sizes / counts.sum(axis=1))[:, None]
    choices = np.concatenate([seen[:, None], rng.multinomial(sizes[:, None], q[:, draws % q.shape[1]])], axis=1)
    scores = _scores(posterior, epochs.first_row[some], q.mean(axis=1))
    return {name: np.einsum("eda,ea->d", choices, score) / sizes.sum() for name, score in scores.items()}


def _scores(posterior: Posterior, rows: np.ndarray, forecast: np.ndarray) -> dict[str, np.ndarray]:
    """By statistic, what an (epoch, arm) choice adds to it."""
    log, layout, arms = posterior.log, posterior.log.layout, np.arange(posterior.log.n_arms)
    batches = layout.batch_of(rows)
    is_late = 2 * layout.played(batches) >= np.diff(log.episode_starts)[layout.episode_of(batches)]
    found = {
        "late exploration": 2.0 * is_late[:, None] * (arms != forecast.argmax(axis=1)[:, None]),
        "surprise": -np.log(np.maximum(forecast, 1e-12)),
    }
    if log.has_batches or log.counts is not None or log.rewards is None:
        return found
    previous = layout.previous_arms[rows]
    stays, last = arms == previous[:, None], log.rewards[rows - 1]
    follows = (previous != MISSED) & (log.actions[rows - 1] == previous) & np.isfinite(last)
    found["switch rate"] = 1.0 * (previous != MISSED)[:, None] * ~stays
    if follows.any():
        found["response to the last reward"] = (
            np.where(follows, np.sign(last - last[follows].mean()), 0)[:, None] * stays
        )
    return found
