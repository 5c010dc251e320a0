"""Logs that a learner could not have made, whatever its rewards were."""

from dataclasses import replace

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.data import MISSED
from bayes_ilite.logs.warmup import Warmup


class RuledOutError(InputError):
    """The learner could not have made this log."""


def without_opening(log: ActionLog, warmup: Warmup) -> ActionLog:
    """For a learner without a prior: the log, with the rows marked as forced in which an arm on offer lacks a reward.

    The arms may come in any order, but none may jump the queue.
    """
    layout, rows, delay = log.layout, np.arange(len(log.actions)), warmup.delay
    pulled = (log.actions != MISSED) & (True if log.counts is None else log.counts > 0)
    batch = layout.batch_of(rows)
    episode = layout.episode_of(batch)
    first = np.repeat(log.episode_starts[1:, None], log.n_arms, axis=1)
    np.minimum.at(first, (episode[pulled], log.actions[pulled]), batch[pulled])
    offered = layout.offered_at(rows)
    all_tried = first.max(axis=1)[episode] if offered is None else np.where(offered, first[episode], -1 - delay).max(1)
    jumps = layout.free_rows(warmup) & (batch < all_tried) & (batch > first[episode, log.actions] + delay)
    if jumps.any():
        row = int(jumps.argmax())
        untried = log.arms[int(np.argmax(first[episode[row]] * (1 if offered is None else offered[row])))]
        raise RuledOutError(
            f"{layout.name_row(row)} returns to arm {log.arms[log.actions[row]]} while arm {untried} is untried, "
            "which a learner without a prior never does; give it a prior, cover the start with warmup, or say with "
            "offered= that the arm joined later"
        )
    first_pass = ~log.forced & pulled & (batch <= all_tried + delay)
    return replace(log, forced=log.forced | first_pass, first_pass=first_pass) if first_pass.any() else log


def require_one_arm_a_batch(log: ActionLog, warmup: Warmup) -> None:
    """For a hard maximum of Gaussian beliefs, where only arms without a reward can tie."""
    if log.n_batches == len(log.actions):
        return
    layout, starts = log.layout, log.layout.piece_starts
    chosen = layout.sum_rows(starts, layout.free_weights(warmup)) > 0
    mixed = (chosen & (layout.known_before(layout.batch_of(starts[:-1]), warmup.delay) > 0)).sum(axis=1) > 1
    if mixed.any():
        raise RuledOutError(
            f"the choices between two updates go to several arms at {layout.name_row(starts[mixed.argmax()])}, "
            "which a hard maximum's never do; give it a lapse or a floor"
        )
