"""Turning a column's cells into labels, numbers or flags, and saying where one is wrong."""

import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_ilite.logs.labels import ABSENT, FORMULA_LIKE, as_typed, case_twins, natural_key, near_twins, plain
from bayes_ilite.logs.reading.source import BLANK_REMEDY, Source

TEXT = pd.ArrowDtype(pa.string())
# Stands for a blank count until the offers are known.
BLANK = -1
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[,.'’\s])\d{3}(?P<more>(?:(?P=mark)\d{3})*)(?P<tail>[.,]\d+)?")
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y", "forced"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "f", "no", "n", "free"), False
)


def unescaped(text: Any) -> Any:
    """Without the apostrophe that our own CSV files put before a label that looks like a formula."""
    return text[1:] if isinstance(text, str) and text.startswith("'") and FORMULA_LIKE.match(text) else text


def spelling(label: Any) -> str:
    """One for 1, 1.0 and their texts."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", str(label))


def is_empty(column: pd.Series) -> np.ndarray:
    if column.dtype == TEXT:
        return np.array(pc.fill_null(pc.equal(pc.utf8_trim_whitespace(pa.array(column)), ""), True))
    if column.dtype.kind in "iufbmM":
        return column.isna().to_numpy(copy=True)
    if is_coded(column):
        empty = np.flatnonzero(is_empty(pd.Series(column.cat.categories)))
        return np.isin(column.array.codes, [-1, *empty]) if len(empty) else column.array.codes < 0
    return (column.isna() | (column.astype(str).str.strip() == "")).to_numpy(dtype=bool, copy=True)


def is_coded(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def is_ordered(column: pd.Series) -> bool:
    return is_coded(column) and bool(column.dtype.ordered)


def factorized(column: pd.Series, source: Source) -> tuple[np.ndarray, pd.Index]:
    """Each cell's position among the distinct cells, or −1 if it is absent; an ordered categorical keeps its order."""
    if is_coded(column):
        codes, labels = column.array.codes, column.cat.categories
        used = np.zeros(len(labels) + 1, dtype=bool)
        used[codes] = True
        return codes if used[:-1].all() else _recoded(codes, np.cumsum(used[:-1]) - 1), labels[used[:-1]]
    try:
        return pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise source.error(f"column {column.name!r} holds lists or records; each cell must be one value") from None


def _recoded(codes: np.ndarray, places: Any) -> np.ndarray:
    """Each code's entry in `places`, with −1 kept."""
    return codes if np.array_equal(places, np.arange(len(places))) else np.array([*places, -1], dtype=np.int32)[codes]


def distinct(column: pd.Series, source: Source) -> tuple[np.ndarray, list[Any]]:
    """As `factorized`, with plain values and without the empty one."""
    codes, raw = factorized(column, source)
    values = [plain(value) for value in raw.tolist()]
    values = [unescaped(value) for value in values] if source.all_text else values
    kept = [value for value in dict.fromkeys(values) if value != ""]
    places = {value: place for place, value in enumerate(kept)}
    return _recoded(codes, [places.get(value, -1) for value in values]), kept


def missing_labels(source: Source) -> set[str]:
    given = source.missing if isinstance(source.missing, list | tuple | set) else [source.missing]
    return {spelling(plain(label)) for label in given if label is not None}


def labels(
    column: pd.Series, source: Source, declared: Collection[Any] = (), missed: Collection[str] = ()
) -> tuple[np.ndarray, list[Any]]:
    """As `distinct`, in natural order and without the `missed` ones.

    Joining two exports leaves both 1 and 1.0, which are one label unless both are `declared`.
    """
    codes, values = distinct(column, source)
    spellings = [spelling(value) for value in values]
    if len(set(spellings)) < len(values) and not set(map(str, declared)) >= set(map(str, values)):
        source.notes.append(f"in {column.name!r}, labels such as 1 and 1.0 are the same")
        values = spellings if source.all_text else as_typed(spellings)
    kept = [value for value in dict.fromkeys(values) if spelling(value) not in missed]
    if not declared and not case_twins(kept) and (twins := near_twins(kept)):
        cause = f"{twins[0]!r} and {twins[1]!r} in column {column.name!r} look alike but are kept apart"
        source.doubt("twins", cause, "use one spelling, or if they are two arms list them with arms= (--arms)")
    typed = dict(zip(kept, as_typed(kept) if source.all_text else kept, strict=True))
    kept = kept if is_ordered(column) else sorted(kept, key=lambda value: natural_key(typed[value]))
    places = {value: place for place, value in enumerate(kept)}
    return _recoded(codes, [places.get(value, -1) for value in values]), [typed[v] for v in kept]


