"""Turning a column's cells into labels, numbers, flags or dates, and saying where one is wrong."""

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.labels import as_typed, natural_key, plain

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[,.'’\s])\d{3}(?P<more>(?:(?P=mark)\d{3})*)(?P<tail>[.,]\d+)?")
_DAY_MONTH = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](?:\d{4}|\d{2})(?!\d)")
_DATE_LIKE = re.compile(r"\d+[-/.]\d+[-/.]\d+|\d{4}-\d\d$|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.I)
_ABSENT = {"", "na", "nan", "n/a", "null", "none", "#n/a"}
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y", "forced"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "f", "no", "n", "free"), False
)


@dataclass
class Source:
    """Where a table came from, how its text is to be read, and what the reader has noticed so far."""

    name: str
    all_text: bool = False
    decimal: str = "."
    dayfirst: bool | None = None
    missing: str | None = None
    notes: list[str] = field(default_factory=list)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.name}: {problem}")

    def cell_error(self, column: pd.Series, wrong: np.ndarray, problem: str) -> InputError:
        """`problem` is about the first cell that `wrong` marks; {} in it stands for that cell."""
        place = int(np.argmax(wrong))
        value = plain(column.iloc[place])
        shown = "an empty cell" if pd.isna(value) or value == "" else repr(value)[:60]
        where = f"{self.name}, row {column.index[place]}, column {column.name!r}"
        return InputError(f"{where}: {problem.replace('{}', shown, 1)}")


