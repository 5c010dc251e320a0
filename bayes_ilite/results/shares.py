"""Fitted shares of the choices, and the pulls that they make relevant."""

import numpy as np
import pandas as pd

from bayes_ilite.logs.steps import step_table
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.tables import describe_draws

_STRETCHES = 20


def shares(posterior: Posterior, episode: int, prob: float) -> pd.DataFrame:
    """Each stretch is named by its last step with a free choice.

    `lower` and `upper` allow for the choices' own randomness.
    """
    log, epochs = posterior.log, posterior.epochs
    inside = np.flatnonzero(epochs.epoch_episode == episode)
    marks = np.append(epochs.first_row[inside], log.batch_starts[log.episode_starts[episode + 1]])
    counts = epochs.tally(log, log.layout.free_weights(posterior.learner.warming))[inside]
    if not len(inside):
        return pd.DataFrame(columns=[log.step_name, "arm", "choices", "observed", "fitted", "lower", "upper"])
    sizes, thinned = counts.sum(axis=1), slice(None, None, max(1, posterior.n_draws // 400))
    q = np.exp(posterior.epoch_log_probabilities(inside, thinned))
    q /= q.sum(axis=-1, keepdims=True)
    replicated = np.random.default_rng(0).multinomial(sizes[:, None], q)
    firsts = np.unique(marks[:-1], return_index=True)[1]
    firsts = firsts[:: -(-len(firsts) // (_STRETCHES if log.counts is None else 3 * _STRETCHES))]
    totals = np.add.reduceat(sizes, firsts)[:, None]
    interval = describe_draws(np.add.reduceat(replicated, firsts) / totals[:, None], prob)
    free = np.flatnonzero(log.layout.free_rows(posterior.learner.warming))
    last_rows = free[np.searchsorted(free, np.append(marks[firsts[1:]], marks[-1])) - 1]
    values = {
        "choices": np.repeat(totals, log.n_arms, axis=1),
        "observed": np.add.reduceat(counts, firsts) / totals,
        "fitted": np.add.reduceat(sizes[:, None] * q.mean(axis=1), firsts) / totals,
        "lower": interval["lower"],
        "upper": interval["upper"],
    }
    if (offered := log.layout.offered_at(marks[:-1])) is not None:
        values["offered"] = np.logical_or.reduceat(offered, firsts)
    return step_table(log, log.layout.step_of(last_rows), None, **values)


def relevant_rows(posterior: Posterior, episode: int, reference: int, threshold: float = 0.2) -> np.ndarray:
    """The episode's free pulls of another arm than the reference, with both fitted probabilities at the threshold."""
    log, epochs = posterior.log, posterior.epochs
    inside = np.flatnonzero(epochs.epoch_episode == episode)
    first, last = log.batch_starts[log.episode_starts[episode : episode + 2]]
    rows = first + np.flatnonzero(
        (log.layout.free_rows(posterior.learner.warming) & (log.actions != reference))[first:last]
    )
    if not len(inside) or not posterior.predicts:
        return rows[:0]
    q = np.exp(posterior.epoch_log_probabilities(inside, slice(None, None, max(1, posterior.n_draws // 50)))).mean(
        axis=1
    )
    epoch = epochs.of_choices(log, rows) - inside[0]
    return rows[np.minimum(q[epoch, log.actions[rows]], q[epoch, reference]) >= threshold]
