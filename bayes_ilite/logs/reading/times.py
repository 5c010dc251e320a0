"""A column's order in time. Rows are reordered only by a key that is certain."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.labels import natural_key
from bayes_ilite.logs.reading import cells, dates, runs
from bayes_ilite.logs.reading.dates import Cycle
from bayes_ilite.logs.reading.headers import time_unit
from bayes_ilite.logs.reading.source import KEEP_ORDER, Source

PERIODS = {"quarter": 4, "month": 12, "week": 53, "date": 31, "day": 31, "hour": 24, "minute": 60}
_FORM_WORDS = {"%Y": "year", "%y": "year", "%m": "month", "%b": "month", "%d": "day"}


class Times(NamedTuple):
    """`keys` sort the rows of an episode, and `codes` are the rows' positions in `labels`."""

    keys: np.ndarray
    codes: np.ndarray
    labels: pd.Index


class Strands(NamedTuple):
    """Each row's episode, and the rows that a file lists in order: an episode's or, with counts, one arm's in it."""

    episode: np.ndarray
    strand: np.ndarray


def read_times(column: pd.Series, strands: Strands, source: Source, inner: bool = False) -> Times:
    """`inner` is for a week within its year or an hour within its day, which cannot wrap."""
    # Looking for repeats in a long column of timestamps costs more than reading every cell.
    various = column.dtype == cells.TEXT and column.iloc[:10_000].nunique() > 1000
    codes, raw = (np.arange(len(column)), pd.Index(column)) if various else cells.factorized(column, source)
    empty = np.append(cells.is_empty(pd.Series(raw)), True)
    if codes.min() < 0 or empty[:-1].any():
        raise source.cell_error(
            column, empty[codes], "{} gives the row no place in time; fill it in, or remove a total"
        )
    if source.order == "file":
        return _in_file_order(column, codes, raw, strands, source)
    if cells.is_ordered(column):
        return Times(codes, codes, pd.Index(raw.tolist()))
    if dated := _dated(column, codes, raw, source):
        return dated
    numbers = cells.numbers(pd.Series(raw, name=column.name), source, grouped=True)
    finite = np.isfinite(numbers)
    counted = finite.all() and not _may_be_day_and_month(raw, numbers, column)
    if not counted and (cycles := dates.partial_dates(pd.Series(map(str, raw)), source.dayfirst)):
        certain = inner and len(cycles) == 1 and cycles[0].period != 7
        keys = cycles[0].places[codes] if certain else _round_a_cycle(cycles, codes, column, strands, source)
        return Times(keys, codes, pd.Index([str(label).strip() for label in raw]))
    if finite.all():
        keys = numbers[codes] if inner else _counted(numbers, codes, column.name, column, strands, source)
        whole = not (numbers % 1).any() and np.abs(numbers).max() < 2**63
        return Times(keys, codes, pd.Index(numbers.astype(np.int64) if whole else numbers))
    if finite.any():
        raise source.cell_error(column, ~finite[codes], "{} is not a number like the other cells")
    codes, values = cells.distinct(column, source)
    return Times(_worded(values, codes, column, strands, source), codes, pd.Index(values))


def _in_file_order(column: pd.Series, codes: np.ndarray, raw: pd.Index, strands: Strands, source: Source) -> Times:
    """The labels are still dates or numbers where that is plain."""
    try:
        dated = _dated(column, codes, raw, source)
    except InputError:
        dated = None
    codes, labels = dated[1:] if dated else cells.labels(column, source)
    return Times(runs.by_appearance(strands.episode, codes), codes, pd.Index(labels))


