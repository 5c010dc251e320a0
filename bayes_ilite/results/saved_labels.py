"""Labels in a saved fit's JSON: each comes back as the kind of thing that it was."""

import json
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog

# The types, and what reads each back from its text. A datetime is a date too, so it comes first.
_KINDS: dict[str, tuple[Any, Callable[[str], Any]]] = {
    "timestamp": (datetime | np.datetime64, pd.Timestamp),
    "date": (date, date.fromisoformat),
    "time of day": (time, time.fromisoformat),
    "duration": (timedelta | np.timedelta64, pd.Timedelta),
    "decimal": (Decimal, Decimal),
}


def encode_label(label: Any) -> Any:
    """For what JSON has no type of its own."""
    for kind, (types, _) in _KINDS.items():
        if isinstance(label, types):
            return {kind: str(label)}
    if isinstance(label, np.number | np.bool_):
        return label.item()
    raise _refusal(label)


def decode_label(value: dict[str, Any]) -> Any:
    kind = next(iter(value), None)
    return (
        _KINDS[kind][1](value[kind]) if len(value) == 1 and kind in _KINDS and isinstance(value[kind], str) else value
    )


def require_savable(log: ActionLog) -> None:
    columns = [log.arms, *(labels.unique() for _, labels in log.episodes.items())]
    for labels in columns + ([] if log.batch_labels is None else [log.batch_labels.unique()]):
        for label in labels:
            # JSON would turn a tuple into a list, and an enumeration's member into its value.
            if isinstance(label, tuple | Enum):
                raise _refusal(label)
            json.dumps(label, default=encode_label)


def _refusal(label: Any) -> InputError:
    return InputError(
        f"the label {label!r} is a {type(label).__name__}, which a saved fit cannot keep; "
        "make the labels text, numbers or dates, or save the table from gaps()"
    )
