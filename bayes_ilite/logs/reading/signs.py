"""Cross-examining a reading: signs that rows went to the wrong learner, in the wrong order or with the wrong weight."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.logs.data import MISSED, LogData
from bayes_ilite.logs.reading import cells, dates, runs
from bayes_ilite.logs.reading.headers import is_unnamed, likely_role, names_a_weight, tidy, time_unit, words
from bayes_ilite.logs.reading.ordering import Ordering
from bayes_ilite.logs.reading.roles import Roles
from bayes_ilite.logs.reading.source import GIVE_USERS, KEEP_ORDER, Source, option
from bayes_ilite.logs.reading.table import Table, spaced

# What a task tallies as it goes, which may stand still for long or count down.
_TALLIES = {"score", "points", "correct", "total", "cumulative", "regret", "remaining", "left", "horizon"}
# Rows that hold a few thousand batches, if each is an arm's count.
_MOST_COUNT_ROWS = 200_000


@dataclass
class Reading:
    """The columns as they were chosen, and the log that they gave. `table` has a row for each of the log's."""

    table: Table
    roles: Roles
    unused: list[Any]
    ordering: Ordering
    log: LogData

    @property
    def source(self) -> Source:
        return self.table.source

    @property
    def in_file_order(self) -> bool:
        return not self.ordering.keyed and not self.ordering.batch


def cross_examine(reading: Reading) -> None:
    if not reading.source.settled("subject", "episode"):
        _several_learners(reading)
    if reading.source.order is None and not reading.source.settled("time"):
        _time_runs_backwards(reading)
    if reading.log.counts is None and not reading.source.settled("count"):
        _rows_are_counts(reading)
    if reading.log.counts is None and reading.log.n_episodes > 1:
        role = "episode" if "episode" in reading.roles else "subject"
        if not reading.source.settled("arm"):
            _arm_is_a_condition(reading, role)
        if not reading.source.settled(role):
            _rows_not_adjacent(reading, role)
            _rounds_run_on(reading)


def _several_learners(reading: Reading) -> None:
    """Within an episode, an unused column falls into a few long runs. Trial numbers that go on vouch for a subject."""
    roles = reading.roles
    if "subject" in roles and "round" in roles:
        return
    for header in (header for header in reading.unused if _cuts_episodes(reading, header)):
        another = "" if "subject" in roles else f"if each is another learner, pass {option('subject', header)}; "
        reading.source.doubt(
            "learners",
            f"column {header!r} is not used, but cuts the log into a few long runs",
            f"{another}if beliefs reset at each, pass {option('episode', [header, *roles.of('episode')])}; "
            f"otherwise {option('episode', roles.of('episode') or None)}",
        )


def _cuts_episodes(reading: Reading, header: Any) -> bool:
    table, batch = reading.table, reading.ordering.batch
    first_rows = table[header].iloc[:2000].astype(object).map(str)
    if first_rows.nunique() > 1500 or _TALLIES & set(words(header)) or (batch and time_unit(header)):
        return False
    if table.is_numeric(header) and (np.nan_to_num(table.numbers(header, sample=True)) % 1).any():
        return False
    order = runs.sorting(reading.ordering.episode)
    episode, codes = reading.ordering.episode[order], table.codes(header)[order]
    new_run = runs.starts(episode, codes)
    firsts = np.flatnonzero(new_run)
    # A value that comes back, such as the side that pays more, is a state of the task.
    if not reading.log.n_episodes < len(firsts) <= len(codes) / 2 or runs.count(episode[firsts], codes[firsts]) < len(
        firsts
    ):
        return False
    steps = (
        np.add.reduceat(new_run | runs.starts(batch.keys[order]), firsts)
        if batch
        else np.diff(firsts, append=len(codes))
    )
    long_runs = np.quantile(steps, 0.1, method="lower") > 1 and not cells.is_empty(table[header]).any()
    return bool(long_runs and table.varies(header, reading.roles.of("arm")))


def _time_runs_backwards(reading: Reading) -> None:
    """Judged on the first episode, in the log's order."""
    roles, log = reading.roles, reading.log
    rows = np.array([*map(reading.ordering.file_row, spaced(int(log.batch_starts[log.episode_starts[1]])))])
    for header in reading.unused + roles.of("time") * reading.in_file_order:
        steps = [np.diff(keys) for keys in _as_times(reading.table.cells_at(header, rows), reading)]
        # A column named as a timestamp or a trial's number may not go back at all. `time` may be a response time.
        strict = reading.in_file_order and likely_role(header) in ("time", "round") and tidy(header) != "time"
        if steps and all((step < 0).any() and (strict or (step <= 0).all()) for step in steps):
            role = "batch" if log.counts is not None else "round" if "round" in roles else "time"
            reading.source.doubt(
                "order",
                f"column {header!r} runs backwards in the order that the rows are read",
                f"to order them by it, pass {option(role, header)}; if it starts again in each episode, name that "
                f"with {option('episode')}; to keep the file's order, pass {KEEP_ORDER}",
            )


