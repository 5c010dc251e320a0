"""The table that a log was read from, in a saved fit: its index and cells as Parquet, and their names in the JSON."""

import io
import numbers
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_ilite.logs.given import Given


def encode_table(given: Given) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    table = given.table
    columns = [*(table.index.get_level_values(k).to_series() for k in range(table.index.nlevels))]
    columns += [column for _, column in table.items()]
    flat = pd.DataFrame({str(place): _storable(column.reset_index(drop=True)) for place, column in enumerate(columns)})
    names = {"index": table.index.names, "columns": table.columns, "others": given.others}
    described = {key: list(map(_plain, labels)) for key, labels in names.items()} | {"wide": given.wide}
    cells = np.frombuffer(flat.to_parquet(compression="zstd"), dtype=np.uint8)
    return described, {"table_cells": cells, "log_table_rows": given.rows}


def decode_table(described: dict[str, Any], arrays: dict[str, np.ndarray]) -> Given:
    flat, levels = pd.read_parquet(io.BytesIO(arrays["table_cells"].tobytes())), len(described["index"])
    table = flat.set_index(list(flat.columns[:levels])).rename_axis(described["index"])
    table = table.set_axis(described["columns"], axis=1)
    return Given(table, arrays["log_table_rows"], tuple(described["others"]), described["wide"])


def _plain(name: Any) -> Any:
    return name if isinstance(name, numbers.Real | None) else str(name)


def _storable(column: pd.Series) -> pd.Series:
    """Anything but plain values of one kind is kept as its text."""
    try:
        plain = not pa.types.is_nested(pa.array(column).type)
    except (pa.ArrowException, OverflowError):
        plain = False
    return column if plain else column.astype(object).map(str, na_action="ignore")
