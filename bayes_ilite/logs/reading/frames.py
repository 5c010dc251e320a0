"""From a table in any of the accepted layouts to the columns that `assemble` takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite import limits
from bayes_ilite.errors import InputError, listing, require_choice
from bayes_ilite.logs.data import LogData
from bayes_ilite.logs.labels import as_typed, plain
from bayes_ilite.logs.reading import cells
from bayes_ilite.logs.reading.arms import declared_arms, read_arms
from bayes_ilite.logs.reading.assemble import assemble
from bayes_ilite.logs.reading.cells import Source
from bayes_ilite.logs.reading.headers import SYNONYMS, assign_roles, is_unnamed, option, tidy

_CONTROL_NAMES = {"control", "placebo", "baseline", "original", "holdout"}
_TOTAL_NAMES = {"total", "totals", "sum", "grand_total"}


def log_from_actions(
    actions: Any, arms: Sequence[Any] | None, batch_size: Any, probabilities: Any, forced: Any, rewards: Any
) -> LogData:
    source = Source("the actions")
    actions = actions if isinstance(actions, np.ndarray | pd.Series) else pd.Series(list(actions), dtype=object)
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
        names = read_arms(columns["arm"], arms, source)[1]
        if isinstance(probabilities, pd.DataFrame) and set(names) <= set(probabilities.columns):
            names = list(probabilities.columns)
        elif arms is None and table.ndim == 2 and set(names) <= set(range(table.shape[1])):
            names = list(range(table.shape[1]))
        if table.shape != (len(index), len(names)):
            raise source.error(
                f"probabilities has shape {table.shape}, not a row for each of {len(index):,} rounds and a column "
                f"for each of the arms {listing(names)}; name any arm that was never played in arms="
            )
        logged = {str(name): pd.Series(table[:, a], index, name=f"p_{name}") for a, name in enumerate(names)}
        arms = names if arms is None else arms
    return assemble(columns, logged, arms, batch_size, source)


def log_from_counts(table: Any, arms: Sequence[Any] | None, dayfirst: bool | None) -> LogData:
    source = Source("the counts", dayfirst=dayfirst)
    try:
        frame = pd.DataFrame(table)
    except ValueError as error:
        raise source.error(f"expected a row a batch and a column an arm ({error})") from None
    if arms is not None and isinstance(frame.columns, pd.RangeIndex) and len(arms) == frame.shape[1]:
        frame = frame.set_axis(list(arms), axis=1)
    return log_from_frame(frame, source, None, arms, 1, "wide")


def log_from_frame(
    frame: pd.DataFrame,
    source: Source,
    mapping: Mapping[str, Any] | None,
    arms: Sequence[Any] | None,
    batch_size: Any,
    layout: str | None,
) -> LogData:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"expected a DataFrame, not a {type(frame).__name__}; for a file use read_log")
    if layout is not None:
        require_choice("layout", layout, ("long", "wide"))
    if frame.empty:
        raise source.error("there are no rows of data")
    if len(frame) > limits.ROWS:
        raise source.error(f"{len(frame):,} rows is past the limit of {limits.ROWS:,}; give counts per batch")
    mapping = dict(mapping or {})
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named_levels:
        frame = frame.reset_index(named_levels)
        if layout == "wide" and len(named_levels) == 1 and not _time_roles(frame, mapping, source):
            mapping["batch"] = named_levels[0]
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise source.error(f"two columns are named {repeated!r}; rename or remove one")
    if layout == "wide" or (layout is None and _looks_wide(frame, mapping, source)):
        return _wide_log(frame, source, mapping, arms, batch_size)
    roles = assign_roles(list(frame.columns), mapping, list(SYNONYMS), source)
    if "arm" not in roles:
        raise source.error(
            f"no column names the arm (the columns are {listing(frame.columns, 20)}); name it with {option('arm')}, "
            "or pass layout='wide' (--layout wide) if each column holds one arm's counts"
        )
    logged = _probability_columns(frame, roles)
    _note_columns(roles, logged, frame, source)
    columns = {role: frame[header] for role, header in roles.items() if role in SYNONYMS}
    return assemble(columns, logged, arms, batch_size, source)


def _time_roles(frame: pd.DataFrame, mapping: Mapping[str, Any], source: Source) -> dict[str, Any]:
    return assign_roles(list(frame.columns), mapping, ["batch", "round", "episode", "subject"], source)


def _probability_columns(frame: pd.DataFrame, roles: Mapping[str, Any]) -> dict[str, pd.Series]:
    headers = {str(header).strip(): header for header in frame.columns if header not in roles.values()}
    named = {name: header for name, header in headers.items() if tidy(name).startswith("p_")}
    mapped = {role: header for role, header in roles.items() if role not in SYNONYMS}
    return {name[2:].strip(): frame[header] for name, header in (named | mapped).items()}


def _note_columns(roles: Mapping[str, Any], logged: Mapping[str, Any], frame: pd.DataFrame, source: Source) -> None:
    used = [*roles.values(), *(column.name for column in logged.values())]
    source.notes.append("columns: " + ", ".join(f"{role} = {header!r}" for role, header in roles.items()))
    unused = [header for header in frame.columns if header not in used]
    if unused:
        source.notes.append(f"columns not used: {listing(unused)}")


def _looks_wide(frame: pd.DataFrame, mapping: Mapping[str, Any], source: Source) -> bool:
    """A column of batches or dates, each once, and nothing else but numbers."""
    headers = {tidy(header): header for header in frame.columns}
    never_a_variant = {"arm", "action", "choice", "chosen_arm", "count", "reward", *SYNONYMS["count"]} - {"n"}
    if mapping.get("arm") is not None or never_a_variant & set(headers):
        return False
    roles = _time_roles(frame, mapping, source)
    indexed = isinstance(frame.index, pd.DatetimeIndex) or is_unnamed(frame.columns[0])
    if "round" in roles or ("batch" not in roles and not indexed):
        return False
    others = [header for header in frame.columns if header not in roles.values() and not is_unnamed(header)]
    candidates = [header for header in others if tidy(header) in SYNONYMS["arm"]]
    if not candidates:
        numeric = [np.isfinite(cells.numbers(frame[header], source, grouped=True)).any() for header in others]
        return len(others) > 1 and sum(numeric) > 1 and ("batch" in roles or _has_dates(frame))
    # `treatment` and `variant` can head a column of labels, or be an arm's own name.
    once_each = "batch" not in roles or not frame.duplicated(list(roles.values())).any()
    values = [cells.numbers(frame[header], source, grouped=True) for header in others]
    if len(others) < 2 or not once_each or not all(np.isfinite(column).all() for column in values):
        return False
    if _CONTROL_NAMES & set(headers):
        return True
    if "batch" not in roles:
        return False
    raise source.error(
        f"column {candidates[0]!r} could hold the chosen arm or one arm's counts; "
        "pass layout='long' or layout='wide' (--layout long or --layout wide)"
    )


def _has_dates(frame: pd.DataFrame) -> bool:
    first = frame.index if isinstance(frame.index, pd.DatetimeIndex) else frame.iloc[:, 0]
    return bool(pd.to_numeric(pd.Series(first).astype(str), errors="coerce").isna().all())


def _holds_remarks(column: pd.Series) -> bool:
    """Words and never a digit. Anything else may be an arm's damaged counts, which must not be dropped."""
    text = "".join(map(str, column.dropna()))
    return any(map(str.isalpha, text)) and not any(map(str.isdigit, text))