def distinct(column: pd.Series, source: Source) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position among the distinct values, −1 if it is empty, and those values."""
    try:
        codes, raw = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise source.error(f"column {column.name!r} holds lists or records; each cell must be one value") from None
    values = [plain(value) for value in raw]
    kept = [value for value in dict.fromkeys(values) if value != "" and str(value) != source.missing]
    places = {value: place for place, value in enumerate(kept)}
    return np.array([places.get(value, -1) for value in values] + [-1], dtype=np.int32)[codes], kept


def labels(column: pd.Series, source: Source) -> tuple[np.ndarray, list[Any]]:
    """As `distinct`, with the labels in natural order."""
    codes, values = distinct(column, source)
    values = as_typed(values) if source.all_text else values
    order = sorted(range(len(values)), key=lambda place: natural_key(values[place]))
    return np.append(np.argsort(order), -1).astype(np.int32)[codes], [values[place] for place in order]


def _number(value: Any, decimal: str | None) -> float:
    """NaN for an absent value and ∞ for one that is no number. Digits may be grouped unless `decimal` is None."""
    if not isinstance(value, str):
        return float(value) if isinstance(value, int | float) else np.inf
    if value.casefold() in _ABSENT:
        return np.nan
    text = value.replace("−", "-")
    grouped = _GROUPED.fullmatch(text) if decimal else None
    if grouped and (grouped["mark"] != decimal or grouped["more"] or grouped["tail"]):
        text = text.replace(grouped["mark"], "")
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return np.inf


def numbers(column: pd.Series, source: Source, grouped: bool = False) -> np.ndarray:
    """Floats, with NaN where a cell is empty and ∞ where it is not a number."""
    if not grouped or source.decimal == "." or pd.api.types.is_numeric_dtype(column):
        try:
            if not pd.api.types.is_datetime64_any_dtype(column):
                return column.astype(float).to_numpy()
        except (ValueError, TypeError):
            pass
    codes, values = distinct(column, source)
    return np.array([_number(value, source.decimal if grouped else None) for value in values] + [np.nan])[codes]


def whole_numbers(column: pd.Series, source: Source, what: str) -> np.ndarray:
    values = numbers(column, source, grouped=True)
    if not np.isfinite(values).all():
        remedy = "write 0 where there were none" if what == "count" else "every row needs one"
        raise source.cell_error(column, ~np.isfinite(values), f"{{}} is not a {what}; {remedy}")
    if (values < 0).any():
        raise source.cell_error(column, values < 0, f"{{}} is negative; a {what} is a whole number from 0 up")
    if (values > 2**53).any():
        raise source.cell_error(column, values > 2**53, f"{{}} is too large for a {what}; check the column")
    fractional = values != np.round(values)
    if fractional.any():
        other = "," if source.decimal == "." else "."
        hint = f"; if '{source.decimal}' separates thousands, pass decimal='{other}' (--decimal {other})"
        may_be_grouped = _GROUPED.fullmatch(str(column.iloc[int(np.argmax(fractional))]).strip())
        remedy = hint if may_be_grouped else f"; a {what} must be one"
        raise source.cell_error(column, fractional, "{} is not a whole number" + remedy)
    return values.astype(np.int64)


def flags(column: pd.Series, source: Source) -> np.ndarray:
    codes, values = distinct(column, source)
    texts = [str(value).casefold() for value in values]
    unknown = np.array([text not in _FLAGS for text in texts] + [False])[codes]
    if unknown.any():
        raise source.cell_error(column, unknown, "{} is neither true nor false; use 1 and 0")
    return np.array([_FLAGS[text] for text in texts] + [False])[codes]


def _day_comes_first(texts: list[str], column: pd.Series, codes: np.ndarray, source: Source) -> bool:
    found = {place: match for place, text in enumerate(texts) if (match := _DAY_MONTH.match(text))}
    if not found:
        return False
    first, second = (np.array([int(match[part]) for match in found.values()]) for part in (1, 2))
    dayfirst = source.dayfirst if source.dayfirst is not None else bool((first > 12).any())
    places = np.array(list(found))
    impossible = (second if dayfirst else first) > 12
    if impossible.any():
        order = "day" if dayfirst else "month"
        problem = f"{{}} is not a date with the {order} first; write all dates one way"
        raise source.cell_error(column, codes == places[impossible][0], problem)
    if source.dayfirst is None and max(first.max(), second.max()) <= 12 and (first != second).any():
        problem = (
            "{} could have the day or the month first; "
            "pass dayfirst=True or dayfirst=False (--dayfirst or --no-dayfirst)"
        )
        raise source.cell_error(column, codes == places[first != second][0], problem)
    return dayfirst


def _dates(values: list[Any], column: pd.Series, codes: np.ndarray, source: Source) -> pd.DatetimeIndex:
    texts = pd.Series([str(value) for value in values])
    dayfirst = _day_comes_first(texts.tolist(), column, codes, source)
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    for unread, first in ((texts.str.match(_DAY_MONTH.pattern), dayfirst), (dates.isna(), False)):
        unread &= dates.isna()
        dates[unread] = pd.to_datetime(texts[unread], format="mixed", dayfirst=first, errors="coerce", utc=True)
    undated = dates.isna() | ~texts.str.contains(r"\d{4}|\d+\W+\w+\W+\d+")
    if undated.any():
        raise source.cell_error(column, undated.to_numpy()[codes], "{} is not a full date; write it as 2024-03-31")
    return pd.DatetimeIndex(dates).tz_localize(None)


def times(column: pd.Series, source: Source) -> tuple[np.ndarray, pd.Index]:
    """Each cell's rank in time and the sorted labels: numbers, dates, or text such as `week 3`."""
    codes, values = distinct(column, source)
    if (codes < 0).any():
        raise source.cell_error(column, codes < 0, "{} gives the row no place in time; fill it in")
    parsed = np.array([_number(value, source.decimal) for value in values])
    dated = [isinstance(value, date) or bool(_DATE_LIKE.search(str(value))) for value in values]
    if np.isfinite(parsed).all():
        keys = pd.Index([plain(value) for value in parsed])
    elif any(dated):
        keys = _dates(values, column, codes, source)
    elif np.isfinite(parsed).any():
        raise source.cell_error(column, ~np.isfinite(parsed)[codes], "{} is not a number like the other cells")
    elif len({re.sub(r"\d+", "0", str(value)) for value in values}) == 1:
        ranks, names = labels(column, source)
        return ranks, pd.Index(names)
    else:
        source.notes.append(f"the labels in {column.name!r} have no order of their own: the file's order is used")
        return codes, pd.Index(values)
    ranks, ordered = pd.factorize(keys, sort=True)
    return ranks[codes], ordered
