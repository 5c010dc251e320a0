"""Given: the table that a log was read from, for its conditions and for results under its own index and names."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.logs.labels import ABSENT

LEFT_OUT = -1
# Digits that a number would lose.
_IDENTIFIER = r"0\d+|\d{16,}"


@dataclass(frozen=True, eq=False)
class Given:
    """`rows` holds the log's row for each of the table's; for a `wide` table, one of them.

    `others` names the columns that play no part in the log. A table with a `decimal` mark is all text.
    """

    cells: pd.DataFrame
    rows: np.ndarray
    others: tuple[Any, ...] = ()
    wide: bool = False
    decimal: str | None = None

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.cells.apply(_typed, decimal=self.decimal) if self.decimal else self.cells

    def moved(self, places: np.ndarray) -> "Given":
        """For a log whose rows have gone to these places."""
        return replace(self, rows=np.append(places, LEFT_OUT)[self.rows])

    def column(self, name: Any) -> pd.Series | None:
        """A column, or a level of the index."""
        if name in self.cells.columns:
            return _typed(self.cells[name], self.decimal) if self.decimal else self.cells[name]
        return pd.Series(self.cells.index.get_level_values(name)) if name in self.cells.index.names else None


def _typed(column: pd.Series, decimal: str) -> pd.Series:
    """Numbers where the whole column is, so that it merges with what pandas reads."""
    texts = column.astype("string").str.strip().replace("", pd.NA)
    present = texts.mask(texts.str.casefold().isin(ABSENT))
    with suppress(ValueError):
        numbers = pd.to_numeric(_plain(present.str.replace(decimal, ".")))
        # Versions 1.1 and 1.10 are two labels.
        if numbers.nunique() == present.nunique() and not present.str.fullmatch(_IDENTIFIER).any():
            return numbers
    return _plain(texts).infer_objects()


def _plain(texts: pd.Series) -> pd.Series:
    return texts.astype(object).mask(texts.isna(), np.nan)
