"""Source: where a table came from, the reader's options, and what it has noticed so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError, require_choice, require_whole
from bayes_ilite.logs.labels import plain

FILLED = "filled"


@dataclass
class Source:
    """`read_log` explains the options."""

    name: str
    columns: Mapping[str, Any] = field(default_factory=dict)
    arms: Sequence[Any] | None = None
    batch_size: Any = 1
    layout: str | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    missing: Any = None
    order: str | None = None
    cumulative: bool | None = None
    offered: Any = None
    users: int | None = None
    update_every: Any = None
    absent: str | None = None
    rewards: Any = None
    is_file: bool = False

    # Found while reading.
    all_text: bool = False
    usual_decimal: str = "."
    has_offer_columns: bool = False
    date_form: str | None = None
    notes: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        words = {"layout": ("long", "wide"), "decimal": (".", ","), "order": ("file",), "absent": ("missed",)}
        for name, choices in words.items():
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), choices)
        if self.cumulative not in (None, True, False):
            raise InputError(f"cumulative must be True or False, not {self.cumulative!r}")
        if isinstance(self.offered, str):
            require_choice("offered, if it is a word,", self.offered, [FILLED])
        if self.users is not None:
            self.users = require_whole("users", self.users, 1)

    @property
    def offers_filled(self) -> bool:
        """Whether an arm is on offer wherever it has a number."""
        return isinstance(self.offered, str)

    @property
    def allows_blanks(self) -> bool:
        """Whether an arm's count may be blank, as it is where the arm is not on offer."""
        return self.offered is not None or self.has_offer_columns

    @property
    def decimal_mark(self) -> str:
        return self.decimal or self.usual_decimal

    def settled(self, *roles: str) -> bool:
        """Whether the user has said which column, if any, plays one of these parts."""
        return any(role in self.columns for role in roles)

    def doubt(self, kind: str, cause: str, remedy: str) -> None:
        """The reading stands, with a ReadingWarning. One of each kind is enough."""
        self.doubts.setdefault(kind, f"{cause}; {remedy}")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.name}: {problem}")

    def cell_error(self, column: pd.Series, wrong: np.ndarray | int, problem: str) -> InputError:
        """`problem` is about the cell at this position, or the first that `wrong` marks; {} in it stands for that."""
        place = int(np.argmax(wrong) if np.ndim(wrong) else wrong)
        value = plain(column.iloc[place])
        shown = "an empty cell" if pd.isna(value) or value == "" else repr(value)[:60]
        where = f"{self.name}, row {column.index[place]}, column {column.name!r}"
        return InputError(f"{where}: {problem.replace('{}', shown, 1)}")


def option(role: str, value: Any = "NAME") -> str:
    """How to map a column, or a list of them, in Python and on the command line."""
    names = [] if value is None else value if isinstance(value, list) else [value]
    flag = f"{role}={'+'.join(map(str, names))}"
    shown = names[0] if len(names) == 1 else value
    return f"columns={{{role!r}: {shown!r}}} (--column {repr(flag) if ' ' in flag else flag})"


KEEP_ORDER = "order='file' (--order file)"
SAY_WHEN = "give each arm's first and last date or round with offered= (--offered ARM=FIRST..LAST)"
BLANK_REMEDY = (
    f"if a blank means that the arm was not on offer, pass offered={FILLED!r} (--offered {FILLED}); "
    "if it was on offer and had no pulls, write 0"
)
GIVE_USERS = f"give each batch's traffic with users= (--users) or {option('count')}"
