"""Several columns as one: `year` and `week`, or `visit` and `block`."""

import numpy as np
import pandas as pd

from bayes_ilite.logs.labels import step_label
from bayes_ilite.logs.reading import cells, runs
from bayes_ilite.logs.reading.headers import time_unit
from bayes_ilite.logs.reading.source import Source
from bayes_ilite.logs.reading.times import Strands, read_times


def joined(columns: list[pd.Series], role: str, source: Source) -> pd.Series:
    """An ordered categorical, whose order is that of the first column, then the second."""
    if len(columns) == 1:
        return columns[0]
    ranks, parts = np.zeros(len(columns[0]), dtype=np.int64), []
    for column in columns:
        if role in ("subject", "episode"):
            keys, names = cells.labels(column, source)
            if (keys < 0).any():
                raise source.cell_error(column, keys < 0, f"{{}} names no {role}; fill it in")
            parts.append((keys, pd.Index(names)))
        else:
            # Several arms or subjects may each go through the times; where each first appears is what counts.
            seen = runs.by_appearance(ranks, cells.factorized(column, source)[0])
            rows = runs.first_rows(seen)
            times = read_times(column.iloc[rows], Strands(ranks[rows], ranks[rows]), source, inner=bool(parts))
            keys = times.keys[seen]
            parts.append((times.codes[seen], times.labels))
        ranks = runs.combined([ranks, keys])
    rows = runs.first_rows(ranks)
    labels = _labels([column.name for column in columns], [names[codes[rows]] for codes, names in parts])
    name = "+".join(str(column.name) for column in columns)
    return pd.Series(pd.Categorical.from_codes(ranks, labels, ordered=True), columns[0].index, name=name)


def _labels(headers: list, parts: list[pd.Index]) -> pd.Index:
    """A date with its hour is a time; anything else is spelled out, as in `year 2024, week 51`."""
    if isinstance(parts[0], pd.DatetimeIndex) and [time_unit(header) for header in headers[1:]] == ["hour"]:
        times = parts[0] + pd.to_timedelta(pd.to_numeric(parts[1], errors="coerce"), unit="h")
        if times.is_unique and not times.hasnans:
            return times
    named = [[f"{header} {step_label(label)}" for label in part] for header, part in zip(headers, parts, strict=True)]
    return pd.Index([", ".join(row) for row in zip(*named, strict=True)])
