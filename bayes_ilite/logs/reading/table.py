"""Table: the user's columns, and how they divide the rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.logs.reading import cells, dates, runs
from bayes_ilite.logs.reading.source import Source

_SAMPLE = 200


class Table:
    def __init__(self, frame: pd.DataFrame, source: Source, kept: Any = slice(None)) -> None:
        """`kept` picks its rows from those of the table as it was given."""
        self.frame, self.source, self.headers, self.kept = frame, source, list(frame.columns), kept
        self._codes: dict[Any, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, header: Any) -> pd.Series:
        return self.frame.iloc[:, self.headers.index(header)]

    def codes(self, header: Any) -> np.ndarray:
        """Equal cells have equal codes. A column that is not used may hold anything, lists too."""
        if header not in self._codes:
            column = self[header]
            self._codes[header] = cells.factorized(column if _is_flat(column) else column.map(str), self.source)[0]
        return self._codes[header]

    def groups(self, headers: Iterable[Any]) -> int:
        """How many different combinations these columns hold."""
        keys = [self.codes(header) for header in headers]
        return runs.count(*keys) if keys else 1

    def varies(self, header: Any, within: list[Any]) -> bool:
        return self.groups([*within, header]) > self.groups(within)

    def tells_rows_apart(self, headers: list[Any]) -> bool:
        return self.groups(headers) == len(self)

    def numbers(self, header: Any, sample: bool = False) -> np.ndarray:
        column = self.sample(header) if sample else self[header]
        # A sheet's column of numbers is mixed with the text of its empty cells.
        flat = _is_flat(column) or all(map(pd.api.types.is_scalar, column))
        return cells.numbers(column, self.source, grouped=True) if flat else np.full(len(column), np.inf)

    def is_numeric(self, header: Any) -> bool:
        """Mostly, so that one damaged cell is reported and does not change what the column is."""
        values = self.numbers(header, sample=True)
        return bool(np.isfinite(values).sum() > np.isinf(values).sum())

    def has_dates(self, header: Any) -> bool:
        return not self.is_numeric(header) and dates.full_dates(self.sample(header).astype(object).map(str)) is not None

    def has_timestamps(self, header: Any) -> bool:
        """Dates, or seconds since 1970. Smaller numbers may be response times, or start again in each block."""
        return self.has_dates(header) or (self.is_numeric(header) and np.nanmin(self.numbers(header, True)) > 1e8)

    def sample(self, header: Any) -> pd.Series:
        """Evenly spaced cells, which are enough to tell what kind a column is."""
        return self.cells_at(header, spaced(len(self)))

    def cells_at(self, header: Any, rows: np.ndarray) -> pd.Series:
        """One by one from a long column, since Arrow would first join all its pieces."""
        column = self[header]
        if column.dtype != cells.TEXT or len(column) < 10**6:
            return column.iloc[rows]
        return pd.Series([column.array[row] for row in rows], dtype=cells.TEXT, name=header)


def spaced(rows: int) -> np.ndarray:
    return np.linspace(0, rows - 1, min(rows, _SAMPLE)).round().astype(int)


def _is_flat(column: pd.Series) -> bool:
    return column.dtype == cells.TEXT or pd.api.types.infer_dtype(column) not in (
        "mixed",
        "mixed-integer",
        "unknown-array",
    )
