"""Choosing a log's steps, and laying out results with a row for each step and arm."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog


def step_table(log: ActionLog, steps: np.ndarray, references: np.ndarray | None, **values: Any) -> pd.DataFrame:
    """Keys (subject, episode, round or batch, arm, reference), then `values`, each a (step, arm) array."""
    episode = log.layout.episode_of(log.layout.batch_of_steps(steps))
    table = {name: labels.array.take(episode).repeat(log.n_arms) for name, labels in log.episodes.items()}
    table[log.step_name] = log.layout.step_labels[steps].repeat(log.n_arms)
    table["arm"] = log.layout.arm_index.take(np.tile(np.arange(log.n_arms), len(steps)))
    if references is not None:
        table["reference"] = log.layout.arm_index.take(references[episode].repeat(log.n_arms))
    return pd.DataFrame(table | {name: np.ravel(value) for name, value in values.items()}, copy=False)


def all_steps(log: ActionLog) -> np.ndarray:
    return np.arange(log.layout.step_starts[-1])


def step_references(log: ActionLog, steps: np.ndarray, references: np.ndarray) -> np.ndarray:
    return references[log.layout.episode_of(log.layout.batch_of_steps(steps))]


def gaps_from(means: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The reference arm's mean minus each arm's (equation 5), for (step, arm) means."""
    return means[np.arange(len(means)), references][:, None] - means


def spread_out(length: int, most: int) -> np.ndarray:
    """At most `most` positions in range(length): half evenly spaced, half evenly on a log scale."""
    if length <= most:
        return np.arange(length)
    both = np.concatenate([np.geomspace(1, length, most // 2), np.linspace(0, length, most - most // 2 + 1)[1:]])
    return np.unique(both.round().astype(np.int64)) - 1


def find_steps(log: ActionLog, labels: Any, episode: int | None = None) -> np.ndarray:
    """The steps with these round numbers or batch labels: in the order given within one episode, else sorted."""
    wanted = pd.Index(list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels])
    if wanted.empty:
        raise InputError(f"no {log.step_name} was asked for")
    first, last = (0, None) if episode is None else log.layout.step_starts[episode : episode + 2]
    known = pd.Index(log.layout.step_labels[first:last], copy=False)
    if isinstance(known, pd.DatetimeIndex):
        wanted = pd.to_datetime(wanted, errors="coerce")
    steps = np.flatnonzero(known.isin(wanted))
    absent = wanted[~wanted.isin(known[steps])]
    if len(absent):
        raise InputError(f"the log has no {log.step_name} {absent[0]}: they run from {known[0]} to {known[-1]}")
    return steps if episode is None else first + steps[known[steps].get_indexer(wanted)]


def step_label(label: Any) -> str:
    """A round or batch as a reader would write it."""
    return str(label).removesuffix(" 00:00:00")