def _wide_log(
    frame: pd.DataFrame,
    source: Source,
    mapping: Mapping[str, Any],
    arms: Sequence[Any] | None,
    batch_size: Any,
) -> LogData:
    roles = _time_roles(frame, mapping, source)
    logged = _probability_columns(frame, roles)
    keys = {role: frame[header] for role, header in roles.items() if role in SYNONYMS}
    if "batch" not in keys:
        counted = pd.RangeIndex(1, len(frame) + 1)
        given = frame.iloc[:, 0] if is_unnamed(frame.columns[0]) else frame.index
        numbered = isinstance(given, pd.RangeIndex) or (source.all_text and given is frame.index)
        keys["batch"] = keys.pop("round", pd.Series(counted if numbered else given, frame.index, name="batch"))
    keys.pop("round", None)
    taken = [*roles.values(), *(column.name for column in logged.values())]
    headers = [h for h in frame.columns if h not in taken and not is_unnamed(h) and tidy(h) not in _TOTAL_NAMES]
    if arms is None:
        headers = [header for header in headers if not _holds_remarks(frame[header])]
    else:
        wanted = {tidy(arm) for arm in declared_arms(arms, source)}
        headers = [header for header in headers if tidy(header) in wanted]
    if len(headers) < 2:
        raise source.error(f"a table of counts needs a column for each of two or more arms; it has {len(headers)}")
    names = [plain(header) for header in headers]
    names = as_typed(names) if source.all_text else names
    kept = ~keys["batch"].map(tidy).isin(_TOTAL_NAMES).to_numpy()
    if not kept.all():
        source.notes.append(f"rows left out: the total in row {frame.index[~kept][0]}")
    counts = np.column_stack([cells.whole_numbers(frame[header][kept], source, "count") for header in headers])
    _note_columns(
        roles | {f"counts of {name}": h for name, h in zip(names, headers, strict=True)},
        logged,
        frame,
        source,
    )
    rows = np.flatnonzero(kept).repeat(len(names))
    columns = {role: column.iloc[rows] for role, column in keys.items()}
    columns["arm"] = pd.Series(names * int(kept.sum()), frame.index[rows], dtype=object, name="arm")
    columns["count"] = pd.Series(counts.ravel(), frame.index[rows], name="count")
    if arms is None:
        read_arms(columns["arm"], None, source, counted=True)
    logged = {name: column.iloc[rows] for name, column in logged.items()}
    return assemble(columns, logged, names if arms is None else arms, batch_size, source)
