"""Shorter logs cut from a log."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.data import MISSED
from bayes_ilite.logs.given import LEFT_OUT

_BY_ROW = ("actions", "forced", "first_pass", "rounds", "counts", "rewards")


def part_of(log: ActionLog, batches: np.ndarray) -> ActionLog:
    """The log of these sorted batches, which must be a leading stretch of each episode they touch."""
    sizes = np.diff(log.batch_starts)[batches]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    rows = np.repeat(log.batch_starts[batches] - starts[:-1], sizes) + np.arange(starts[-1])
    kept, firsts = np.unique(log.layout.episode_of(batches), return_index=True)

    def take(values: Any, positions: np.ndarray) -> Any:
        return None if values is None else values[positions]

    return replace(
        log,
        **{name: take(getattr(log, name), rows) for name in _BY_ROW},
        batch_starts=starts,
        episode_starts=np.append(firsts, len(batches)),
        batch_labels=take(log.batch_labels, batches),
        episodes=log.episodes.iloc[kept].reset_index(drop=True),
        probabilities=take(log.probabilities, rows if log.counts is None else batches),
        offered=take(log.offered, rows if log.counts is None else batches),
        notes=(),
        doubts=(),
        given=None,
    )


def before(log: ActionLog, batch: int) -> ActionLog:
    """A one-episode log as it stood when `batch` began: that batch is there, with its choices unseen."""
    part = part_of(log, np.arange(batch + 1))
    end = part.batch_starts[-2] + 1
    cut = {name: getattr(part, name) for name in _BY_ROW}
    cut = {name: None if values is None else values[:end].copy() for name, values in cut.items()}
    cut["actions"][-1], cut["forced"][-1] = MISSED, False
    if part.counts is None:
        by_step = {name: getattr(part, name) for name in ("probabilities", "offered")}
        cut |= {name: values[:end] for name, values in by_step.items() if values is not None}
    rows = np.arange(len(log.actions))
    given = log.given and log.given.moved(np.where(rows < end, rows, LEFT_OUT))
    return replace(part, **cut, given=given, batch_starts=np.append(part.batch_starts[:-1], end))
