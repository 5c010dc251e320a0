"""Whether a table has a row a batch and a column of counts an arm, and which columns place its rows."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.logs.labels import find
from bayes_ilite.logs.reading.arms import declared_arms
from bayes_ilite.logs.reading.headers import is_unnamed, likely_role, measure, tidy, time_unit, usual_role
from bayes_ilite.logs.reading.roles import Roles, choose_batch_of_counts, choose_learners
from bayes_ilite.logs.reading.table import Table
from bayes_ilite.logs.reading.times import PERIODS
from bayes_ilite.logs.reading.totals import is_total_column
from bayes_ilite.logs.reading.weights import choose_weight_columns

_CONTROL_NAMES = {"control", "placebo", "baseline", "original", "holdout"}
_NEVER_A_VARIANT = {"arm", "action", "choice", "chosen_arm", "reward"}


def wide_roles(table: Table) -> Roles | None:
    """None unless the table is one of counts: batches or dates, then numbers."""
    source, stated = table.source, table.source.layout == "wide"
    names = {tidy(header) for header in table.headers}
    if not stated and (source.layout or source.columns.get("arm") is not None or _NEVER_A_VARIANT & names):
        return None
    if not stated and sum(np.isfinite(table.numbers(header, sample=True)).any() for header in table.headers) < 2:
        return None
    roles = Roles(table)
    roles.barred = _arms_named_like_keys(roles)
    choose_learners(roles)
    choose_batch_of_counts(roles)
    return roles if choose_weight_columns(roles) or stated or _looks_wide(roles) else None


def _arms_named_like_keys(roles: Roles) -> list[Any]:
    """An arm may be called `block` or `day`. It is one if it holds counts, and no such key is needed."""
    table, source = roles.table, roles.source
    keys = [h for h in roles.unused if time_unit(h) or likely_role(h) in ("batch", "round", "episode", "subject")]
    counts = [header for header in keys if _holds_counts(table, header)]
    batches = [h for h in keys if h not in counts and (time_unit(h) or likely_role(h) == "batch")] + roles.of("batch")
    if counts and not any(table.tells_rows_apart([header]) for header in batches):
        counts = [header for header in counts if not usual_role(header)]
    declared = [] if source.arms is None else declared_arms(source.arms, source)
    return counts + [header for header in keys if find(header, declared) is not None]


def _holds_counts(table: Table, header: Any) -> bool:
    """Numbers that are too large and too changeable for a key."""
    if not table.is_numeric(header) or table.has_timestamps(header):
        return False
    values = np.nan_to_num(table.numbers(header), posinf=0)
    counter = likely_role(header) == "round" and (np.diff(values) > 0).all()
    changeable = 2 * len(np.unique(values)) > len(table) and not counter
    years = time_unit(header) == "year" and values.min() >= 1900 and values.max() < 2100
    large = not years and values.max() > PERIODS.get(time_unit(header) or "", 0) and np.ptp(values) >= len(table)
    return bool(changeable and large)


def _looks_wide(roles: Roles) -> bool:
    table = roles.table
    indexed = isinstance(table.frame.index, pd.DatetimeIndex) or is_unnamed(table.headers[0])
    if "round" in roles or ("batch" not in roles and not indexed):
        return False
    others = [header for header in roles.unused if not is_unnamed(header)]
    counts = [header for header in others if usual_role(header) == "count" and tidy(header) != "n"]
    if any(not is_total_column(table, header, others) for header in counts):
        return False
    candidates = [header for header in others if usual_role(header) == "arm"]
    if not candidates:
        # `response` holds the arm unless its numbers are too large for labels.
        greatest = [np.nanmax(table.numbers(h, sample=True), initial=0) for h in others if likely_role(h) == "arm"]
        if not all(10 < value < np.inf for value in greatest):
            return False
        numeric = [h for h in others if np.isfinite(table.numbers(h, sample=True)).any() and measure(h)[1]]
        return len(numeric) > 1 and ("batch" in roles or _has_dates(table.frame))
    # `treatment` and `variant` can head a column of labels, or be an arm's own name.
    counted = [header for header in others if not roles.is_calendar(header)]
    if len(counted) < 2 or not all(table.is_numeric(header) for header in counted):
        return False
    if "batch" in roles and not table.tells_rows_apart(roles.of(*roles)):
        return False
    if _CONTROL_NAMES & set(map(tidy, others)):
        return True
    if not any(usual_role(header) == "batch" for header in roles.of("batch")):
        return False
    raise roles.source.error(
        f"column {candidates[0]!r} could hold the chosen arm or one arm's counts; "
        "pass layout='long' or layout='wide' (--layout long or --layout wide)"
    )


def _has_dates(frame: pd.DataFrame) -> bool:
    first = frame.index if isinstance(frame.index, pd.DatetimeIndex) else frame.iloc[:, 0]
    return bool(np.isnan(pd.to_numeric(np.array([str(cell) for cell in first], dtype=object), errors="coerce")).all())
