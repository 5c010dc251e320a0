"""Logs that a learner could not have made, whatever its rewards were."""

from dataclasses import replace

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.data import MISSED
from bayes_ilite.logs.labels import step_label


class RuledOutError(InputError):
    """The learner could not have made this log."""


def without_opening(log: ActionLog, warmup: int, delay: int) -> ActionLog:
    """For a learner without a prior: the log with the batches before every arm has a reward marked as forced.

    The arms may come in any order, but none may jump the queue.
    """
    layout, rows = log.layout, np.arange(len(log.actions))
    pulled = (log.actions != MISSED) & (True if log.counts is None else log.counts > 0)
    batch = layout.batch_of(rows)
    episode = layout.episode_of(batch)
    first = np.repeat(log.episode_starts[1:, None], log.n_arms, axis=1)
    np.minimum.at(first, (episode[pulled], log.actions[pulled]), batch[pulled])
    all_tried = first.max(axis=1)[episode]
    jumps = layout.free_rows(warmup) & (batch < all_tried) & (batch > first[episode, log.actions] + delay)
    if jumps.any():
        row = int(jumps.argmax())
        raise RuledOutError(
            f"{_place(log, row)} returns to arm {log.arms[log.actions[row]]} while arm "
            f"{log.arms[first[episode[row]].argmax()]} is untried, which a learner without a prior never does; "
            "give it a prior, or cover the start with warmup"
        )
    return replace(log, forced=log.forced | (pulled & (batch <= all_tried + delay)))


def require_one_arm_a_batch(log: ActionLog, warmup: int, delay: int) -> None:
    """For a hard maximum of Gaussian beliefs, where only arms without a reward can tie."""
    if log.n_batches == len(log.actions):
        return
    chosen = log.layout.sum_rows(log.batch_starts, log.layout.free_weights(warmup)) > 0
    mixed = (chosen & (log.layout.known_before(np.arange(log.n_batches), delay) > 0)).sum(axis=1) > 1
    if mixed.any():
        raise RuledOutError(
            f"the choices between two updates go to several arms at {_place(log, log.batch_starts[mixed.argmax()])}, "
            "which a hard maximum's never do; give it a lapse or a floor"
        )


def _place(log: ActionLog, row: int) -> str:
    batch = log.layout.batch_of(np.array([row]))
    keys = log.episodes.iloc[log.layout.episode_of(batch)[0]].items()
    step = step_label(log.layout.step_labels[row if log.counts is None else batch[0]])
    return f"{log.step_name} {step}" + "".join(f" of {name} {label}" for name, label in keys)
