"""The arms of a log, and the probabilities logged for them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite import limits
from bayes_ilite.errors import listing
from bayes_ilite.logs.labels import as_typed, case_twins, find, natural_key, plain
from bayes_ilite.logs.reading import cells
from bayes_ilite.logs.reading.source import Source, option

MOST_DIGITS = 8
# These may also be arms, so they are doubted only where rare.
_NO_ANSWER = {"none", "-", "?", ".", "miss", "missed", "missing", "timeout", "no response", "total"}
_NO_ANSWER |= {"-1", "-9", "-99", "-999", "99", "999", "9999"}


def declared_arms(arms: Any, source: Source) -> list[Any]:
    if isinstance(arms, str) or not hasattr(arms, "__iter__"):
        raise source.error(f"arms must be a list of labels, not {arms!r}")
    names = [plain(arm) for arm in arms]
    if len({str(name) for name in names}) < len(names) or len(set(names)) < len(names):
        raise source.error(f"arms lists a label twice: {listing(names)}")
    return names


def read_arms(
    column: pd.Series, arms: Sequence[Any] | None, source: Source, counted: bool = False
) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the arms, −1 where the cell is empty, and the arms' labels."""
    declared = [] if arms is None else declared_arms(arms, source)
    codes, seen = cells.labels(column, source, declared, cells.missing_labels(source))
    nearly_all_different = len(seen) > max(50, len(column) / 2) and arms is None and not counted
    if max(len(seen), len(declared)) > limits.ARMS or nearly_all_different:
        raise source.error(
            f"column {column.name!r} has {len(seen):,} different labels in {len(column):,} rows, too many for arms "
            f"(the limit is {limits.ARMS}). Is it a user ID? Name the arm column with {option('arm')}"
        )
    if arms is None:
        if twins := case_twins(seen):
            raise source.error(
                f"the arms {twins[0]!r} and {twins[1]!r} differ only by case; list the arms with arms= (--arms), "
                "giving one spelling to merge them or both to keep them apart"
            )
        if not counted and (marks := _marks_of_no_answer(codes, seen)):
            flags = " ".join(f"--missing={str(mark)!r}" for mark in marks)
            remedy = f"pass missing={marks if marks[1:] else marks[0]!r} ({flags}), or list them with arms= (--arms)"
            source.doubt("missing", f"the arms include {listing(marks)}, which may mark a missed round", remedy)
        return codes, seen
    names = declared
    places = [find(label, names) for label in seen]
    if None in places:
        stranger = codes == places.index(None)
        raise source.cell_error(column, stranger, f"{{}} is not among the declared arms {listing(names)}; add it")
    return np.array([*places, -1], dtype=np.int32)[codes], names


def _marks_of_no_answer(codes: np.ndarray, labels: list[Any]) -> list[Any]:
    texts = [cells.spelling(label).casefold() for label in labels]

    def is_rare(place: int) -> bool:
        """Below an even share; well below for -1 beside 0 or 99 beside 98, which may be arms in a row."""
        in_a_row = {"-1": "0", "99": "98"}.get(texts[place]) in texts
        return len(labels) > 2 and int(np.sum(codes == place)) * len(labels) * (1 + in_a_row) <= len(codes)

    absent = cells.ABSENT - _NO_ANSWER
    return [labels[k] for k, text in enumerate(texts) if text in absent or (text in _NO_ANSWER and is_rare(k))]


def with_logged_arms(
    actions: np.ndarray, names: list[Any], logged: Mapping[Any, pd.Series]
) -> tuple[np.ndarray, list[Any]]:
    """Add the arms that were never played but have a column of their own."""
    matched = [find(name, names) is not None for name in logged]
    if not any(matched) or all(matched):
        return actions, names
    unplayed = [name for name, known in zip(logged, matched, strict=True) if not known]
    numeric = not any(isinstance(name, str) for name in names)
    everyone = sorted([*names, *(as_typed(unplayed) if numeric else unplayed)], key=natural_key)
    return np.array([*map(everyone.index, names), -1], dtype=np.int32)[actions], everyone


def rounding_unit(probabilities: np.ndarray) -> float:
    """The last decimal place that the probabilities use, or 0 if they look exact."""
    values = probabilities[np.isfinite(probabilities)]
    for digits in range(1, MOST_DIGITS + 1):
        if all((np.abs(part - part.round(digits)) < 1e-14).all() for part in (values[:1000], values)):
            return 10.0**-digits
    return 0.0


def not_summing_to_one(table: np.ndarray) -> np.ndarray:
    """Marks the rows that miss by more than their rounding."""
    miss = np.abs(table.sum(axis=1) - 1)
    return miss > 1e-5 + (table.shape[1] * min(rounding_unit(table), 0.01) / 2 if (miss > 1e-5).any() else 0)


def read_probabilities(logged: Mapping[str, pd.Series], names: list[Any], source: Source) -> np.ndarray | None:
    """(row, arm) probabilities, with NaN on the rows that have none."""
    by_arm = {place: column for name, column in logged.items() if (place := find(name, names)) is not None}
    if not by_arm:
        if logged:
            source.notes.append(f"columns that match no arm: {listing(column.name for column in logged.values())}")
        return None
    for place, name in enumerate(names):
        if place not in by_arm:
            remedy = option(f"p_{name}")
            raise source.error(f"other arms have a probability column but {name!r} has none; add it, or use {remedy}")
    table = np.column_stack([cells.numbers(by_arm[place], source) for place in range(len(names))])
    given = ~np.isnan(table).all(axis=1)
    if source.allows_blanks:
        table[given[:, None] & np.isnan(table)] = 0
    for place, column in by_arm.items():
        wrong = given & ~((table[:, place] >= 0) & (table[:, place] <= 1 + 1e-9))
        if wrong.any():
            raise source.cell_error(column, wrong, "{} is not a probability; give a number from 0 to 1")
    if (off := not_summing_to_one(table)).any():
        problem = f"the row's probabilities sum to {table[off][0].sum():.6g}, not 1; is an arm's column missing?"
        raise source.cell_error(by_arm[0], off, problem)
    source.notes.append(f"probabilities: {listing(column.name for column in by_arm.values())}")
    return np.minimum(table, 1)
