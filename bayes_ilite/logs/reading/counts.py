"""Counts that are not each batch's own pulls: running totals, percentages, or a total among the arms."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_ilite.logs.data import LogData
from bayes_ilite.logs.labels import step_label
from bayes_ilite.logs.layout import Layout
from bayes_ilite.logs.reading.cells import BLANK
from bayes_ilite.logs.reading.source import GIVE_USERS, Source

_VOUCH = "if they are each batch's own pulls, pass cumulative=False (--no-cumulative)"


def differenced(log: LogData, source: Source) -> LogData:
    """Each batch's own counts and rewards, from running totals."""
    if log.counts is None:
        raise source.error("cumulative=True is for counts, and this log has a row a round")
    batch = Layout(log).batch_of(np.arange(len(log.actions)))
    blank = log.counts == BLANK
    strands = [Layout(log).episode_of(batch), log.actions, log.forced, blank]

    def own(totals: np.ndarray) -> np.ndarray:
        return totals - pd.Series(totals).groupby(strands).shift(fill_value=0).to_numpy()

    counts = own(np.maximum(log.counts, 0))
    if (counts < 0).any() and log.batch_labels is not None:
        row = int(np.argmax(counts < 0))
        raise source.error(
            f"the count of arm {log.arms[log.actions[row]]!r} falls at {step_label(log.batch_labels[batch[row]])}, "
            "which a running total cannot; leave out cumulative=True (--cumulative), or correct the row"
        )
    source.notes.append("the counts are running totals: each batch has what was added")
    return replace(
        log, counts=np.where(blank, BLANK, counts), rewards=None if log.rewards is None else own(log.rewards)
    )


def examine(log: LogData, source: Source, may_be_shares: bool) -> None:
    table = Layout(log).step_counts(np.maximum(np.asarray(log.counts), 0))
    totals = table.sum(axis=1)
    summed = np.flatnonzero((2 * table == totals[:, None]).all(axis=0))
    if source.arms is None and not log.of_weights and len(summed) and np.count_nonzero(table.any(axis=0)) > 2:
        cause = f"{log.arms[summed[0]]!r} is read as an arm, but is the sum of the others in every batch"
        source.doubt("sum", cause, "remove it if it is a total, or list the arms with arms= (--arms)")
    if source.cumulative is not None:
        return
    # Rounded percentages miss 100 by up to a half for each arm.
    if may_be_shares and not log.of_weights and (np.abs(totals - 100) <= log.n_arms // 2).all():
        cause = "the counts of every batch sum to 100, like percentages, which would understate the evidence"
        source.doubt("percentages", cause, f"if they are, {GIVE_USERS}; {_VOUCH}")
    episodes = [part for part in np.split(table, log.episode_starts[1:-1]) if len(part) > 2]
    if episodes and all(map(_only_grows, episodes)):
        cause = "no arm's count ever falls, as in running totals"
        source.doubt("cumulative", cause, f"if they are, pass cumulative=True (--cumulative); {_VOUCH}")


def _only_grows(table: np.ndarray) -> bool:
    """Three or four batches may rise a little by chance."""
    totals = table.sum(axis=1)
    rising = (np.diff(table, axis=0) >= 0).all() and 2 * np.count_nonzero(np.diff(totals)) >= len(table)
    return bool(rising and (len(table) > 4 or totals[-1] >= 1.25 * totals[0]))
