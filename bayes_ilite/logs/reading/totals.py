"""Leaving out the rows of a table that are totals, or otherwise no part of the log."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.logs.labels import find
from bayes_ilite.logs.reading import cells
from bayes_ilite.logs.reading.arms import declared_arms
from bayes_ilite.logs.reading.headers import is_only_total, likely_role, measure, names_a_total, time_unit, usual_role
from bayes_ilite.logs.reading.table import Table

# A total of unique visitors is a little below the sum.
_NEAR = 0.05


def _adds_up(total: Any, others: Any) -> bool:
    return bool(np.isfinite(others).all() and np.all(np.abs(total - others) <= _NEAR * others))


def is_total_column(table: Table, header: Any, among: list[Any]) -> bool:
    """Named like a total, or like a count of everyone, and near the sum of two or more other columns."""
    if is_only_total(header):
        return True
    if not (names_a_total(header) or likely_role(header) == "count"):
        return False
    parts = [h for h in among if h != header and table.is_numeric(h) and not time_unit(h)]
    parts = [h for h in parts if measure(h)[0] != "result" and not is_only_total(h)]
    return len(parts) > 1 and _adds_up(table.numbers(header), sum(map(table.numbers, parts)))


def without_extra_rows(table: Table) -> Table:
    """Totals under the name of a batch or an arm, and rows with neither a round nor an arm, such as instructions."""
    counted = any(likely_role(header) == "count" for header in table.headers) or "count" in table.source.columns
    arms, rounds = (_named(table, role) for role in ("arm", "round"))
    keys = [h for h in table.headers if time_unit(h) or likely_role(h) == "batch"] + _named(table, "batch")
    totals = np.zeros(len(table), dtype=bool)
    # Under a column of choices, a total can only come last.
    rows = slice(-1, None) if arms and not counted else slice(None)
    ends_with_a_choice = arms and not counted and not cells.is_empty(table[arms[0]].iloc[-1:]).all()
    learners = [] if ends_with_a_choice else _named(table, "subject") + _named(table, "episode")
    for header in keys + rounds + learners or table.headers[:1] * (not arms):
        if header not in arms and not pd.api.types.is_numeric_dtype(table[header]):
            totals[rows] |= _marked(table[header].iloc[rows], any_total=header in keys)
    table = _without(table, totals, "totals")
    if arms and rounds and not any(usual_role(header) == "round" for header in rounds):
        unnumbered = np.all([cells.is_empty(table[header]) for header in rounds], axis=0)
        if unnumbered.any():
            no_arm = min((cells.is_empty(table[header]) for header in arms), key=np.count_nonzero)
            table = _without(table, unnumbered & no_arm, "with neither a round nor an arm")
    return table


def without_total_arms(table: Table, arm: Any, count: Any, batch: list[Any]) -> Table:
    """An arm named like a total is one if it is the sum of the others, or stands in no batch."""
    codes, labels = cells.distinct(table[arm], table.source)
    named = np.array([*map(names_a_total, labels), False])
    if table.source.arms is not None:
        declared = declared_arms(table.source.arms, table.source)
        named[:-1] &= np.array([find(label, declared) is None for label in labels], dtype=bool)
    if not named.any() or not batch:
        return table
    counts = np.nan_to_num(table.numbers(count), posinf=0)
    total = named[codes] & np.any([cells.is_empty(table[header]) for header in batch], axis=0)
    for code in np.flatnonzero(named):
        own, others = (codes == code) & ~total, (codes != code) & ~total
        # A total for only some batches, or a grand total, is compared with the same batches or with all.
        beside = others & np.all([np.isin(table.codes(h), table.codes(h)[own]) for h in batch], axis=0)
        if len(labels) > 2 and any(_adds_up(counts[own].sum(), counts[rows].sum()) for rows in (beside, others)):
            total |= own
    return _without(table, total, "totals")


def _named(table: Table, role: str) -> list[Any]:
    given = table.source.columns.get(role, ())
    return [h for h in table.headers if (h == given if role in table.source.columns else likely_role(h) == role)]


def _marked(column: pd.Series, any_total: bool) -> np.ndarray:
    """`All days` is a total among dates; among words, such as `all users` and `pilot`, only `Total` is."""
    codes, labels = pd.factorize(column.astype(str) if column.dtype == object else column)
    texts = pd.Series(labels.astype(str))
    worded = np.flatnonzero(texts.str.contains("total|sum|all|combined", case=False))
    dated = any_total and texts.drop(worded).str.contains(r"\d").all()
    marks = np.zeros(len(labels) + 1, dtype=bool)
    marks[worded] = [names_a_total(text) if dated else is_only_total(text) for text in texts[worded]]
    return marks[codes]


def _without(table: Table, rows: np.ndarray, what: str) -> Table:
    if not rows.any():
        return table
    first = table.frame.index[rows.argmax()]
    table.source.notes.append(f"rows left out: {np.count_nonzero(rows):,} {what}, the first in row {first}")
    if rows.all():
        raise table.source.error("there are no rows of data, once those that are no part of the log are left out")
    kept = np.flatnonzero(~rows) if isinstance(table.kept, slice) else table.kept[~rows]
    return Table(table.frame[~rows], table.source, kept)
