"""A table with its meaning in words."""

import textwrap
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


# Three figures would show every healthy R-hat as 1.
_FORMAT: dict[str, Any] = {"index": False, "float_format": _figure, "formatters": {"r_hat": "{:.3f}".format}}


def table_html(table: pd.DataFrame, most_rows: int = 60) -> str:
    return table.to_html(**_FORMAT, max_rows=most_rows, border=0, na_rep="–", escape=True)


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """`text` says what `table` shows."""

    table: pd.DataFrame
    text: str

    def __repr__(self) -> str:
        wrapped = "\n".join(textwrap.fill(line, 100) for line in self.text.splitlines())
        shown = self.table.to_string(**_FORMAT, max_rows=40)
        return wrapped if self.table.empty else f"{wrapped}\n\n{shown}"

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in self.text.splitlines())
        # The classes stop a notebook from reading a label such as $x$ as mathematics.
        table = "" if self.table.empty else table_html(self.table)
        return f'<div class="tex2jax_ignore mathjax_ignore">{paragraphs}{table}</div>'


@dataclass(frozen=True, eq=False, repr=False)
class Check(Summary):
    """A Summary with a verdict: `ok` is whether nothing was found wrong."""

    ok: bool
