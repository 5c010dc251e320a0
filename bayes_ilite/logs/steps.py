"""Choosing a log's steps, and laying out results with a row for each step and arm."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.labels import step_label
from bayes_ilite.logs.reading import dates


def step_table(log: ActionLog, steps: np.ndarray, references: np.ndarray | None, **values: Any) -> pd.DataFrame:
    """Keys (subject, episode, round or batch, arm, reference), then `values`, each a (step, arm) array.

    Where the arms on offer vary, a last column marks them.
    """
    if log.offered is not None:
        values.setdefault("offered", log.offered[steps])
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
    first, last = (0, None) if episode is None else log.layout.step_starts[episode : episode + 2]
    known = pd.Index(log.layout.step_labels[first:last], copy=False)
    steps, wanted = _find(labels, known, log.step_name, log.date_form)
    return steps if episode is None else first + steps[known[steps].get_indexer(wanted)]


def batch_steps(log: ActionLog, labels: Any) -> np.ndarray:
    """The first step of each batch, or of those with these labels."""
    known = pd.Index(log.batch_labels)
    batches = np.arange(log.n_batches) if labels is None else _find(labels, known, "batch", log.date_form)[0]
    return log.layout.step_of(log.batch_starts[batches])


def named_by_batch(table: pd.DataFrame, log: ActionLog, steps: np.ndarray) -> pd.DataFrame:
    """A `step_table` with batches in place of rounds."""
    labels = pd.Index(log.batch_labels)[log.layout.batch_of_steps(steps)].repeat(log.n_arms)
    return table.rename(columns={"round": "batch"}).assign(batch=labels)


def _find(labels: Any, known: pd.Index, name: str, date_form: str | None) -> tuple[np.ndarray, pd.Index]:
    """Their sorted positions, and the labels in the log's form."""
    labels = list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    if not labels:
        raise InputError(f"no {name} was asked for")
    dated = isinstance(known, pd.DatetimeIndex)
    wanted = pd.DatetimeIndex([dates.asked_for(x, known, date_form) for x in labels]) if dated else pd.Index(labels)
    steps = np.flatnonzero(known.isin(wanted))
    absent = np.flatnonzero(~wanted.isin(known[steps]))
    if len(absent):
        span = f"they run from {step_label(known[0])} to {step_label(known[-1])}"
        raise InputError(f"the log has no {name} {step_label(labels[absent[0]])}: {span}")
    return steps, wanted