def number(value: Any, decimal: str | None) -> float:
    """NaN for an absent value and ∞ for one that is no number. Digits may be grouped unless `decimal` is None."""
    if not isinstance(value, str):
        return float(value) if isinstance(value, int | float | Decimal) else np.inf
    if value.casefold() in ABSENT:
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
    if column.dtype.kind in "mM":
        return np.where(column.isna(), np.nan, np.inf)
    plain_digits = not grouped or source.decimal_mark == "." or pd.api.types.is_numeric_dtype(column)
    if plain_digits and not is_coded(column):
        with suppress(ValueError, TypeError):
            if column.dtype == TEXT:
                texts = pa.array(column)
                empty = pc.equal(pc.binary_length(texts), 0)
                return np.asarray(
                    (pc.if_else(empty, None, texts) if pc.any(empty).as_py() else texts).cast(pa.float64())
                )
            return column.astype(float).to_numpy()
    codes, values = distinct(column, source)
    found, missed = (
        np.array([number(v, source.decimal_mark if grouped else None) for v in values]),
        missing_labels(source),
    )
    found[np.isinf(found) & np.array([str(value) in missed for value in values], dtype=bool)] = np.nan
    return np.append(found, np.nan)[codes]


def whole_numbers(column: pd.Series, source: Source, what: str) -> np.ndarray:
    if column.dtype == np.int64 and column.min() >= 0 and column.max() <= 2**53:
        return column.to_numpy(copy=True)
    values = numbers(column, source, grouped=True)
    blank = np.isnan(values) & (what == "count" and source.allows_blanks)
    values = np.where(blank, 0, values)
    if not np.isfinite(values).all():
        is_blank = what == "count" and np.isnan(values[~np.isfinite(values)][0])
        remedy = (
            BLANK_REMEDY if is_blank else "write 0 where there were none" if what == "count" else "every row needs one"
        )
        raise source.cell_error(column, ~np.isfinite(values), f"{{}} is not a {what}; {remedy}")
    if (values < 0).any():
        raise source.cell_error(column, values < 0, f"{{}} is negative; a {what} is a whole number from 0 up")
    if (values > 2**53).any():
        raise source.cell_error(column, values > 2**53, f"{{}} is too large for a {what}; check the column")
    mark, other = (".", ",") if source.decimal_mark == "." else (",", ".")
    thousands = f"if '{mark}' separates thousands, pass decimal='{other}' (--decimal {other})"
    fractional = values != np.round(values)
    if fractional.any():
        may_be_grouped = _GROUPED.fullmatch(str(column.iloc[int(np.argmax(fractional))]).strip())
        usual = (
            "give the numbers of pulls, not shares or percentages; or pass users= (--users)"
            if what == "count"
            else f"a {what} must be one"
        )
        raise source.cell_error(
            column, fractional, f"{{}} is not a whole number; {thousands if may_be_grouped else usual}"
        )
    if what == "count" and source.decimal is None and not pd.api.types.is_numeric_dtype(column):
        padded = [text for text in map(str, distinct(column, source)[1]) if text.endswith(f"{mark}000")]
        if padded and all(_GROUPED.fullmatch(text) and len(text) <= 7 for text in padded):
            cause = f"the count {padded[0]!r} is read as {padded[0][:-4]}"
            source.doubt("thousands", cause, f"{thousands}, and if not, decimal='{mark}'")
    return np.where(blank, BLANK, values).astype(np.int64)


def are_flags(column: pd.Series) -> bool:
    """Mostly, so that one damaged cell is reported."""
    texts = [str(plain(cell)).casefold() for cell in column[~is_empty(column)]]
    return 2 * sum(text in _FLAGS for text in texts) > len(texts)


def flags(column: pd.Series, source: Source) -> np.ndarray:
    codes, values = distinct(column, source)
    known = dict.fromkeys(map(str.casefold, missing_labels(source)), False) | _FLAGS
    texts = [str(value).casefold() for value in values]
    unknown = np.array([text not in known for text in texts] + [False])[codes]
    if unknown.any():
        raise source.cell_error(column, unknown, "{} is neither true nor false; use 1 and 0")
    return np.array([known[text] for text in texts] + [False])[codes]
