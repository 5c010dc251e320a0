"""Labels of arms, episodes and subjects: kept as given, and ordered as a person would order them."""

import numbers
import re
from collections.abc import Callable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from bayes_ilite.errors import InputError, listing

ABSENT = {"", "na", "nan", "n/a", "null", "none", "#n/a", "<na>"}
# What a spreadsheet would run as a formula, after any apostrophes.
FORMULA_LIKE = re.compile(r"'*[=+\-@\t\r]")


def plain(label: Any) -> Any:
    """A Python value for a NumPy one; pandas turns whole numbers to floats beside a missing value."""
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    if isinstance(label, str):
        return label.strip()
    return int(label) if isinstance(label, float) and label.is_integer() else label


def as_typed(texts: Sequence[Any]) -> list[Any]:
    """Numbers if every label prints back exactly as it was typed, so `007` and `1.50` stay text."""
    try:
        values = [int(text) if text.lstrip("-").isdigit() else float(text) for text in texts]
    except (ValueError, AttributeError):
        return list(texts)
    same = all(str(value) == text and abs(value) < 2**53 for value, text in zip(values, texts, strict=True))
    return [plain(value) for value in values] if same and len(set(values)) == len(values) else list(texts)


def natural_key(label: Any) -> tuple[Any, ...]:
    """Numbers by value, then text with `arm2` before `arm10`."""
    if isinstance(label, numbers.Real):
        return (0, label)
    parts = re.split(r"(\d+)", str(label).casefold())
    return (1, [int(part) if place % 2 else part for place, part in enumerate(parts)], str(label))


def _folded(label: Any) -> str:
    return normalize("NFC", str(label).strip().casefold())


def find(label: Any, known: Sequence[Any]) -> int | None:
    """By value, else by spelling (a command line gives `1` as text), else by spelling in any letter case."""
    for key in (lambda value: value, str, _folded):
        matches = [place for place, value in enumerate(known) if key(value) == key(label)]
        if len(matches) == 1:
            return matches[0]
    return None


def position_of(label: Any, known: Sequence[Any], name: str, plural: str) -> int:
    place = find(label, known)
    if place is None:
        raise InputError(f"{name} {label!r} is not one of the log's {plural}: {listing(known)}")
    return place


def step_label(label: Any) -> str:
    """A round or batch as a reader would write it."""
    return str(label).removesuffix(" 00:00:00")


def case_twins(labels: Sequence[Any]) -> tuple[str, str] | None:
    """Two labels that differ only by letter case, if there are any."""
    return _twins(labels, _folded)


def near_twins(labels: Sequence[Any]) -> tuple[str, str] | None:
    """Two that differ only by spaces, a full stop at the end or the width of their letters."""
    return _twins(labels, lambda label: "".join(normalize("NFKC", label).split()).rstrip("."))


def _twins(labels: Sequence[Any], key: Callable[[str], str]) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str) and seen.setdefault(key(label), label) != label:
            return seen[key(label)], label
    return None
