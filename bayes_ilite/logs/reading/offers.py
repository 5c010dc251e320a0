"""Which arms were on offer: from columns, from a table of marks, or from the cells that are filled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import listing
from bayes_ilite.logs.data import MISSED, LogData
from bayes_ilite.logs.labels import find
from bayes_ilite.logs.layout import Layout
from bayes_ilite.logs.reading import cells
from bayes_ilite.logs.reading.headers import arm_offered, several
from bayes_ilite.logs.reading.source import FILLED, SAY_WHEN, Source
from bayes_ilite.logs.reading.spans import are_spans
from bayes_ilite.logs.reading.table import spaced

# Each arm's flags by its name, or (row, arm) marks.
Offers = Mapping[Any, pd.Series] | np.ndarray


def split_off_offers(frame: pd.DataFrame, source: Source) -> tuple[pd.DataFrame, Offers]:
    """The table without its `offered_<arm>` columns; and those, or the `offered=` option if that is a table."""
    mapped = {role: header for role, header in source.columns.items() if arm_offered(role)}
    if absent := [header for header in mapped.values() if header is not None and header not in frame.columns]:
        raise source.error(f"no column is named {absent[0]!r}; the columns are {listing(frame.columns, 20)}")
    spoken_for = [*mapped, *(header for given in source.columns.values() for header in several(given))]
    named = [header for header in frame.columns if arm_offered(header) and header not in spoken_for]
    flagged = {header: header for header in named if cells.are_flags(frame[header].iloc[spaced(len(frame))])}
    columns = {arm_offered(role): frame[header] for role, header in (flagged | mapped).items() if header is not None}
    stated = stated_offers(len(frame), source)
    if not columns:
        return frame, stated
    if len(stated):
        raise source.error("it has offered_<arm> columns, so offered= cannot be a table too")
    source.has_offer_columns = True
    source.notes.append(f"on offer: {listing(column.name for column in columns.values())}")
    return frame.drop(columns=[column.name for column in columns.values()]), columns


def stated_offers(rows: int, source: Source) -> Offers:
    """The `offered=` option, if it is a table with a row for each of these."""
    given = source.offered
    if given is None or isinstance(given, str) or are_spans(given):
        return {}
    if isinstance(given, Mapping | pd.DataFrame) and not isinstance(getattr(given, "columns", None), pd.RangeIndex):
        columns = {arm: as_marks(np.reshape(np.asarray(given[arm]), (-1, 1)), rows, source) for arm in given}
        return {arm: pd.Series(marks[:, 0], name=arm) for arm, marks in columns.items()}
    return as_marks(given, rows, source)


def as_marks(given: Any, rows: int, source: Source) -> np.ndarray:
    try:
        marks = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        marks = np.array(np.nan)
    if marks.ndim != 2 or not np.isin(marks, (0, 1)).all():
        raise source.error(
            "offered must be a (row, arm) table of True and False, or arms' spans as in {'C': ('2025-01-04', None)}"
        )
    if len(marks) != rows:
        raise source.error(f"offered has {len(marks):,} rows, and needs one for each of the {rows:,}")
    return marks.astype(bool)


def taken(offers: Offers, rows: Any) -> Offers:
    return offers[rows] if isinstance(offers, np.ndarray) else {arm: x.iloc[rows] for arm, x in offers.items()}


def marks_by_row(offers: Offers, arms: list[Any], source: Source) -> np.ndarray | None:
    """An arm with no column is always on offer."""
    if isinstance(offers, np.ndarray):
        if offers.shape[1] != len(arms):
            raise source.error(
                f"offered has {offers.shape[1]} columns, not one for each of the arms {listing(arms)}; "
                "name any arm that was never played in arms="
            )
        return offers
    places = {name: find(name, arms) for name in offers}
    if strangers := [offers[name].name for name, place in places.items() if place is None]:
        if source.offered is not None:
            raise source.error(f"offered names {listing(strangers)}, but the arms are {listing(arms)}")
        cause = f"{listing(strangers)} may say when an arm was on offer, but names none of the arms"
        source.doubt("offers", cause, f"list all the arms with arms= (--arms), or rename it; they are {listing(arms)}")
    by_place = {place: offers[name] for name, place in places.items() if place is not None}
    if not by_place:
        return None
    marks = np.ones((len(next(iter(by_place.values()))), len(arms)), dtype=bool)
    for place, column in by_place.items():
        marks[:, place] = cells.flags(column, source)
    return marks


def with_offers(log: LogData, marks: np.ndarray | None, own: np.ndarray | None, source: Source) -> LogData:
    """`marks` are by row and arm. With counts, `own` may say of each row whether its own arm was on offer."""
    if log.counts is None:
        if source.offers_filled:
            raise source.error(f"offered={FILLED!r} is for counts, and this log has a row a round; {SAY_WHEN}")
        return replace(log, offered=None if marks is None else np.array(marks, order="C"))
    if marks is None and own is None:
        return log
    batch = Layout(log).batch_of(np.arange(len(log.actions)))
    offered = np.full((log.n_batches, log.n_arms), not source.offers_filled)
    if own is not None:
        offered[batch[log.actions != MISSED], log.actions[log.actions != MISSED]] = own[log.actions != MISSED]
    if marks is not None:
        by_batch = marks[log.batch_starts[:-1]]
        if (differs := (marks != by_batch[batch]).any(axis=1)).any():
            raise source.error(
                f"the rows of {Layout(log).name_row(int(differs.argmax()))} disagree on what was offered"
            )
        offered &= by_batch
    return replace(log, offered=offered)


def checked_offers(log: LogData, source: Source) -> LogData:
    """With its blank counts as 0, and without `offered` if that is always every arm."""
    layout, offered = Layout(log), log.offered
    if offered is None:
        offered = np.broadcast_to(True, (layout.step_starts[-1], log.n_arms))
        if log.counts is None:
            return log
    rows = np.flatnonzero(log.actions != MISSED)
    on_offer = offered[layout.step_of(rows), log.actions[rows]]

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            row = int(rows[wrong.argmax()])
            raise source.error(f"arm {log.arms[log.actions[row]]!r} {problem.format(layout.name_row(row))}")

    counts = np.ones(len(rows)) if log.counts is None else log.counts[rows]
    refuse(
        on_offer & (counts == cells.BLANK),
        "has no number at {}, where it is on offer; write 0 if it had no pulls, or correct the offer",
    )
    refuse(
        ~on_offer & (counts > 0) & ~log.forced[rows],
        "is chosen at {}, where it is not on offer; correct the offer, or mark such pulls as forced",
    )
    if log.probabilities is not None and (wrong := (log.probabilities > 0) & ~offered).any():
        step, arm = np.argwhere(wrong)[0]
        where = layout.name_row(int(layout.step_rows[step]))
        raise source.error(f"arm {log.arms[arm]!r} has a probability at {where}, where it is not on offer")
    counted = None if log.counts is None else np.maximum(log.counts, 0)
    return replace(log, counts=counted, offered=None if offered.all() else offered)