def _dated(column: pd.Series, codes: np.ndarray, raw: pd.Index, source: Source) -> Times | None:
    raw = raw.to_timestamp() if isinstance(raw, pd.PeriodIndex) else raw
    if isinstance(raw, pd.DatetimeIndex):
        local, instants = (raw.tz_localize(None), raw.tz_convert(None)) if raw.tz else (raw, raw)
        return _with_zones(local, instants, codes, source)
    texts = pd.Series(raw) if raw.dtype == cells.TEXT else pd.Series(raw.astype(str), dtype=cells.TEXT)
    if time_unit(column.name) == "date" and not texts.iloc[:1000].str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d").all():
        texts = texts.str.replace(r"^(\d\d?)(\d\d)((?:19|20)\d\d)$", r"\1/\2/\3", regex=True)
    if np.isfinite(cells.numbers(texts.iloc[:100], source, grouped=True)).all():
        return None
    found = dates.full_dates(texts, source.dayfirst)
    if found is None:
        return None
    form, local = next(iter(found.local.items()))
    if local.hasnans:
        how = f"as {_form_words(form)}, like the others" if local.notna().any() else f"with dayfirst={source.dayfirst}"
        raise source.cell_error(column, local.isna()[codes], f"{{}} is not a date {how}; write all dates one way")
    (form, local), *others = dates.likeliest(found.local).items()
    if others:
        problem = (
            "{} could have the day or the month first; "
            "pass dayfirst=True or dayfirst=False (--dayfirst or --no-dayfirst)"
        )
        raise source.cell_error(column, (local != others[0][1])[codes], problem)
    if form != dates.ISO:
        source.notes.append(f"the dates in {column.name!r} are read as {_form_words(form)}")
        source.date_form = source.date_form or form
    return _with_zones(local, local - found.offset, codes, source)


def _form_words(form: str) -> str:
    return "-".join(_FORM_WORDS[part] for part in form.split())


def _with_zones(local: pd.DatetimeIndex, instants: pd.DatetimeIndex, codes: np.ndarray, source: Source) -> Times:
    """Labels keep the wall clock, unless it went back and so names two moments alike."""
    if not local.equals(instants) and local.nunique() < instants.nunique():
        source.notes.append("times are given in UTC, since the local clock repeats")
        local = instants
    return Times(instants.asi8[codes], codes, local.rename(None))


def _may_be_day_and_month(values: pd.Index, numbers: np.ndarray, column: pd.Series) -> bool:
    """30.01 is a number too. It is left as one if the file is in that order and nothing speaks of dates."""
    dotted = all(re.fullmatch(r"\d\d?\.\d\d?", str(value).strip()) for value in values)
    return dotted and (time_unit(column.name) in ("date", "day") or bool((np.diff(numbers) < 0).any()))


def _worded(values: list[Any], codes: np.ndarray, column: pd.Series, strands: Strands, source: Source) -> np.ndarray:
    """Labels that differ only in their numbers, such as `week 3`, go by those. Others have only the file's order."""
    numbers = [[int(digits) for digits in re.findall(r"\d+", str(value))] for value in values]
    patterns = {re.sub(r"\d+", "0", str(value)) for value in values}
    unread = f"the labels in {column.name!r} may be dates in a form that is not known, such as {values[0]!r}"
    if len(patterns) > 1 or not numbers[0]:
        source.notes.append(f"the labels in {column.name!r} have no order of their own: the file's order is used")
        if min(map(len, numbers)) > 1:
            source.doubt("order", unread, f"write them as 2024-03-31, or if the file is in order pass {KEEP_ORDER}")
        return runs.by_appearance(strands.episode, codes)
    varying = [np.array(field) for field in zip(*numbers, strict=True) if len(set(field)) > 1]
    if len(varying) == 1 and varying[0].dtype == np.int64:
        word = re.sub(r"[\W\d_]+", "", patterns.pop()).casefold()
        name = "week" if word in ("w", "kw", "cw") else word if time_unit(word) else column.name
        return _counted(varying[0], codes, name, column, strands, source)
    years = [field for field in varying if field.min() >= 1900 and field.max() < 2100]
    order = sorted(range(len(values)), key=lambda k: ([year[k] for year in years], natural_key(values[k])))
    keys = np.argsort(order)[codes]
    certain = years and (len(varying) == 2 or years[0] is varying[0])
    if not certain and (_steps(keys, strands.strand) < 0).any():
        cause = f"the rows are sorted by the numbers in {column.name!r}, from the left, as in {values[0]!r}"
        source.doubt("order", cause, f"write dates as 2024-03-31, or if the file is in order pass {KEEP_ORDER}")
    return keys