def _as_times(column: pd.Series, reading: Reading) -> list[np.ndarray]:
    """Every way to read the filled cells as times. Less than a full date counts only against the file's own order."""
    texts = column[~cells.is_empty(column)].astype(object).map(str)
    if len(texts) < 2:
        return []
    numbers = cells.numbers(texts, reading.source)
    if np.isfinite(numbers).all():
        named = len(texts) > 2 and likely_role(column.name) in ("time", "round")
        counter = len(texts) > 3 and np.diff(numbers).all() and not (numbers % 1).any()
        return [numbers] * (
            reading.in_file_order and (named or bool(counter)) and not _TALLIES & set(words(column.name))
        )
    if found := dates.full_dates(texts, reading.source.dayfirst):
        return [(local - found.offset).dropna().asi8 for local in dates.likeliest(found.local).values()]
    return [cycle.places for cycle in dates.partial_dates(texts) if cycle.period != 7] * reading.in_file_order


def _rows_are_counts(reading: Reading) -> None:
    """An unused column is named like counts, or holds numbers while every arm appears once in each batch."""
    table, roles = reading.table, reading.roles
    spare = [header for header in reading.unused + roles.of("reward") if not (is_unnamed(header) or time_unit(header))]
    numeric = [header for header in spare if table.is_numeric(header) and _are_not_flags(table.numbers(header, True))]
    if named := [header for header in numeric if likely_role(header) == "count"]:
        header, cause = named[0], "each row is read as one pull"
    elif numeric and len(table) <= _MOST_COUNT_ROWS and _each_arm_once_a_batch(reading):
        header, cause = numeric[0], "every arm appears once in each batch and is given one pull"
    else:
        return
    counts = f"if that counts the pulls, pass {option('count', header)}"
    remedy = f"if those are weights, {GIVE_USERS}" if names_a_weight(header) else counts
    reading.source.doubt(
        "counts", f"{cause}, whatever column {header!r} says", f"{remedy}; if not, {option('count', None)}"
    )


def _are_not_flags(values: np.ndarray) -> bool:
    return not np.isin(values[np.isfinite(values)], (0, 1)).all()


def _each_arm_once_a_batch(reading: Reading) -> bool:
    """An arm may be absent from a few. With no batch column, any other column could be it."""
    table, ordering = reading.table, reading.ordering
    others = reading.roles.of("time") + reading.unused
    for batch in [ordering.batch.keys] if ordering.batch else map(table.codes, others):
        batches = runs.count(ordering.episode, batch)
        once = runs.count(ordering.episode, batch, table.codes(reading.roles["arm"][0])) == len(table)
        if once and batches > 1 and len(table) >= 0.75 * batches * reading.log.n_arms:
            return True
    return False


def _arm_is_a_condition(reading: Reading, role: str) -> None:
    log, firsts = reading.log, np.flatnonzero(reading.ordering.new_episode)
    lowest = np.minimum.reduceat(np.where(log.actions == MISSED, log.n_arms, log.actions), firsts)
    if log.n_episodes == log.n_rounds:
        cause = f"each {role} has one row, so nothing can be learned"
        reading.source.doubt("arm", cause, f"if one learner chose for them all, pass {option(role, None)}")
    elif (np.maximum.reduceat(log.actions, firsts) <= lowest).all():
        cause = f"column {reading.roles['arm'][0]!r} is read as the arm, but never varies within one {role}"
        reading.source.doubt("arm", cause, f"name the column of choices with {option('arm')}")


def _rows_not_adjacent(reading: Reading, role: str) -> None:
    """Where only the file orders the rounds, a label that comes back may be another episode. People may take turns."""
    roles, log = reading.roles, reading.log
    if not reading.in_file_order or reading.source.order:
        return
    subjects = [reading.table.codes(header) for header in roles.of("subject") if role == "episode"]
    pieces = np.count_nonzero(
        runs.starts(reading.ordering.episode[runs.sorting(*subjects) if subjects else slice(None)])
    )
    if pieces > log.n_episodes and (role == "episode" or 2 * pieces <= log.n_rounds):
        reading.source.doubt(
            "learners",
            f"{roles[role][-1]!r} joins rows that are not adjacent into one {role}",
            f"if they are separate, add the column that tells them apart with {option(role, ['NAME', *roles[role]])}; "
            f"if not, pass {option(role, roles[role])}",
        )


def _rounds_run_on(reading: Reading) -> None:
    roles, log = reading.roles, reading.log
    if "episode" not in roles or "round" not in roles or log.rounds is None:
        return
    firsts = np.flatnonzero(reading.ordering.new_episode)
    spans = {"first": log.rounds[firsts], "last": log.rounds[np.append(firsts[1:], log.n_rounds) - 1]}
    episodes = pd.DataFrame(spans | {"subject": log.episodes.get("subject", 0)}).sort_values("first")
    onward = (episodes["first"] - episodes.groupby("subject")["last"].shift()).dropna() > 0
    if onward.sum() > len(onward) / 2:
        reading.source.doubt(
            "run on",
            f"beliefs reset at each {roles['episode'][-1]!r}, although {roles['round'][-1]!r} runs on",
            f"if learning goes on, pass {option('episode', None)}; if not, {option('episode', roles['episode'])}",
        )
