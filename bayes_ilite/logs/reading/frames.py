"""From a table in any of the accepted layouts, or from plain sequences, to a log."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from bayes_ilite import limits
from bayes_ilite.errors import InputError, listing
from bayes_ilite.logs.data import LogData
from bayes_ilite.logs.given import LEFT_OUT, Given
from bayes_ilite.logs.reading import cells, counts
from bayes_ilite.logs.reading.arm_columns import arm_columns, counts_of, labelled
from bayes_ilite.logs.reading.arms import read_arms
from bayes_ilite.logs.reading.assemble import assemble, finished
from bayes_ilite.logs.reading.compounds import joined
from bayes_ilite.logs.reading.containers import require_rows
from bayes_ilite.logs.reading.headers import ROLES, is_unnamed, tidy, time_unit
from bayes_ilite.logs.reading.intervals import as_interval, moments_of
from bayes_ilite.logs.reading.long import long_roles
from bayes_ilite.logs.reading.offers import Offers, split_off_offers, stated_offers, taken
from bayes_ilite.logs.reading.roles import Roles
from bayes_ilite.logs.reading.signs import Reading, cross_examine
from bayes_ilite.logs.reading.source import Source, option
from bayes_ilite.logs.reading.spans import are_dated, are_spans
from bayes_ilite.logs.reading.table import Table
from bayes_ilite.logs.reading.totals import without_extra_rows, without_total_arms
from bayes_ilite.logs.reading.weights import arm_of, read_weights
from bayes_ilite.logs.reading.wide import wide_roles


def _in_pandas(given: Any, source: Source) -> Any:
    """A Polars or Arrow table or column as pandas'; anything else as it is."""
    if isinstance(given, pd.DataFrame | pd.Series):
        return given
    found = nw.from_native(given, pass_through=True, allow_series=True)
    if isinstance(found, nw.LazyFrame):
        raise source.error("is a lazy query; collect it first")
    if not isinstance(found, nw.DataFrame | nw.Series):
        return given
    require_rows(len(found), source)
    return found.to_pandas()


def log_from_actions(actions: Any, probabilities: Any, forced: Any, rewards: Any, source: Source) -> LogData:
    actions, probabilities = _in_pandas(actions, source), _in_pandas(probabilities, source)
    indexed = isinstance(actions, pd.Series)
    if not isinstance(actions, np.ndarray | pd.Series | pd.DataFrame | pd.Categorical):
        actions = pd.Series(list(actions), dtype=object)
    if actions.ndim != 1:
        raise source.error("expected one label a round; for a table of counts use ActionLog.from_counts")
    index = pd.RangeIndex(1, len(actions) + 1)
    columns = {}
    for role, values in (("arm", actions), ("forced", forced), ("reward", rewards)):
        if values is not None:
            if np.shape(values) != (len(index),):
                raise source.error(f"{role} needs one value for each of the {len(index):,} rounds")
            columns[role] = pd.Series(np.asarray(values), index, name=role)
    logged = {}
    if probabilities is not None:
        table = np.asarray(probabilities, dtype=float)
        names = read_arms(columns["arm"], source.arms, source)[1]
        if isinstance(probabilities, pd.DataFrame) and set(names) <= set(probabilities.columns):
            names = list(probabilities.columns)
        elif source.arms is None and table.ndim == 2 and set(names) <= set(range(table.shape[1])):
            names = list(range(table.shape[1]))
        if table.shape != (len(index), len(names)):
            raise source.error(
                f"probabilities has shape {table.shape}, not a row for each of {len(index):,} rounds and a column "
                f"for each of the arms {listing(names)}; name any arm that was never played in arms="
            )
        logged = {str(name): pd.Series(table[:, a], index, name=f"p_{name}") for a, name in enumerate(names)}
        source.arms = names if source.arms is None else source.arms
    elif cells.is_ordered(actions):
        columns["arm"] = pd.Series(actions).set_axis(index).rename("arm")
    source.offered = _in_pandas(source.offered, source)
    offers = stated_offers(len(index), source)
    if isinstance(offers, np.ndarray) and source.arms is None:
        numbered = set(read_arms(columns["arm"], None, source)[1]) < set(range(offers.shape[1]))
        source.arms = list(range(offers.shape[1])) if numbered else None
    log, ordering = assemble(columns, logged, offers, source.arms, None, source)
    if indexed:
        log = _with_given(log, actions.to_frame(actions.name or "arm"), [ordering.order], source)
    return finished(log, source)


