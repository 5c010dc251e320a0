"""What a learner made of each choice, as columns beside the table that the log was read from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_ilite import limits
from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.data import MISSED

NAMES = ("gap", "advantage", "sd", "probability", "belief", "prediction_error")


class Held(NamedTuple):
    """The learner's (row, draw, arm) means, σ and action probabilities; NaN for those that it lacks."""

    means: np.ndarray
    sd: np.ndarray
    shares: np.ndarray


def of_chosen(
    log: ActionLog, rows: np.ndarray, held: Held, references: Any, rewards: np.ndarray | None
) -> dict[str, np.ndarray]:
    """(row, draw) values by name. Without the log's `rewards`, the level of the beliefs is not known."""
    place, arm, offered = np.arange(len(rows)), log.actions[rows], log.layout.offered_at(rows)
    pulls = np.where(arm == MISSED, 0, 1 if log.counts is None else log.counts[rows])
    belief, sd, share = (np.where(arm[:, None] == MISSED, np.nan, values[place, :, arm]) for values in held)
    rivals = (np.arange(log.n_arms) != arm[:, None]) & (True if offered is None else offered)
    best_rival = np.fmax.reduce(np.where(rivals[:, None], held.means, np.nan), axis=-1)
    reward = np.nan if rewards is None else (rewards[rows] / np.where(pulls > 0, pulls, np.nan))[:, None]
    level = belief + (np.nan if rewards is None else 0)
    values = held.means[place, :, references] - belief, belief - best_rival, sd, share, level, reward - belief
    return dict(zip(NAMES, values, strict=True))


def require_rows(log: ActionLog) -> None:
    if log.given is not None and log.given.wide:
        raise InputError("each row of this table holds every arm, so none has a chosen arm; use gaps()")
    if len(log.actions) > limits.KEPT_ROWS:
        raise InputError(f"regressors are for logs of up to {limits.KEPT_ROWS:,} rows; use gaps()")


def beside_input(log: ActionLog, references: np.ndarray, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """`columns` are by row of the log. Where the input has one of their names, ours starts with `learner_`."""
    rows = np.arange(len(log.actions))
    reference = log.layout.arm_index[references[log.layout.episode_of_rows(rows)]]
    table, rows = (log.to_frame(), rows) if log.given is None else (log.given.table, log.given.rows)
    ours = pd.DataFrame({"reference": reference, **columns}).reindex(rows).set_axis(table.index)
    while taken := [name for name in ours if name in table.columns]:
        ours = ours.rename(columns={name: f"learner_{name}" for name in ours if name.startswith(tuple(taken))})
    return pd.concat([table, ours], axis=1)
