"""When each arm was on offer, from its first and last date, batch or round."""

import datetime
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError, listing
from bayes_ilite.logs.data import LogData
from bayes_ilite.logs.labels import position_of, step_label
from bayes_ilite.logs.reading import dates

_DAY = pd.Timedelta(days=1)


def are_spans(given: Any) -> bool:
    """Whether it maps arms to (first, last) pairs, or lists of them, and not to columns of True and False."""

    def is_column(value: Any) -> bool:
        return hasattr(value, "dtype") or (isinstance(value, list) and (len(value) > 2 or _are_flags(value)))

    return isinstance(given, Mapping) and all(_are_pairs(x) or not is_column(x) for x in given.values())


def _are_flags(values: list[Any]) -> bool:
    return all(isinstance(value, bool) for value in values)


def _are_pairs(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(pair, list | tuple) for pair in value)


def span_labels(log: LogData) -> pd.Index:
    """What a span's ends are compared with in each step: its batch if the log has batches, else its round."""
    if log.batch_labels is None:
        return pd.Index(log.rounds)
    return log.batch_labels if log.counts is not None else log.batch_labels.repeat(np.diff(log.batch_starts))


def marks_within(spans: Mapping[Any, Any], arms: Sequence[Any], steps: pd.Index, date_form: str | None) -> np.ndarray:
    """(step, arm) marks, where `steps` labels each. Both ends count, and None leaves one open."""
    marks = np.ones((len(steps), len(arms)), dtype=bool)
    for arm, given in spans.items():
        inside = np.zeros(len(steps), dtype=bool)
        for span in given if _are_pairs(given) else [given]:
            if not isinstance(span, list | tuple) or len(span) != 2:
                raise InputError(
                    f"offered needs (first, last) for arm {arm!r}, with None for an open end; not {span!r}"
                )
            if not (found := _between(span[0], span[1], steps, date_form)).any():
                extent = f"from {step_label(steps[0])} to {step_label(steps[-1])}"
                raise InputError(f"offered has arm {arm!r} on offer in {tuple(span)}, but the log runs {extent}")
            inside |= found
        marks[:, position_of(arm, arms, "the offered arm", "arms")] = inside
    return marks


def _between(first: Any, last: Any, steps: pd.Index, date_form: str | None) -> np.ndarray:
    keys: Any = steps
    if isinstance(steps, pd.DatetimeIndex):
        ends = [None if end is None else _date(end, steps, date_form) for end in (first, last)]
        if ends[1] is not None and ends[1] == ends[1].normalize() and not (isinstance(last, str) and ":" in last):
            # A last day counts whole.
            ends[1] += _DAY - pd.Timedelta(1, "us")
    elif steps.dtype.kind in "iuf":
        ends = [None if end is None else _number(end, steps) for end in (first, last)]
    else:
        keys, labels = pd.factorize(steps)
        ends = [None if end is None else position_of(end, [*labels], "batch", "batches") for end in (first, last)]
    inside = np.ones(len(steps), dtype=bool)
    for end, holds in zip(ends, (np.greater_equal, np.less_equal), strict=True):
        inside &= True if end is None else np.asarray(holds(keys, end))
    return inside


def _date(end: Any, steps: pd.DatetimeIndex, date_form: str | None) -> pd.Timestamp:
    found = dates.asked_for(end, steps, date_form) if isinstance(end, str | datetime.date | np.datetime64) else None
    if pd.isna(found):
        raise InputError(f"offered needs dates, as the log has, such as {str(steps[0].date())!r}; not {end!r}")
    return found


def _number(end: Any, steps: pd.Index) -> float:
    found = pd.to_numeric(end, errors="coerce") if isinstance(end, str | numbers.Real) else np.nan
    if pd.isna(found):
        raise InputError(f"offered needs numbers like the log's, which are {listing(steps.unique(), 3)}; not {end!r}")
    return float(found)


def are_dated(spans: Mapping[Any, Any]) -> bool:
    """Whether some end is no number."""
    pairs = [pair for given in spans.values() for pair in (given if _are_pairs(given) else [given])]
    ends = [end for pair in pairs if isinstance(pair, list | tuple) for end in pair if end is not None]
    return any(not str(end).isdecimal() and not isinstance(end, numbers.Real) for end in ends)
