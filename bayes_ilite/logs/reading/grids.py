"""From a grid of cells to a table: which row is the header, and which rows under it are data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.reading.cells import TEXT, is_empty, unescaped
from bayes_ilite.logs.reading.headers import header_score, is_unnamed
from bayes_ilite.logs.reading.source import Source

PREVIEW_ROWS = 60


def find_header(rows: Sequence[Sequence[Any]], source: Source) -> tuple[tuple[int, int], int]:
    """How good the best candidate for the header is, and its position."""
    widths = [sum(str(cell).strip() != "" for cell in row) for row in rows]
    usual = sorted(width for width in widths if width) or [0]
    scores = [header_score(row, source.columns) for row in rows]
    # A header is about as wide as the data; a line such as `Date,2024-01-05` above it is not.
    wide_enough = [place for place, width in enumerate(widths) if width and width >= usual[len(usual) // 2] - 1]
    if not wide_enough:
        return (0, 0), 0
    best = max(wide_enough, key=lambda place: (scores[place], widths[place] if scores[place] else 0, -place))
    return (scores[best], widths[best]), best


def under_header(cells: list[Any], row: int, body: pd.DataFrame, source: Source) -> pd.DataFrame:
    """The header has these `cells` and is in this `row`, counted from 1; `body` has the rows below it."""
    header = [unescaped(cell.strip() if isinstance(cell, str) else cell) for cell in cells]
    body = body.set_axis(pd.RangeIndex(row + 1, row + 1 + len(body))).set_axis(range(len(cells)), axis=1)
    last_named = max((place for place, name in enumerate(header) if not is_unnamed(name)), default=0)
    overflowing = ~_rows_where(body.iloc[:, last_named + 1 :], is_empty)
    if overflowing.any():
        raise InputError(
            f"{source.name}, row {body.index[overflowing.argmax()]}: more cells than the header in row "
            f"{row} has; put quotes round any value that holds the separator"
        )
    blank = _rows_where(body, is_empty)
    repeated = np.zeros_like(blank)
    if last_named > 0:
        repeated = _rows_where(body, lambda column: (column == cells[column.name]).to_numpy(dtype=bool))
    elif blank.any() and (~blank[1:] & ~blank[:-1]).any():
        # In one column an empty cell is a whole blank row, unless the file is double spaced.
        source.notes.append(f"empty rows are missed rounds, the first in row {body.index[blank.argmax()]}")
        blank[:] = False
    left_out = {
        "above the header": row - 1,
        "blank": np.count_nonzero(blank),
        "repeating the header": np.count_nonzero(repeated),
    }
    if any(left_out.values()):
        source.notes.append("rows left out: " + ", ".join(f"{n:,} {why}" for why, n in left_out.items() if n))
    kept = [
        place for place, name in enumerate(header) if not is_unnamed(name) or not is_empty(body.iloc[:, place]).all()
    ]
    names = [f"Unnamed: {place}" if is_unnamed(header[place]) else header[place] for place in kept]
    body = body[~(blank | repeated)] if blank.any() or repeated.any() else body
    return (body if len(kept) == len(header) else body.iloc[:, kept]).set_axis(names, axis=1)


def _rows_where(body: pd.DataFrame, holds: Callable[[pd.Series], np.ndarray]) -> np.ndarray:
    """Where it holds in every column. One nearly always settles that, and plain text is the slowest to test."""
    rows = np.ones(len(body), dtype=bool)
    for _, column in sorted(body.items(), key=lambda item: item[1].dtype == TEXT):
        rows &= holds(column)
        if not rows.any():
            break
    return rows
