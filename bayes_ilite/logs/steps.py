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
    labels = list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    if not labels:
        raise InputError(f"no {log.step_name} was asked for")
    first, last = (0, None) if episode is None else log.layout.step_starts[episode : episode + 2]
    known = pd.Index(log.layout.step_labels[first:last], copy=False)
    dated = isinstance(known, pd.DatetimeIndex)
    wanted = (
        pd.DatetimeIndex([_as_date(label, known, log.date_form) for label in labels]) if dated else pd.Index(labels)
    )
    steps = np.flatnonzero(known.isin(wanted))
    absent = np.flatnonzero(~wanted.isin(known[steps]))
    if len(absent):
        span = f"they run from {step_label(known[0])} to {step_label(known[-1])}"
        raise InputError(f"the log has no {log.step_name} {step_label(labels[absent[0]])}: {span}")
    return steps if episode is None else first + steps[known[steps].get_indexer(wanted)]


def _as_date(label: Any, known: pd.DatetimeIndex, form: str | None) -> Any:
    """By the local clock, and with its fields in the log's order where that matters."""
    found = dates.full_dates(pd.Series([label])) if isinstance(label, str) else None
    if found is None:
        return pd.to_datetime(label, errors="coerce").tz_localize(None)
    as_in_log = {own: date for own, date in found.local.items() if own.lower() == str(form).lower()}
    readings = {date[0] for date in (as_in_log or found.local).values()}
    present = [date for date in readings if date in known]
    if len(present) > 1:
        raise InputError(
            f"{label!r} could be {' or '.join(map(step_label, sorted(present)))}; write it as one of those"
        )
    return min(present or readings)