def log_from_counts(table: Any, rewards: Any, source: Source) -> LogData:
    table = _in_pandas(table, source)
    try:
        frame = pd.DataFrame(table)
    except ValueError as error:
        raise source.error(f"expected a row a batch and a column an arm ({error})") from None
    if source.arms is not None and isinstance(frame.columns, pd.RangeIndex) and len(source.arms) == frame.shape[1]:
        frame = frame.set_axis(list(source.arms), axis=1)
    source.rewards = _in_pandas(rewards, source)
    return log_from_frame(frame, source)


def log_from_frame(frame: Any, source: Source) -> LogData:
    frame = _in_pandas(frame, source)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"expected a DataFrame, not a {type(frame).__name__}; for a file use read_log")
    if frame.empty:
        raise source.error("there are no rows of data")
    require_rows(len(frame), source)
    given, levels = frame, [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise source.error(f"two columns are named {repeated!r}; rename or remove one")
    if source.update_every is not None:
        as_interval(source.update_every)
    source.offered = _in_pandas(source.offered, source)
    frame, offers = split_off_offers(frame, source)
    table = without_extra_rows(Table(frame, source))
    roles = wide_roles(table)
    if roles is None:
        if isinstance(frame.index, pd.DatetimeIndex) and not any(map(time_unit, frame.columns)):
            table = Table(table.frame.reset_index(names="timestamp"), source, table.kept)
        return _long_log(table, offers, given)
    if len(levels) == 1 and not roles:
        roles["batch"] = levels
    return finished(_wide_log(roles, taken(offers, table.kept), given), source)


def _with_given(log: LogData, frame: pd.DataFrame, picks: list[Any], source: Source, **settings: Any) -> LogData:
    """Taking each of `picks` in turn leads from the frame's rows to the log's."""
    if len(frame) > limits.KEPT_ROWS:
        return log
    rows, places = np.full(len(frame), LEFT_OUT), reduce(getitem, picks, np.arange(len(frame)))
    rows[places] = np.arange(len(places))
    # A file's rows are numbered as an editor shows them, and pandas would number them from 0.
    kept = frame.reset_index(drop=True) if source.is_file else frame.copy()
    return replace(log, given=Given(kept, rows, decimal=source.decimal_mark if source.all_text else None, **settings))


def _columns(roles: Roles) -> tuple[dict[str, pd.Series], dict[str, pd.Series]]:
    """The cells of each part, and of each arm's probabilities."""
    table = roles.table
    parts = {role: joined([table[h] for h in headers], role, roles.source) for role, headers in roles.items()}
    named = {str(header).strip(): table[header] for header in roles.unused if tidy(header).startswith("p_")}
    mapped = {role: parts.pop(role) for role in roles if role not in ROLES}
    return parts, {name[2:].strip(): column for name, column in (named | mapped).items()}


def _noted(parts: Mapping[str, Any], unused: list[Any], source: Source) -> None:
    source.notes.append("columns: " + ", ".join(f"{role} = {header!r}" for role, header in parts.items()))
    if unused:
        source.notes.append(f"columns not used: {listing(unused)}")


def _long_log(table: Table, offers: Offers, given: pd.DataFrame) -> LogData:
    roles, source = long_roles(table), table.source
    if "arm" not in roles:
        raise source.error(
            f"no column names the arm (the columns are {listing(table.headers, 20)}); name it with {option('arm')}, "
            "or pass layout='wide' (--layout wide) if each column holds one arm's counts"
        )
    if "count" in roles:
        batch = roles.of("batch") or roles.of("round")
        roles.table = table = without_total_arms(table, roles["arm"][0], roles["count"][0], batch)
    columns, logged = _columns(roles)
    unused = [header for header in roles.unused if header not in [column.name for column in logged.values()]]
    _noted({role: columns[role].name for role in ROLES if role in columns}, unused, source)
    source.has_offer_columns |= "offered" in columns
    offers, spare = taken(offers, table.kept), Table(table.frame[unused], source)
    log, ordering = assemble(_with_users(columns, source), logged, offers, source.arms, spare, source)
    cross_examine(Reading(table, roles, unused, ordering, log))
    log = _with_given(log, given, [table.kept, ordering.order], source, others=tuple(unused))
    if log.counts is not None:
        # The package's own tables of counts often have batches of a hundred.
        counts.examine(log, source, may_be_shares=columns["count"].name != "count")
    timed = source.update_every is not None or (are_spans(source.offered) and are_dated(source.offered))
    clocked = timed and log.counts is None and "time" in columns
    return finished(log, source, moments_of(columns["time"], source)[ordering.order] if clocked else None)


def _with_users(columns: dict[str, pd.Series], source: Source) -> dict[str, pd.Series]:
    if source.users is not None:
        columns["count"] = pd.Series(source.users, columns["arm"].index, name="users")
    return columns


def _reward_sums(rewards: Any, batches: int, headers: list[Any], source: Source) -> np.ndarray:
    """(batch, arm) cells: under the counts' own headers, or else unnamed and in their order."""
    table = pd.DataFrame(rewards)
    named = set(headers) <= set(table.columns)
    if len(table) != batches or not (named or table.columns.equals(pd.RangeIndex(len(headers)))):
        raise source.error(f"rewards needs the counts' {batches:,} rows, and their columns {listing(headers)}")
    return (table[headers] if named else table).to_numpy()


def _wide_log(roles: Roles, offers: Offers, whole: pd.DataFrame) -> LogData:
    table, source, frame, weights = roles.table, roles.source, roles.table.frame, roles.pop("weight", [])
    keys, logged = _columns(roles)
    probabilities, logged = [column.name for column in logged.values()], {} if weights else logged
    names = [roles.names.get(header) or arm_of(header) for header in weights]
    arms = labelled(weights, names, source) if weights else arm_columns(roles, probabilities)
    unused = [header for header in roles.unused if header not in [*probabilities, *arms.values()]]
    parts, what = {role: column.name for role, column in keys.items()}, "weights" if weights else "counts"
    _noted(parts | {f"{what} of {name}": header for name, header in arms.items()}, unused, source)
    if "batch" not in keys:
        given = frame.iloc[:, 0] if is_unnamed(frame.columns[0]) else frame.index
        numbered = isinstance(given, pd.RangeIndex) or (source.all_text and given is frame.index)
        counted = pd.RangeIndex(1, len(frame) + 1)
        keys["batch"] = keys.pop("round", pd.Series(counted if numbered else given, frame.index, name="batch"))
    keys.pop("round", None)
    rows = np.arange(len(frame)).repeat(len(arms))
    columns = {role: column.iloc[rows] for role, column in keys.items()}
    columns["arm"] = pd.Series(list(arms) * len(frame), frame.index[rows], dtype=object, name="arm")
    numbers = np.column_stack([read_weights(table[h], source) for h in weights]) if weights else counts_of(arms, table)
    role = "weight" if weights else "count"
    columns[role] = pd.Series(numbers.ravel(), frame.index[rows], name=role)
    if source.rewards is not None:
        sums = _reward_sums(source.rewards, len(whole), list(arms.values()), source)[table.kept]
        columns["reward"] = pd.Series(sums.ravel(), frame.index[rows], name="rewards")
    logged = {name: column.iloc[rows] for name, column in logged.items()}
    spare = Table(frame[unused].iloc[rows], source)
    declared = list(arms) if source.arms is None else source.arms
    log, ordering = assemble(_with_users(columns, source), logged, taken(offers, rows), declared, spare, source)
    cross_examine(Reading(spare, roles, unused, ordering, log))
    counts.examine(log, source, may_be_shares=True)
    return _with_given(log, whole, [table.kept, rows, ordering.order], source, others=tuple(unused), wide=True)