def _steps(keys: np.ndarray, strand: np.ndarray) -> np.ndarray:
    """The changes from row to row within each strand."""
    order = runs.sorting(strand)
    keys, strand = keys[order], strand[order]
    moved = np.flatnonzero((keys[1:] != keys[:-1]) & (strand[1:] == strand[:-1]))
    return keys[moved + 1] - keys[moved]


def _counted(
    numbers: np.ndarray, codes: np.ndarray, name: Any, column: pd.Series, strands: Strands, source: Source
) -> np.ndarray:
    """Numbers are certain unless they reach both ends of their unit's cycle, or count up, drop and leave a hole."""
    keys, span, period = numbers[codes], np.ptp(numbers), PERIODS.get(time_unit(name) or "", 0)
    if numbers.max() > period and time_unit(name) == "day":
        period = 366
    if numbers.max() <= period and span >= period * 2 / 3:
        return _round_a_cycle([Cycle(numbers, period)], codes, column, strands, source, numeric=True)
    steps = _steps(keys, strands.strand)
    if ((steps == 1) | (steps == -span)).all() and (steps < 0).any() and 2 < len(np.unique(numbers)) <= span:
        cause = f"{column.name!r} counts up to {numbers.max():g} and starts again, yet the rows are sorted by it"
        source.doubt("order", cause, f"if the file is in order, pass {KEEP_ORDER}")
    return keys


def _round_a_cycle(
    cycles: list[Cycle], codes: np.ndarray, column: pd.Series, strands: Strands, source: Source, numeric: bool = False
) -> np.ndarray:
    """The file's order if it goes forward, and less than once round. Else the tightest reading, with a doubt."""
    for places, period in cycles:
        keys, (widest, across) = places[codes], _gaps(places, period)[1:]
        steps = _steps(keys, strands.strand)
        # 1, 2, 51, 52 is what a spreadsheet makes of 51, 52, 1, 2.
        sorted_over_the_end = widest > period / 2 and across <= period / 7
        if (steps > 0).all() and not sorted_over_the_end:
            return keys
        forward = (steps % period <= period / 2).all()
        since_start = (keys - keys[runs.first_rows(strands.episode)][strands.episode]) % period
        if forward and (_steps(since_start, strands.strand) > 0).all() and (steps < 0).any():
            source.notes.append(f"{column.name!r} starts again part of the way through: the file's order is kept")
            return since_start
        if numeric and not forward and not sorted_over_the_end:
            return keys
    places, period = max(cycles, key=lambda cycle: _gaps(*cycle)[1])
    keys = places[codes]
    keys = keys if numeric and (steps > 0).all() else (keys - _gaps(places, period)[0]) % period
    first, last = (str(column.iloc[row]).strip() for row in (keys.argmin(), keys.argmax()))
    source.doubt(
        "order",
        f"the order of {column.name!r} is not certain, and is taken to run once from {first!r} to {last!r}",
        f"give full dates, or put the file in order and pass {KEEP_ORDER}",
    )
    return keys


def _gaps(places: np.ndarray, period: float) -> tuple[float, float, float]:
    """The place after the widest gap round the cycle, that gap, and the gap across the cycle's end."""
    ordered = np.unique(places)
    gaps = np.diff(ordered, prepend=ordered[-1] - period)
    # Lengths of months and years vary, so a gap must be clearly the wider.
    widest = gaps.argmax() if gaps.max() > 2 * gaps[0] else 0
    return ordered[widest], gaps[widest], gaps[0]
