"""Batches from timestamps, for a learner that updates at a fixed interval."""

import datetime
import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.data import LogData
from bayes_ilite.logs.layout import Layout
from bayes_ilite.logs.reading import cells, runs
from bayes_ilite.logs.reading.source import Source, option
from bayes_ilite.logs.reading.times import Strands, read_times

# The greatest count since 1970 that each unit can be.
_UNITS = {"s": 1e11, "ms": 1e14, "us": 1e17, "ns": np.inf}


def as_interval(given: Any) -> pd.Timedelta:
    """pandas would take a bare number for nanoseconds, and `M` for minutes."""
    plain = isinstance(given, str) and re.search(r"[a-zA-Z]", given) and not given.strip().endswith("M")
    try:
        with warnings.catch_warnings(action="ignore"):
            found = pd.Timedelta(given) if plain or isinstance(given, datetime.timedelta | np.timedelta64) else None
    except ValueError:
        found = None
    if found is None or not found > pd.Timedelta(0):
        raise InputError(f"update_every must be a length of time, such as '15min', '1h' or '7d'; not {given!r}")
    return found


def moments_of(column: pd.Series, source: Source) -> pd.DatetimeIndex:
    """Each row's time by the local clock; in UTC for a count from 1970."""
    numbers = cells.numbers(column.iloc[:100], source)
    if np.isfinite(numbers).all() and numbers.min() > 1e8:
        values = cells.numbers(column, source)
        if not np.isfinite(values).all():
            raise source.cell_error(column, ~np.isfinite(values), "{} gives the row no place in time; fill it in")
        unit: Any = next(unit for unit, most in _UNITS.items() if values.max() < most)
        return pd.DatetimeIndex(pd.to_datetime(values, unit=unit))
    together = np.zeros(len(column), dtype=np.int8)
    times = read_times(column, Strands(together, together), source)
    if not isinstance(times.labels, pd.DatetimeIndex):
        raise source.error(f"column {column.name!r} holds no full dates; name one that does with {option('time')}")
    return times.labels[times.codes]


def batched_by_time(log: LogData, moments: pd.DatetimeIndex, source: Source) -> LogData:
    """`moments` are by step. Intervals are counted from midnight of the first day."""
    interval, origin, layout = as_interval(source.update_every), moments.min().normalize(), Layout(log)
    number = np.asarray((moments - origin) // interval)
    episode = layout.episode_of(layout.batch_of_steps(np.arange(len(moments))))
    # When summer time ends, the clock goes back by an hour.
    back = np.flatnonzero(
        (np.diff(number) < 0) & (np.diff(episode) == 0) & (-np.diff(moments) > np.timedelta64(1, "h"))
    )
    if len(back):
        where = layout.name_row(int(layout.step_rows[back[0] + 1]))
        raise source.error(f"the time goes back at {where}; to order the rows by it, pass {option('round', None)}")
    firsts = np.flatnonzero(runs.starts(episode, number))
    empty = np.maximum(np.diff(number[firsts]) - 1, 0)[np.diff(episode[firsts]) == 0].sum()
    source.notes.append(f"a batch is an interval of {source.update_every}, counted from {origin.date()} at midnight")
    if empty:
        source.notes.append(f"{empty:,} intervals are empty, and do not count towards a delay or a warm-up")
    batched = replace(
        log,
        batch_starts=np.append(layout.step_rows[firsts], len(log.actions)),
        episode_starts=np.searchsorted(episode[firsts], np.arange(log.n_episodes + 1)),
        batch_labels=pd.DatetimeIndex(origin + number[firsts] * interval),
    )
    return batched if log.counts is None else _added_up(batched, firsts, source)


def _added_up(log: LogData, firsts: np.ndarray, source: Source) -> LogData:
    """A row for each new batch and arm. `firsts` are the first of the old batches in each."""
    by_step = {}
    for name, what in (("offered", "arms on offer"), ("probabilities", "weights")):
        if (values := getattr(log, name)) is not None:
            by_step[name] = values[firsts]
            spread = by_step[name].repeat(np.diff(firsts, append=len(values)), axis=0)
            if not np.array_equal(values, spread, equal_nan=True):
                raise source.error(f"the {what} change within an interval of {source.update_every}; give a shorter one")
    batch = Layout(log).batch_of(np.arange(len(log.actions)))
    group = runs.combined([batch, log.actions + 1, log.forced])
    rows = runs.first_rows(group)
    return replace(
        log,
        actions=log.actions[rows],
        forced=log.forced[rows],
        counts=np.bincount(group, log.counts).astype(np.int64),
        rewards=None if log.rewards is None else np.bincount(group, log.rewards),
        batch_starts=np.searchsorted(batch[rows], np.arange(log.n_batches + 1)),
        given=log.given and log.given.moved(group),
        **by_step,
    )
